"""The leaderboard as tables of text, for the terminal and for Markdown."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from worldatlas_eval.core.numbers import BLANK, number, percent, span
from worldatlas_eval.core.records import MetricSummary
from worldatlas_eval.core.registry import all_metrics, lower_is_better, shows_raw, suite_named, title_of, uses_poses
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.words import count
from worldatlas_eval.results.board import Change, Comparison, Leaderboard, RankedModel, Ranking
from worldatlas_eval.results.columns import headings_of
from worldatlas_eval.results.uncertainty import FEWEST_TO_TELL

MetricsByModel: TypeAlias = Mapping[str, Mapping[str, MetricSummary]]
Cell: TypeAlias = Callable[[str, MetricSummary], str]
Column: TypeAlias = tuple[str, list[str]]  # a heading, and its cells
UNGATED = "Ungated mean"
INCOMPLETE = "* Some samples are unmeasured. The rank counts them as 0, and the score shown leaves them out."
CEILING = "The ceiling is what the reference videos score themselves."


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


def against_next(row: RankedModel, ranked_by: str | None) -> str | None:
    """One sentence on whether the model is really ahead of the next in rank."""
    if not (found := row.versus_next):
        return None
    if found.difference is None:
        return f"{row.model} and {found.against} have a score on no sample in common."
    ahead_by = found.difference
    if ranked_by and found.raw_difference is not None:
        ahead_by = -found.raw_difference if lower_is_better(ranked_by) else found.raw_difference
    if not (size := abs(ahead_by)):
        return f"{row.model} and {found.against} are level."
    leader, other = (row.model, found.against) if ahead_by > 0 else (found.against, row.model)
    clusters = found.shared_clusters or found.shared_samples
    samples = count(clusters, "scene" if clusters < found.shared_samples else "sample")
    lead = f"{leader} leads {other} by {size:.2f}" if size >= 0.02 else f"{leader} leads {other} by {size:.2g}"
    if differs(found) is None:
        ending = f", but {samples} {'is' if clusters == 1 else 'are'} too few to tell; {FEWEST_TO_TELL} are needed."
    else:
        ending = f" over {samples}, " + ("which is more than chance." if found.different else "which may be chance.")
    if found.difference < 0:
        ending += f" {row.model} ranks higher only because more of it was measured."
    elif ahead_by < 0:
        ending += f" {row.model} ranks no lower only because of how the scores are normalized."
    return lead + ending


class Beside(NamedTuple):
    """A number from a metric's details, whose mean is shown beside its score."""

    metric: str
    key: str
    heading: str

    def mean_in(self, metrics: Mapping[str, MetricSummary]) -> float | None:
        return (metrics[self.metric].columns or {}).get(self.key) if self.metric in metrics else None


def columns_beside(metric: str | None, models: MetricsByModel) -> list[Beside]:
    """Those of the metric's columns that some model has."""
    every = [Beside(metric, key, heading) for key, heading in headings_of(metric).items()] if metric else []
    return [column for column in every if any(column.mean_in(row) is not None for row in models.values())]


def leading_metrics(suite: Suite, ranking: Ranking) -> list[str]:
    """Those that a ranking shows after the score that it is ranked by."""
    measured = measured_metrics({row.model: row.metrics for row in ranking.rows})
    return [name for name in suite.leading if name != ranking.ranked_by and name in measured]


def ranked_title(suite: Suite, ranked_by: str | None) -> str:
    return title_of(ranked_by) if ranked_by else f"{suite.title} score"


def what_happened(verdicts: Mapping[str, int]) -> str:
    return ", ".join(f"{samples} {word}" for word, samples in verdicts.items()) or BLANK


def measured_metrics(models: MetricsByModel) -> list[str]:
    return list(dict.fromkeys(name for row in models.values() for name, summary in row.items() if summary.scored))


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
        columns = [("Model", list(models))]
        for name in shown:
            columns.append(
                (_column(name), [cell(name, row[name]) if name in row else BLANK for row in models.values()])
            )
            columns += _beside(name, models)
        note += " (exp.) is experimental." if any(heading.endswith("(exp.)") for heading, _ in columns) else ""
        yield _table(title, columns, note.strip())


def _beside(metric: str | None, models: MetricsByModel) -> list[Column]:
    return [
        (column.heading, [number(column.mean_in(row)) for row in models.values()])
        for column in columns_beside(metric, models)
    ]


def _table(title: str, columns: Sequence[Column], note: str) -> TextTable:
    headings, cells = zip(*columns, strict=True)
    return TextTable(title, list(headings), [list(row) for row in zip(*cells, strict=True)], note)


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


