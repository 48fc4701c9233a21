"""The one ranking. The terminal, the leaderboard, the report, the audit and the figures only draw it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.durations import USUAL_DURATION
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.records import FORMAT
from worldatlas_eval.core.registry import full_name, shows_raw
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.words import count, some
from worldatlas_eval.results import uncertainty
from worldatlas_eval.results.aggregate import ScoreTable, split_tables
from worldatlas_eval.results.board import (
    Change,
    Comparison,
    Group,
    Interval,
    Leaderboard,
    RankedMetric,
    RankedModel,
    Standing,
)
from worldatlas_eval.results.divisions import Division, divide
from worldatlas_eval.results.leads import lead_of
from worldatlas_eval.results.store import StoredModel

BREAKDOWNS = ("loop", "style", "environment", "scene")
# Bounds are rounded to this many digits, or the order of a sum would part equal models.
TIE_DIGITS = 12


def divisions_of(models: Sequence[StoredModel], count_gone: bool = False) -> list[Division]:
    """`count_gone` counts the scores of models whose videos are all gone."""
    return divide(
        {one.name: one.records for one in models},
        {one.name: one.summary.manifest_order for one in models},
        [one.name for one in models if one.summary.is_reference],
        [one.name for one in models if one.summary.videos_gone and not count_gone],
        all(one.summary.config.settings.get("refuse_short_videos") for one in models),
    )


def tables_by_duration(models: Sequence[StoredModel]) -> dict[str, dict[str, ScoreTable]]:
    """Each model's records that count. Its table is provisional if it has no other."""
    found = {}
    for division in divisions_of(models):
        official, provisional = split_tables(models[0].suite, division, division.records | division.references)
        found[division.duration] = provisional | official
    return found


def rank_models(
    models: Sequence[StoredModel],
    seed: int = 0,
    previous: Leaderboard | None = None,
    rank_by: str | None = None,
    outline: bool = False,
) -> Leaderboard:
    """An `outline` has the same ranks, and only what the shortest table shows: no intervals, tests or breakdowns."""
    stored_metrics = dict.fromkeys(metric for model in models for metric in model.records[0].metrics)
    rank_by = None if rank_by is None else full_name(rank_by, stored_metrics)
    earlier = {board.duration or USUAL_DURATION: board for board in previous.every_duration} if previous else {}
    first, *others = (
        _with_changes(_Ranker(models, division, seed, outline).board(rank_by), earlier.get(division.duration))
        for division in divisions_of(models)
    )
    return msgspec.structs.replace(first, other_durations=others)


def _default_metric(suite: Suite, tables: Sequence[ScoreTable]) -> str | None:
    """What ranks unless the user says: None for the suite's score or, if no model has that, the foremost metric."""

    def is_measured(metric: str) -> bool:
        return any(table.has_scores(metric) for table in tables)

    if suite.provisional and any(table.provisional for table in tables) and is_measured(suite.provisional.ranked_by):
        return suite.provisional.ranked_by
    if any(table.score(max(len(table.records), 1))[0] is not None for table in tables):
        return None
    gate = [suite.gate.metric] if suite.gate else []
    others = [metric for table in tables for metric in table.metrics if metric not in gate]
    return next(filter(is_measured, (*suite.leading[:1], *suite.headline, *suite.beside, *others, *gate)), None)


