"""From results to HTML."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from markupsafe import Markup

from worldatlas_eval.core.outdir import short_hash
from worldatlas_eval.core.problems import Problem, problems_of
from worldatlas_eval.core.reasons import REASONS, SELF_EVIDENT
from worldatlas_eval.core.registry import all_metrics, title_of
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.version import __version__
from worldatlas_eval.pages.rollouts import STATUSES, ShownRollout, model_folder
from worldatlas_eval.panels.html import environment
from worldatlas_eval.results import tables
from worldatlas_eval.results.board import RankedModel
from worldatlas_eval.results.divisions import CAUSES

HERE = Path(__file__).parent


def _beside_terms(metrics: Sequence[str | None], rows: Sequence[RankedModel]) -> list[tuple[str, str]]:
    """The heading and the meaning of each column that is shown beside these metrics."""
    models = {row.model: row.metrics for row in rows}
    return [
        (one.heading, f"The mean {one.key.replace('_', ' ')}, over the samples behind {title_of(one.metric)}.")
        for metric in metrics
        for one in tables.columns_beside(metric, models)
    ]


_HELPERS = {
    "CAUSES": CAUSES,
    "REASONS": REASONS,
    "SELF_EVIDENT": SELF_EVIDENT,
    "STATUSES": STATUSES,
    "version": __version__,
    "model_folder": model_folder,
    "describe_change": tables.describe_change,
    "ranked_title": tables.ranked_title,
    "shown_mean": tables.shown_mean,
    "shown_task_mean": tables.shown_task_mean,
    "measured_metrics": lambda rows: tables.measured_metrics({row.model: row.metrics for row in rows}),
    "columns_beside": lambda name, rows: tables.columns_beside(name, {row.model: row.metrics for row in rows}),
    "beside_terms": _beside_terms,
    "leading_metrics": tables.leading_metrics,
    "UNGATED": tables.UNGATED,
}
environment(HERE / "templates").filters["against_next"] = tables.against_next


@cache
def design_fingerprint() -> str:
    """Changes with the code and templates that make pages, and with the plug-ins that add to them."""
    folders = (HERE, *map(HERE.with_name, ("panels", "suites", "results", "core")))
    sources = sorted(
        path for folder in folders for kind in ("py", "html", "css", "js") for path in folder.rglob(f"*.{kind}")
    )
    versions = repr((__version__, [(name, metric.revision) for name, metric in all_metrics().items()]))
    return short_hash(versions.encode() + b"".join(path.read_bytes() for path in sources))


def static_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (HERE / "static").iterdir()}


def render(template: str, page: str, suite: Suite, **context: Any) -> bytes:
    """`page` is where it goes in the site, which tells the way back to the root."""
    found = environment(HERE / "templates").get_template(template)
    return found.render(root="../" * page.count("/"), suite=suite, **_HELPERS, **context).encode()


def render_sample(rollout: ShownRollout) -> bytes:
    record, suite, details = rollout.record, rollout.suite, rollout.details()
    link = "../" * rollout.page.count("/") + rollout.folder
    page = SamplePage(details, rollout.settings, rollout.pictures, link, rollout.public, rollout.drawn_pairs())
    metrics = [all_metrics()[name] for name in details if name in all_metrics()]
    explanations = dict.fromkeys(details, "")
    for metric in metrics:
        with suppress(KeyError, TypeError):  # another release's details may lack the figures
            if metric.explain and record.metrics[metric.name].raw is not None:
                explanations[metric.name] = metric.explain(details[metric.name], rollout.settings)
    problems = list(
        problems_of(rollout.model, record.sample_id, {name: one.reason for name, one in record.metrics.items()})
    )
    return render(
        *("sample.html", rollout.page, suite),
        rollout=rollout,
        record=record,
        sentence=suite.sentence(record, page) or _plain_sentence(rollout, explanations, problems),
        opening=Markup(suite.opening(page) if suite.opening else ""),
        has_film=suite.has_film(details),
        explanations=explanations,
        problems=problems,
        panels=[Markup(panel(page)) for panel in (*(metric.panel for metric in metrics), suite.panel) if panel],
    )


def _plain_sentence(rollout: ShownRollout, explanations: dict[str, str], problems: Sequence[Problem]) -> str:
    """For a sample that has no verdict."""
    gate = rollout.suite.gate
    if gate and rollout.gate == "failed" and explanations.get(gate.metric):
        return explanations[gate.metric]
    if rollout.score is not None:
        return f"Its {rollout.suite.title.lower()} score is {rollout.score:.2f}."
    measured = len(rollout.record.as_dict())
    if not problems:
        scores = (f"{title_of(name)} {rollout.shown_score(name):.2f}" for name in rollout.record.metrics)
        return f"It scored {', '.join(itertools.islice(scores, 3))}."
    meaning = REASONS[max(problems, key=lambda problem: (problem.is_failure, len(problem.metrics))).code].meaning
    return f"It was {'only partly' if measured else 'not'} scored: {meaning[0].lower()}{meaning[1:]}"