def _ranking(title: str, suite: Suite, ranking: Ranking, short: bool = False) -> TextTable:
    rows, ranked_by, ceiling = ranking.all_rows, ranking.ranked_by, ranking.ceiling
    models, columns = {row.model: row.metrics for row in rows}, list[Column]()
    notes = [suite.provisional.note] if ranking.provisional and suite.provisional and not short else []

    def add(heading: str, cell: Callable[[RankedModel], str]) -> None:
        columns.append((heading, [cell(row) for row in rows]))

    add("Rank", lambda row: "ceiling" if row is ceiling else str(row.rank))
    add("Model", lambda row: row.model)
    add(ranked_title(suite, ranked_by), lambda row: number(ranking.shown_score(row)) + "*" * (not row.complete))
    if ranking.shown_intervals:
        add("95% interval", lambda row: span(ranking.shown_interval(row)))
    if not short:
        add("Samples", lambda row: f"{row.measured}/{row.total}")
    if not all(row.complete for row in rows):
        notes.append(INCOMPLETE)
        if not short:
            add("If all were measured", lambda row: span(row.score_bounds))
    if suite.ungated and any(row.ungated_score is not None for row in rows):
        add(UNGATED, lambda row: number(row.ungated_score))
        notes.append(suite.ungated.note)
    leading = leading_metrics(suite, ranking)
    for name in leading:
        columns.append((title_of(name), [number(shown_task_mean(name, row.metrics[name])) for row in rows]))
    columns += [column for metric in (ranked_by, *leading) for column in _beside(metric, models)]
    if not short and suite.gate and suite.gate.metric != ranked_by and any(row.gate_rate is not None for row in rows):
        add(title_of(suite.gate.metric), lambda row: percent(row.gate_rate))
    if any(row.verdicts for row in rows):
        add("What happened", lambda row: what_happened({word: len(ids) for word, ids in row.verdicts.items()}))
    notes += [CEILING] if ceiling else []
    notes += filter(None, (against_next(row, ranked_by) for row in ranking.rows))
    return _table(title, columns, "\n".join(notes))


def short_tables(whole: Leaderboard) -> Iterator[TextTable]:
    """Those with which `score` and `demo` end."""
    return _for_each_duration(whole, _short_tables)


def _short_tables(board: Leaderboard) -> Iterator[TextTable]:
    for ranking in board.rankings:
        if any(row.score is not None for row in ranking.rows):
            kind = "Provisional ranking" if ranking.provisional and board.models else "Ranking"
            title = f"{kind} on {count(max(row.total for row in ranking.rows), 'sample')}"
            yield _ranking(title, suite_named(board.suite), ranking, short=True)


def main_tables(whole: Leaderboard) -> Iterator[TextTable]:
    return _for_each_duration(whole, _main_tables)


def breakdown_tables(whole: Leaderboard) -> Iterator[TextTable]:
    return _for_each_duration(whole, _breakdown_tables)


def verdict_tables(whole: Leaderboard) -> Iterator[TextTable]:
    return _for_each_duration(whole, _verdict_table)


def _verdict_table(board: Leaderboard) -> Iterator[TextTable]:
    verdicts = {
        row.model: {sample: word for word, samples in row.verdicts.items() for sample in samples}
        for ranking in board.rankings
        for row in ranking.all_rows
    }
    if samples := sorted({sample for found in verdicts.values() for sample in found}):
        rows = [[sample, *(found.get(sample, BLANK) for found in verdicts.values())] for sample in samples]
        meanings = "\n".join(f"{word}: {meaning}" for word, meaning in suite_named(board.suite).verdicts.items())
        yield TextTable("What happened in each sample", ["Sample", *verdicts], rows, meanings)


def _for_each_duration(whole: Leaderboard, make: Callable[[Leaderboard], Iterator[TextTable]]) -> Iterator[TextTable]:
    for board in whole.every_duration:
        for table in make(board):
            yield replace(table, title=f"{table.title}, {board.duration}") if whole.other_durations else table


def _main_tables(board: Leaderboard) -> Iterator[TextTable]:
    suite = suite_named(board.suite)
    for ranking in board.rankings:
        yield _ranking("Provisional" if ranking.provisional else "Leaderboard", suite, ranking)
        yield from means(
            suite, {row.model: row.metrics for row in ranking.all_rows}, "provisional " * ranking.provisional
        )
    if board.changes:
        rows_moved = [[change.model, describe_change(change)] for change in board.changes]
        yield TextTable("Latest changes", ["Model", "Change"], rows_moved)


def _breakdown_tables(board: Leaderboard) -> Iterator[TextTable]:
    for field, groups in board.models[0].breakdowns.items() if board.models else ():
        if groups and any(row.memory_score is not None for row in board.models):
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
