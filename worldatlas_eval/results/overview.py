"""The one short ranking with which `score` and `demo` end."""

from collections.abc import Iterator, Mapping, Sequence

from worldatlas_eval.core.numbers import BLANK, number
from worldatlas_eval.core.records import MetricSummary, Summary
from worldatlas_eval.core.registry import suite_named, title_of, uses_poses
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.words import count
from worldatlas_eval.results.tables import (
    CEILING,
    INCOMPLETE,
    TextTable,
    measured_metrics,
    shown_mean,
    shown_task_mean,
    what_happened,
)

MOST_METRICS = 5


def overview(summaries: Sequence[Summary]) -> Iterator[TextTable]:
    """A table for each duration."""
    durations = dict.fromkeys(summary.duration for summary in summaries)
    for duration in durations:
        models = {summary.model: summary for summary in summaries if summary.duration == duration}
        if table := _table(
            suite_named(next(iter(models.values())).suite), models, f", {duration}" * (len(durations) > 1)
        ):
            yield table


def _metrics(summary: Summary) -> dict[str, MetricSummary]:
    return (summary.provisional or summary.metrics) if summary.memory_score is None else summary.metrics


def _table(suite: Suite, models: Mapping[str, Summary], suffix: str) -> TextTable | None:
    if not (measured := measured_metrics({name: _metrics(summary) for name, summary in models.items()})):
        return None
    scored = any(one.memory_score is not None and not one.is_reference for one in models.values())
    leading = [name for name in suite.leading if name in measured]
    shown = leading if scored or leading else measured[:MOST_METRICS]

    def bounds(summary: Summary) -> tuple[float, float]:
        if scored:
            return summary.memory_bounds
        found = _metrics(summary).get(shown[0])
        plain = found and (found.mean or 0) * found.scored / found.total  # with no gate, no task score is known
        return (0.0, 1.0) if not found else found.bounds if found.measured else (plain or 0.0, plain or 0.0)

    def cell(summary: Summary, name: str) -> str:
        if not (found := _metrics(summary).get(name)):
            return BLANK
        return number(shown_task_mean(name, found) if found.measured or uses_poses(name) else shown_mean(name, found))

    floors = {name: round(bounds(one)[0], 12) for name, one in models.items() if not one.is_reference}
    rows, incomplete = [], False
    for name in sorted(models, key=lambda name: (name not in floors, -floors.get(name, 0), name)):
        summary = models[name]
        cells = [number(summary.memory_score)] * scored + [cell(summary, metric) for metric in shown]
        rank = str(1 + sum(floor > floors[name] for floor in floors.values())) if name in floors else "ceiling"
        if cells[0] == BLANK:
            rank = BLANK if name in floors else rank
        elif bounds(summary)[1] > bounds(summary)[0]:
            cells[0], incomplete = cells[0] + "*", True
        rows.append([rank, name, *cells, what_happened(summary.verdicts or {})])
    columns = ["Rank", "Model", *[f"{suite.title} score"] * scored, *map(title_of, shown), "What happened"]
    width = len(columns) - (not any(summary.verdicts for summary in models.values()))
    notes = [INCOMPLETE] * incomplete + [CEILING] * (len(floors) < len(models))
    total = max(summary.total for summary in models.values())
    title = f"Ranking on {count(total, 'sample')}{suffix}"
    return TextTable(title, columns[:width], [row[:width] for row in rows], "\n".join(notes))
