"""Measures what video world models forget. docs/api.md describes these names."""

import importlib
from typing import TYPE_CHECKING, Any

from worldatlas_eval.errors import NotApplicable, UsageError, WaEvalError
from worldatlas_eval.version import __version__

if TYPE_CHECKING:
    from worldatlas_eval.analysis import analyze_memory_rollout as analyze_memory_rollout
    from worldatlas_eval.config import load_config as load_config
    from worldatlas_eval.kernels.clouds import score_point_cloud_memory as score_point_cloud_memory
    from worldatlas_eval.metrics import Score as Score
    from worldatlas_eval.metrics import all_metrics as all_metrics
    from worldatlas_eval.metrics import metric as metric
    from worldatlas_eval.pages.build import report as report
    from worldatlas_eval.results.audit import audit as audit
    from worldatlas_eval.results.leaderboard import leaderboard as leaderboard
    from worldatlas_eval.results.store import read_scores as read_scores
    from worldatlas_eval.results.store import read_summary as read_summary
    from worldatlas_eval.run.check import check as check
    from worldatlas_eval.run.score import score as score
    from worldatlas_eval.run.verify import verify_audit as verify_audit

# Imported on first use, so that `wa-eval --help` answers at once.
_MODULES = {
    "Score": "metrics",
    "all_metrics": "metrics",
    "analyze_memory_rollout": "analysis",
    "audit": "results.audit",
    "check": "run.check",
    "leaderboard": "results.leaderboard",
    "load_config": "config",
    "metric": "metrics",
    "read_scores": "results.store",
    "read_summary": "results.store",
    "report": "pages.build",
    "score": "run.score",
    "score_point_cloud_memory": "kernels.clouds",
    "verify_audit": "run.verify",
}
__all__ = ["NotApplicable", "UsageError", "WaEvalError", "__version__"]
__all__.extend(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
