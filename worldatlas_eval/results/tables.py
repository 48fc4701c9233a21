"""The leaderboard as tables of text, for the terminal and for Markdown."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from worldatlas_eval.core.numbers import BLANK, number, percent, span
from worldatlas_eval.core.records import MetricSummary
from worldatlas_eval.core.registry import all_metrics, shows_raw, suite_named, title_of, uses_poses
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.words import count
from worldatlas_eval.results.ranking import Change, Comparison, Leaderboard, RankedModel, Ranking
from worldatlas_eval.results.uncertainty import FEWEST_TO_TELL

MetricsByModel: TypeAlias = Mapping[str, Mapping[str, MetricSummary]]
Cell: TypeAlias = Callable[[str, MetricSummary], str]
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
    leader, other = (row.model, found.against) if found.difference >= 0 else (found.against, row.model)
    clusters = found.shared_clusters or found.shared_samples
    samples = count(clusters, "scene" if clusters < found.shared_samples else "sample")
    if not (size := abs(in_shown_unit(found.difference, ranked_by) - in_shown_unit(0, ranked_by))):
        return f"{row.model} and {found.against} are level."
    lead = f"{leader} leads {other} by {size:.2f}" if size >= 0.02 else f"{leader} leads {other} by {size:.2g}"
    if differs(found) is None:
        ending = f", but {samples} {'is' if clusters == 1 else 'are'} too few to tell; {FEWEST_TO_TELL} are needed."
    else:
        ending = f" over {samples}, " + ("which is more than chance." if found.different else "which may be chance.")
    return (
        lead
        + ending
        + (f" {row.model} ranks higher only because more of it was measured." if found.difference < 0 else "")
    )


def in_shown_unit(score: float, ranked_by: str | None) -> float:
    """From a normalized score to what tables show, such as decibels."""
    rule = all_metrics()[ranked_by].normalization if ranked_by and shows_raw(ranked_by) else None
    return rule.raw_of(score) if rule else score


def shown_interval(row: RankedModel) -> tuple[float, float] | None:
    """A bootstrap of a handful of samples is far too narrow to show."""
    return row.score_interval if (row.clusters or row.measured) >= FEWEST_TO_TELL else None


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


def _ranking(suite: Suite, ranking: Ranking) -> TextTable:
    rows, ranked_by, ceiling = ranking.all_rows, ranking.ranked_by, ranking.ceiling
    measured = measured_metrics({row.model: row.metrics for row in ranking.rows})

    def mean_of(name: str) -> Callable[[RankedModel], str]:
        return lambda row: number(shown_task_mean(name, row.metrics[name]))

    def score(row: RankedModel) -> str:
        return mean_of(ranked_by)(row) if ranked_by and shows_raw(ranked_by) else number(row.score)

    columns: dict[str, Callable[[RankedModel], str]] = {
        "Rank": lambda row: "ceiling" if row is ceiling else str(row.rank),
        "Model": lambda row: row.model,
        ranked_title(suite, ranked_by): lambda row: score(row) + "*" * (not row.complete),
    }
    if any(map(shown_interval, rows)) and not (ranked_by and shows_raw(ranked_by)):
        columns["95% interval"] = lambda row: span(shown_interval(row))
    columns["Samples"] = lambda row: f"{row.measured}/{row.total}"
    notes = [suite.provisional.note] if ranking.provisional and suite.provisional else []
    if not all(row.complete for row in rows):
        columns["If all were measured"] = lambda row: span(row.score_bounds)
        notes.append(INCOMPLETE)
    columns |= {title_of(name): mean_of(name) for name in suite.leading if name != ranked_by and name in measured}
    if suite.gate and any(row.gate_rate is not None for row in rows):
        columns.setdefault(title_of(suite.gate.metric), lambda row: percent(row.gate_rate))
    if any(row.verdicts for row in rows):
        columns["What happened"] = lambda row: what_happened({word: len(ids) for word, ids in row.verdicts.items()})
    notes += [CEILING] if ceiling else []
    notes += filter(None, (against_next(row, ranked_by) for row in ranking.rows))
    cells = [[cell(row) for cell in columns.values()] for row in rows]
    return TextTable("Provisional" if ranking.provisional else "Leaderboard", list(columns), cells, "\n".join(notes))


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
        yield _ranking(suite, ranking)
        yield from means(
            suite, {row.model: row.metrics for row in ranking.all_rows}, "provisional " * ranking.provisional
        )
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
