"""From results to HTML."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from markupsafe import Markup

from worldatlas_eval.core.outdir import short_hash
from worldatlas_eval.core.registry import all_metrics
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.version import __version__
from worldatlas_eval.pages.publishing import REASONS
from worldatlas_eval.pages.rollouts import ShownRollout, model_folder
from worldatlas_eval.panels.html import environment
from worldatlas_eval.results import tables

HERE = Path(__file__).parent
_HELPERS = {
    "REASONS": REASONS,
    "version": __version__,
    "model_folder": model_folder,
    "verdict": tables.verdict,
    "describe_change": tables.describe_change,
    "shown_mean": tables.shown_mean,
    "measured_metrics": lambda rows: tables.measured_metrics({row.model: row.metrics for row in rows}),
}


@cache
def design_fingerprint() -> str:
    """Changes with the code and templates that make pages, and with the plug-ins that add to them."""
    folders = (HERE, HERE.with_name("panels"), HERE.with_name("suites"))
    sources = sorted(path for folder in folders for kind in ("py", "html") for path in folder.rglob(f"*.{kind}"))
    versions = repr((__version__, [(name, metric.revision) for name, metric in all_metrics().items()]))
    return short_hash(versions.encode() + b"".join(path.read_bytes() for path in sources))


def static_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (HERE / "static").iterdir()}


def render(template: str, page: str, suite: Suite, **context: Any) -> bytes:
    """`page` is where it goes in the site, which tells the way back to the root."""
    found = environment(HERE / "templates").get_template(template)
    return found.render(root="../" * page.count("/"), suite=suite, **_HELPERS, **context).encode()


def render_sample(rollout: ShownRollout) -> bytes:
    details, link = rollout.details(), "../" * rollout.page.count("/") + rollout.folder
    page = SamplePage(details, rollout.settings, rollout.pictures, link, rollout.public)
    metrics = [all_metrics()[name] for name in details if name in all_metrics()]
    explanations = dict.fromkeys(details, "")
    for metric in metrics:
        with suppress(KeyError, TypeError):  # another release's details may lack the figures
            if metric.explain and rollout.record.metrics[metric.name].raw is not None:
                explanations[metric.name] = metric.explain(details[metric.name], rollout.settings)
    panels = [Markup(panel(page)) for panel in (*(metric.panel for metric in metrics), rollout.suite.panel) if panel]
    context = {"rollout": rollout, "record": rollout.record, "explanations": explanations, "panels": panels}
    return render("sample.html", rollout.page, rollout.suite, **context)