@dataclass(frozen=True)
class _Ranker:
    """Ranks one duration."""

    models: Sequence[StoredModel]
    division: Division
    seed: int
    outline: bool

    @property
    def suite(self) -> Suite:
        return self.models[0].suite

    def board(self, rank_by: str | None) -> Leaderboard:
        suite, division = self.suite, self.division
        official, provisional = split_tables(suite, division, division.records)
        official_by = rank_by or _default_metric(suite, list(official.values()))
        provisional_by = rank_by or _default_metric(suite, list(provisional.values()))
        rows, provisional_rows = self._rows(official, official_by), self._rows(provisional, provisional_by)
        totals = [row.total for row in rows or provisional_rows]
        return Leaderboard(
            format=FORMAT,
            suite=suite.name,
            total=totals[0] if division.expected else sum(map(len, division.records.values())),
            seed=self.seed,
            resamples=uncertainty.RESAMPLES,
            ranked_by=official_by,
            provisional_ranked_by=provisional_by,
            ranked_by_default=not rank_by,
            models=rows,
            provisional=provisional_rows,
            changes=None,
            protocol={key: value for model in self.models for key, value in model.summary.protocol.items()},
            duration=division.duration,
            ceiling=self._ceiling(official, official_by),
            provisional_ceiling=self._ceiling(provisional, provisional_by),
            left_out=division.left_out,
            untested={metric: sorted(samples) for metric, samples in division.untested.items()},
            identical_videos=division.twins,
            copies_of_reference=division.truths,
            notes=division.notes(suite) + self._carried_over(),
        )

    def _carried_over(self) -> list[str]:
        return [
            f"{one.name}: the scores of {count(len(kept), 'sample')} are from files that are now away: {some(kept)}"
            for one in self.models
            if one.name in self.division.records and (kept := one.summary.carried_over)
        ]

    def _ceiling(self, tables: Mapping[str, ScoreTable], ranked_by: str | None) -> RankedModel | None:
        if not (tables and self.division.references):
            return None
        name, provisional = list(self.division.references)[-1], next(iter(tables.values())).provisional
        table = ScoreTable.of(self.suite, self.division, name, provisional, _metrics_of(tables, ranked_by))
        return self._rows({name: table}, ranked_by)[0]

    def _rows(self, tables: Mapping[str, ScoreTable], ranked_by: str | None) -> list[RankedModel]:
        """Best first, by the lower bound of the score, in which whatever is unknown counts as 0."""

        def merit(name: str) -> tuple[float, bool]:
            """A model of which no sample counts is below one that scored 0."""
            _, (floor, _) = tables[name].score(self.division.total(name), [ranked_by] if ranked_by else ())
            return round(floor, TIE_DIGITS), bool(tables[name].records)

        merits = {name: merit(name) for name in tables}
        order = sorted(sorted(tables), key=merits.__getitem__, reverse=True)
        metrics = _metrics_of(tables, ranked_by)
        if self.outline:
            metrics = [name for name in metrics if name in (ranked_by, *self.suite.leading)]
        rows = []
        for name, following in zip(order, [*order[1:], None], strict=False):
            rank = 1 + sum(other > merits[name] for other in merits.values())
            versus_next = None
            if following and not self.outline:
                versus_next = self._compare(tables[name], tables[following], following, ranked_by)
            rows.append(self._row(name, rank, tables[name], ranked_by, metrics, versus_next))
        return rows

    def _row(
        self,
        name: str,
        rank: int,
        table: ScoreTable,
        ranked_by: str | None,
        metrics: Sequence[str],
        versus_next: Comparison | None,
    ) -> RankedModel:
        total, counted = self.division.total(name), (ranked_by,) if ranked_by else table.headline
        (score, bounds), (own_score, own_bounds) = table.score(total, counted), table.score(total)
        measured, tested = table.per_sample(counted), table.tested(total, counted)
        summaries = {
            metric: RankedMetric(
                **msgspec.structs.asdict(table.summary(metric, total)),
                interval=self._interval(table, table.matrix([metric])),
                raw_interval=self._raw_interval(table, metric),
            )
            for metric in metrics
        }
        return RankedModel(
            model=name,
            rank=rank,
            score=score,
            score_bounds=bounds,
            score_interval=self._interval(table, table.matrix(counted)),
            memory_score=own_score,
            memory_bounds=own_bounds,
            memory_interval=self._interval(table, table.matrix(table.headline)),
            ungated_score=self._ungated_score(name, table),
            suite_score=score if len(measured) == tested else None,
            complete=len(measured) == tested,
            measured=len(measured),
            total=tested,
            gate_rate=table.gate_rate(),
            metrics=summaries,
            breakdowns={
                field: {label: _group(table, members) for label, members in by_label.items()}
                for field, by_label in ({} if self.outline else self._groups).items()
            },
            versus_next=versus_next,
            verdicts=table.verdicts(),
            clusters=len({table.clusters[sample] for sample in measured}),
        )

    def _interval(self, table: ScoreTable, matrix: Floats) -> Interval:
        return None if self.outline else uncertainty.interval(matrix, list(table.clusters.values()), self.seed)

    def _raw_interval(self, table: ScoreTable, metric: str) -> Interval:
        if not shows_raw(metric):
            return None
        return self._interval(table, np.array(table.raw_scores(metric), np.float64)[:, None])

    def _ungated_score(self, name: str, table: ScoreTable) -> float | None:
        """Over all that the model submitted, as those who publish it leave nothing out."""
        ungated, settings = self.suite.ungated, self.models[0].summary.config.settings
        if table.provisional or not (ungated and ungated.is_shown(settings)):
            return None
        return ScoreTable(self.suite, self.division.submitted.get(name, table.records)).ungated_score()

    @cached_property
    def _groups(self) -> dict[str, dict[str, set[str]]]:
        """The sample ids under each value of each breakdown. Every model gets the same groups."""
        groups: dict[str, dict[str, set[str]]] = {}
        for field in BREAKDOWNS:
            records = (record for listed in reversed(self.division.records.values()) for record in listed)
            labels = {record.sample_id: label for record in records if (label := getattr(record, field))}
            members = defaultdict(set)
            for sample_id, label in labels.items():
                members[label].add(sample_id)
            groups[field] = dict(sorted(members.items()))
        return groups

    def _compare(self, table: ScoreTable, other: ScoreTable, against: str, ranked_by: str | None) -> Comparison:
        counted, clusters = (ranked_by,) if ranked_by else table.headline, table.clusters | other.clusters
        lead = tested = lead_of(table.per_sample(counted), other.per_sample(counted), clusters, self.seed)
        if ranked_by and shows_raw(ranked_by):  # people quote the raw lead, so that is what is tested
            tested = lead_of(table.raw_per_sample(ranked_by), other.raw_per_sample(ranked_by), clusters, self.seed)
        return Comparison(
            against=against,
            shared_samples=len(lead.pairs),
            difference=lead.difference,
            interval=lead.interval,
            p_value=tested.p_value,
            different=tested.p_value is not None and uncertainty.is_significant(tested.p_value),
            shared_clusters=lead.clusters,
            raw_difference=None if tested is lead else tested.difference,
        )


