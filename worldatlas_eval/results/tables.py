"""The leaderboard as tables of text, for the terminal and for Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from worldatlas_eval.core.records import MetricSummary
from worldatlas_eval.core.registry import title_of
from worldatlas_eval.results.aggregate import GATE, MEMORY_METRICS, PROVISIONAL_METRICS

if TYPE_CHECKING:
    from worldatlas_eval.results.ranking import Change, Comparison, Leaderboard, RankedModel

MetricsByModel: TypeAlias = Mapping[str, Mapping[str, MetricSummary]]
BLANK = "-"
# Five wins out of five happen by chance, one way or the other, more than 5% of the time.
FEWEST_TO_TELL = 6
VIEWPOINT_FREE = ("memory_aligned_fidelity", "memory_covisible_f1")
PROVISIONAL_NOTE = "From poses estimated by wa-eval, without scene F1. Not comparable with official scores."


@dataclass(frozen=True)
class TextTable:
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""


def number(value: float | None) -> str:
    return BLANK if value is None else f"{value:.3f}"


def percent(value: float | None) -> str:
    if value is None:
        return BLANK
    # 479 of 480 is not 100%.
    return f"{value:.1%}" if 0 < value < 0.01 or 0.99 < value < 1 else f"{value:.0%}"


def span(ends: tuple[float, float] | None) -> str:
    return f"{ends[0]:.3f}-{ends[1]:.3f}" if ends else BLANK


def task_mean(summary: MetricSummary | None) -> str:
    return f"{number(summary.task_mean)} ({summary.measured}/{summary.total})" if summary else BLANK


def verdict(comparison: Comparison | None) -> str:
    if comparison is None:
        return BLANK
    if comparison.shared_samples < FEWEST_TO_TELL:
        return "too few"
    return "not clear" if not comparison.different else "better" if (comparison.difference or 0) > 0 else "worse"


def _means(title: str, models: MetricsByModel, names: Iterable[str], note: str = "") -> Iterator[TextTable]:
    if shown := [name for name in names if any(name in row and row[name].scored for row in models.values())]:
        cells = [
            [model, *(f"{number(row[name].mean)} ({row[name].scored})" if name in row else BLANK for name in shown)]
            for model, row in models.items()
        ]
        yield TextTable(title, ["Model", *map(title_of, shown)], cells, note)


def plain_means(models: MetricsByModel) -> Iterator[TextTable]:
    experimental = {name: one.experimental for row in models.values() for name, one in row.items() if name != GATE}
    note = "Over the samples scored (in brackets), whether or not the gate passed."
    yield from _means("Plain means", models, (name for name in experimental if not experimental[name]), note)
    yield from _means("Plain means of experimental metrics", models, filter(experimental.get, experimental))


def provisional_means(models: MetricsByModel) -> Iterator[TextTable]:
    names = (GATE, *PROVISIONAL_METRICS, "memory_half_life", "memory_aligned_fidelity")
    yield from _means("Provisional plain means", models, names, PROVISIONAL_NOTE)


def task_means(metrics_by_model: MetricsByModel, title: str = "Task means") -> TextTable:
    names = [
        name
        for name in MEMORY_METRICS + VIEWPOINT_FREE
        if any(name in row and row[name].scored for row in metrics_by_model.values())
    ]
    rows = [[model, *(task_mean(row.get(name)) for name in names)] for model, row in metrics_by_model.items()]
    columns = [title_of(name) + (" (exp.)" if name in VIEWPOINT_FREE else "") for name in names]
    note = "A sample that failed the gate counts as 0."
    note += " (exp.) is experimental, and no part of the memory score." if set(names) & set(VIEWPOINT_FREE) else ""
    return TextTable(title, ["Model", *columns], rows, note)


def _ranking(title: str, rows: Sequence[RankedModel], note: str) -> TextTable:
    cells = [
        [
            str(row.rank),
            row.model,
            number(row.memory_score) + ("" if row.complete else "*"),
            span(row.memory_interval),
            f"{row.measured}/{row.total}",
            number(row.suite_score) if row.complete else span(row.memory_bounds),
            percent(row.gate_rate),
            verdict(row.versus_next),
        ]
        for row in rows
    ]
    if not all(row.complete for row in rows):
        note += " * Incomplete: the full-suite score lies within the bounds shown, and the lower one sets the rank."
    columns = ["Rank", "Model", "Memory", "95% interval", "Samples", "Suite", "Gate", "Vs next"]
    return TextTable(title, columns, cells, note.strip())


def main_tables(board: Leaderboard) -> Iterator[TextTable]:
    for title, rows, note in (("Leaderboard", board.models, ""), ("Provisional", board.provisional, PROVISIONAL_NOTE)):
        if rows:
            metrics = {row.model: row.metrics for row in rows}
            yield _ranking(title, rows, note)
            yield task_means(metrics, "Provisional task means" if note else "Task means")
            yield from (provisional_means if note else plain_means)(metrics)
    if board.changes:
        rows_moved = [[change.model, describe_change(change)] for change in board.changes]
        yield TextTable("Since the last refresh", ["Model", "Change"], rows_moved)


def breakdown_tables(board: Leaderboard) -> Iterator[TextTable]:
    for field, groups in board.models[0].breakdowns.items() if board.models else ():
        if groups:
            rows = [
                [row.model, *(number(group.memory_score) for group in row.breakdowns[field].values())]
                for row in board.models
            ]
            columns = ["Model", *(f"{label} ({group.total})" for label, group in groups.items())]
            yield TextTable(f"Memory score by {field}", columns, rows)


def describe_change(change: Change) -> str:
    before, after = change.before, change.after
    if before and after:
        parts = [
            f"{name} {old} to {new}"
            for name, old, new in (
                ("rank", before.rank, after.rank),
                ("memory score", number(before.memory_score), number(after.memory_score)),
                ("measured", f"{before.measured}/{before.total}", f"{after.measured}/{after.total}"),
            )
            if old != new
        ]
        text = ", ".join(parts) or "memory score moved by less than 0.001"
    else:
        text = f"new, at rank {after.rank}" if after else "gone"
    return text + (" (provisional)" if change.provisional else "")
