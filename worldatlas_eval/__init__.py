"""Measures what video world models forget. docs/api.md describes these names."""

import importlib
from typing import TYPE_CHECKING, Any

from worldatlas_eval.core.errors import NotApplicable, UsageError, WaEvalError
from worldatlas_eval.core.version import __version__

if TYPE_CHECKING:
    from worldatlas_eval.checks.audit import verify_audit as verify_audit
    from worldatlas_eval.checks.inputs import check as check
    from worldatlas_eval.core.config import load_config as load_config
    from worldatlas_eval.core.inputs import Estimator as Estimator
    from worldatlas_eval.core.inputs import Input as Input
    from worldatlas_eval.core.metric import Score as Score
    from worldatlas_eval.core.network import Network as Network
    from worldatlas_eval.core.network import Weights as Weights
    from worldatlas_eval.core.normalization import Normalization as Normalization
    from worldatlas_eval.core.registry import all_metrics as all_metrics
    from worldatlas_eval.core.registry import metric as metric
    from worldatlas_eval.core.registry import register as register
    from worldatlas_eval.core.settings import Settings as Settings
    from worldatlas_eval.core.suite import Gate as Gate
    from worldatlas_eval.core.suite import Suite as Suite
    from worldatlas_eval.geometry.clouds import score_point_cloud_memory as score_point_cloud_memory
    from worldatlas_eval.inputs.streams import StreamFrame as StreamFrame
    from worldatlas_eval.inputs.streams import StreamingMetric as StreamingMetric
    from worldatlas_eval.kit.prepare import prepare as prepare
    from worldatlas_eval.pages.build import report as report
    from worldatlas_eval.results.audit import audit as audit
    from worldatlas_eval.results.compare import compare as compare
    from worldatlas_eval.results.export import export as export
    from worldatlas_eval.results.leaderboard import leaderboard as leaderboard
    from worldatlas_eval.results.store import read_scores as read_scores
    from worldatlas_eval.results.store import read_summary as read_summary
    from worldatlas_eval.rollout.analysis import RolloutAnalysis as RolloutAnalysis
    from worldatlas_eval.run.score import score as score
    from worldatlas_eval.scorer.scorer import Scorer as Scorer
    from worldatlas_eval.suites.memory_loop.analysis import analyze_memory_rollout as analyze_memory_rollout

# Imported on first use, so that `wa-eval --help` answers at once.
_MODULES = {
    "Estimator": "core.inputs",
    "Gate": "core.suite",
    "Input": "core.inputs",
    "Network": "core.network",
    "Normalization": "core.normalization",
    "RolloutAnalysis": "rollout.analysis",
    "Score": "core.metric",
    "Scorer": "scorer.scorer",
    "Settings": "core.settings",
    "StreamFrame": "inputs.streams",
    "StreamingMetric": "inputs.streams",
    "Suite": "core.suite",
    "Weights": "core.network",
    "all_metrics": "core.registry",
    "analyze_memory_rollout": "suites.memory_loop.analysis",
    "audit": "results.audit",
    "check": "checks.inputs",
    "compare": "results.compare",
    "export": "results.export",
    "leaderboard": "results.leaderboard",
    "load_config": "core.config",
    "metric": "core.registry",
    "prepare": "kit.prepare",
    "read_scores": "results.store",
    "read_summary": "results.store",
    "register": "core.registry",
    "report": "pages.build",
    "score": "run.score",
    "score_point_cloud_memory": "geometry.clouds",
    "verify_audit": "checks.audit",
}
__all__ = ["NotApplicable", "UsageError", "WaEvalError", "__version__"]
__all__.extend(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