def _metrics_of(tables: Mapping[str, ScoreTable], ranked_by: str | None) -> list[str]:
    """Every row lists them all, though models may have been scored on different ones."""
    scored = (metric for table in tables.values() for metric in table.metrics)
    return list(dict.fromkeys([*scored, *filter(None, [ranked_by])]))


def _group(whole: ScoreTable, members: set[str]) -> Group:
    table = whole.subset(members)
    columns = {metric: table.task_scores(metric) for metric in whole.metrics}
    return Group(
        len(members),
        *table.score(len(members)),
        table.gate_rate(),
        {metric: mean(column) for metric, column in columns.items()},
        {metric: len(column) - column.count(None) for metric, column in columns.items()},
    )


def _with_changes(board: Leaderboard, previous: Leaderboard | None) -> Leaderboard:
    # The first release's leaderboards, which have no duration, do not say what they were ranked by.
    if previous and previous.duration and previous.asked_for == board.asked_for:
        return msgspec.structs.replace(board, changes=_changes(previous, board) or previous.changes or [])
    return board


def _changes(previous: Leaderboard, board: Leaderboard) -> list[Change]:
    def standings(rows: list[RankedModel]) -> dict[str, Standing]:
        return {row.model: Standing(row.rank, row.score_bounds[0], row.score, row.measured, row.total) for row in rows}

    changes = []
    for provisional, old, new in (
        (False, previous.models, board.models),
        (True, previous.provisional, board.provisional),
    ):
        before, after = standings(old), standings(new)
        moved = (name for name in after | before if before.get(name) != after.get(name))
        changes += [Change(name, provisional, before.get(name), after.get(name)) for name in moved]
    return changes
