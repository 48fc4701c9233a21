"""From results to HTML."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from worldatlas_eval.core.outdir import short_hash
from worldatlas_eval.core.registry import all_metrics, title_of
from worldatlas_eval.core.version import __version__
from worldatlas_eval.pages.explain import explain
from worldatlas_eval.pages.publishing import REASONS
from worldatlas_eval.pages.rollouts import ShownRollout, model_folder
from worldatlas_eval.results import tables
from worldatlas_eval.results.aggregate import GATE, MEMORY_METRICS, PROVISIONAL_METRICS
from worldatlas_eval.suites.memory_loop.curves import FIDELITY, sample_chart
from worldatlas_eval.suites.memory_loop.journey_charts import JourneyCharts

HERE = Path(__file__).parent


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"number": tables.number, "percent": tables.percent, "span": tables.span}
    environment.filters |= {"verdict": tables.verdict, "change": tables.describe_change, "title_of": title_of}
    environment.globals |= {"REASONS": REASONS, "GATE": GATE, "METRICS": all_metrics(), "version": __version__}
    environment.globals |= {"MEMORY_METRICS": MEMORY_METRICS, "PROVISIONAL_METRICS": PROVISIONAL_METRICS}
    environment.globals |= {"model_folder": model_folder, "explain": explain, "VIEWPOINT_FREE": tables.VIEWPOINT_FREE}
    return environment


@cache
def design_fingerprint() -> str:
    """Changes with the code and templates that make pages."""
    sources = sorted([*HERE.glob("*.py"), *HERE.glob("templates/*")])
    return short_hash(__version__.encode() + b"".join(path.read_bytes() for path in sources))


def static_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (HERE / "static").iterdir()}


def render(template: str, page: str, **context: Any) -> bytes:
    """`page` is where it goes in the site, which tells the way back to the root."""
    return _environment().get_template(template).render(root="../" * page.count("/"), **context).encode()


def render_sample(rollout: ShownRollout) -> bytes:
    details = {metric: rollout.details(metric) for metric in rollout.record.metrics}
    settings, pairs = rollout.settings, rollout.pairs()
    gate, scene = details.get(GATE, {}), details.get("memory_scene_f1", {})
    by_metric = {metric: found["per_pair"] for metric, found in details.items() if found.get("per_pair")}
    by_metric.pop("memory_half_life", None)  # its pairs are fidelity's
    aligned, fit = by_metric.get("memory_aligned_fidelity", []), details.get("memory_half_life", {})
    return render(
        "sample.html",
        rollout.page,
        rollout=rollout,
        record=rollout.record,
        details=details,
        settings=settings,
        pairs=pairs,
        by_metric=by_metric,
        journey=JourneyCharts(gate, pairs, scene) if "path" in gate else None,
        curve=sample_chart(by_metric[FIDELITY], aligned, fit) if FIDELITY in by_metric else None,
        scene=scene,
        fit=fit,
    )
