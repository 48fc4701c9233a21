"""The leaderboard as tables of text, for the terminal and for Markdown."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from worldatlas_eval.core.numbers import BLANK, number, percent, span
from worldatlas_eval.core.records import MetricSummary
from worldatlas_eval.core.registry import all_metrics, shows_raw, suite_named, title_of
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.results.ranking import Change, Comparison, Leaderboard, RankedModel

MetricsByModel: TypeAlias = Mapping[str, Mapping[str, MetricSummary]]
Cell: TypeAlias = Callable[[str, MetricSummary], str]
# Five wins out of five happen by chance, one way or the other, more than 5% of the time.
FEWEST_TO_TELL = 6


@dataclass(frozen=True)
class TextTable:
    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""


def task_mean(name: str, summary: MetricSummary) -> str:
    return f"{number(shown_task_mean(name, summary))} ({summary.measured}/{summary.total})"


def differs(comparison: Comparison | None) -> bool | None:
    """None with too few samples to tell."""
    enough = comparison and (comparison.shared_clusters or comparison.shared_samples) >= FEWEST_TO_TELL
    return comparison.different if comparison and enough else None


def verdict(comparison: Comparison | None) -> str:
    if comparison is None:
        return BLANK
    if differs(comparison) is None:
        return "too few"
    return "not clear" if not comparison.different else "better" if (comparison.difference or 0) > 0 else "worse"


def measured_metrics(models: MetricsByModel) -> list[str]:
    return list(dict.fromkeys(name for row in models.values() for name, summary in row.items() if summary.scored))


def uses_poses(name: str) -> bool:
    return name in all_metrics() and "poses" in all_metrics()[name].needs


def shown_mean(name: str, summary: MetricSummary) -> float | None:
    """Where the gate failed, a metric that uses poses has compared frames that are no revisit."""
    return summary.raw_mean if shows_raw(name) else summary.gate_passing_mean if uses_poses(name) else summary.mean


def shown_task_mean(name: str, summary: MetricSummary) -> float | None:
    return summary.raw_mean if shows_raw(name) else summary.task_mean


def _column(name: str) -> str:
    return title_of(name) + (" (exp.)" if name in all_metrics() and all_metrics()[name].experimental else "")


def _by_model(title: str, models: MetricsByModel, names: Iterable[str], cell: Cell, note: str) -> Iterator[TextTable]:
    measured = measured_metrics(models)
    if shown := [name for name in names if name in measured]:
        rows = [
            [model, *(cell(name, row[name]) if name in row else BLANK for name in shown)]
            for model, row in models.items()
        ]
        columns = list(map(_column, shown))
        note += " (exp.) is experimental." if any(column.endswith("(exp.)") for column in columns) else ""
        yield TextTable(title, ["Model", *columns], rows, note.strip())


def means(suite: Suite, models: MetricsByModel, prefix: str = "") -> Iterator[TextTable]:
    """The task means of the metrics that the ranking shows, then the plain means of the rest."""
    gate = suite.gate.metric if suite.gate else None
    rest = [name for name in measured_metrics(models) if name not in (gate, *suite.headline, *suite.beside)]

    def plain(name: str, summary: MetricSummary) -> str:
        return number(shown_mean(name, summary))

    note = "A sample that failed the gate counts as 0 for a metric that uses poses." if gate else ""
    shown = (*suite.headline, *suite.beside)
    yield from _by_model(f"{prefix}task means".capitalize(), models, shown, task_mean, note)
    note = "Those that use poses are over the samples that passed the gate." if gate else ""
    yield from _by_model(f"{prefix}other means".capitalize(), models, rest, plain, note)


def _ranking(suite: Suite, title: str, rows: Sequence[RankedModel], ranked_by: str | None, note: str) -> TextTable:
    columns: dict[str, Callable[[RankedModel], str]] = {
        "Rank": lambda row: str(row.rank),
        "Model": lambda row: row.model,
        title_of(ranked_by) if ranked_by else suite.title: lambda row: number(row.score) + "*" * (not row.complete),
        "95% interval": lambda row: span(row.score_interval),
        "Samples": lambda row: f"{row.measured}/{row.total}",
        "Suite": lambda row: number(row.suite_score) if row.complete else span(row.score_bounds),
    }
    if suite.provisional and (other := suite.provisional.ranked_by) != ranked_by and other in rows[0].metrics:
        columns[title_of(other)] = lambda row: number(row.metrics[other].task_mean)
    if suite.gate and any(row.gate_rate is not None for row in rows):
        columns.setdefault(title_of(suite.gate.metric), lambda row: percent(row.gate_rate))
    columns["Vs next"] = lambda row: verdict(row.versus_next)
    if not all(row.complete for row in rows):
        note += " * Incomplete: the full-suite score lies within the bounds shown, and the lower one sets the rank."
    return TextTable(title, list(columns), [[cell(row) for cell in columns.values()] for row in rows], note.strip())


def main_tables(whole: Leaderboard) -> Iterator[TextTable]:
    return _for_each_duration(whole, _main_tables)


def breakdown_tables(whole: Leaderboard) -> Iterator[TextTable]:
    return _for_each_duration(whole, _breakdown_tables)


def _for_each_duration(whole: Leaderboard, make: Callable[[Leaderboard], Iterator[TextTable]]) -> Iterator[TextTable]:
    for board in whole.every_duration:
        for table in make(board):
            yield replace(table, title=f"{table.title}, {board.duration}") if whole.other_durations else table


def _main_tables(board: Leaderboard) -> Iterator[TextTable]:
    suite = suite_named(board.suite)
    if board.models:
        yield _ranking(suite, "Leaderboard", board.models, board.ranked_by, "")
        yield from means(suite, {row.model: row.metrics for row in board.models})
    if board.provisional and suite.provisional:
        yield _ranking(suite, "Provisional", board.provisional, board.provisional_ranked_by, suite.provisional.note)
        yield from means(suite, {row.model: row.metrics for row in board.provisional}, "provisional ")
    if board.changes:
        rows_moved = [[change.model, describe_change(change)] for change in board.changes]
        yield TextTable("Latest changes", ["Model", "Change"], rows_moved)


def _breakdown_tables(board: Leaderboard) -> Iterator[TextTable]:
    for field, groups in board.models[0].breakdowns.items() if board.models else ():
        if groups:
            rows = [
                [row.model, *(number(group.memory_score) for group in row.breakdowns[field].values())]
                for row in board.models
            ]
            columns = ["Model", *(f"{label} ({group.total})" for label, group in groups.items())]
            yield TextTable(f"{suite_named(board.suite).title} score by {field}", columns, rows)


def describe_change(change: Change) -> str:
    before, after = change.before, change.after
    if before and after:
        parts = [
            f"{name} {old} to {new}"
            for name, old, new in (
                ("rank", before.rank, after.rank),
                ("score", number(before.memory_score), number(after.memory_score)),
                ("measured", f"{before.measured}/{before.total}", f"{after.measured}/{after.total}"),
            )
            if old != new
        ]
        text = ", ".join(parts) or "score moved by less than 0.001"
    else:
        text = f"new, at rank {after.rank}" if after else "gone"
    return text + (" (provisional)" if change.provisional else "")
