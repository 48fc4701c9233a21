"""The leaderboard's types, and ranking stored models into one."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from msgspec import Meta, Struct

from worldatlas_eval.core.durations import USUAL_DURATION
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.records import FORMAT, MetricSummary
from worldatlas_eval.core.registry import full_name
from worldatlas_eval.core.words import count, some
from worldatlas_eval.results import uncertainty
from worldatlas_eval.results.aggregate import ScoreTable, split_tables
from worldatlas_eval.results.divisions import Division, LeftOut, Twins, divide
from worldatlas_eval.results.store import StoredModel

BREAKDOWNS = ("loop", "style", "environment", "scene")
Interval: TypeAlias = Annotated[
    tuple[float, float] | None, Meta(description="95% bootstrap interval; null with fewer than two samples.")
]


class RankedMetric(MetricSummary, frozen=True, kw_only=True):
    interval: Interval


class Group(Struct, frozen=True):
    """The samples that share a loop, style, environment or scene."""

    total: int
    memory_score: float | None
    memory_bounds: tuple[float, float]
    gate_rate: float | None
    task_means: dict[str, float | None]
    measured: dict[str, int]


class Comparison(Struct, frozen=True):
    """A model against the next in rank, on the samples where both have a `score`."""

    against: str
    shared_samples: int
    difference: float | None
    interval: Interval
    p_value: Annotated[float | None, Meta(description="Two-sided sign-flip permutation test.")]
    different: Annotated[bool, Meta(description="The interval excludes 0, and p is under 0.05.")]
    shared_clusters: Annotated[int | None, Meta(description="shared_samples, with a scene's seeds as one.")] = None


class RankedModel(Struct, frozen=True, kw_only=True):
    """`score` is what the table is ranked by: the memory score, or one metric's task mean."""

    model: str
    rank: Annotated[int, Meta(description="By the lower of score_bounds. Equal bounds share a rank.")]
    score: float | None = None
    score_bounds: tuple[float, float] = (0.0, 1.0)
    score_interval: Interval = None
    memory_score: Annotated[float | None, Meta(description="Mean of the headline metrics' task means.")]
    memory_bounds: tuple[float, float]
    memory_interval: Interval
    suite_score: Annotated[float | None, Meta(description="`score`, once the model is complete.")]
    complete: bool
    measured: Annotated[int, Meta(description="Samples whose task score is known for every metric in `score`.")]
    total: int
    gate_rate: float | None
    metrics: dict[str, RankedMetric]
    breakdowns: dict[str, dict[str, Group]]
    versus_next: Comparison | None
    verdicts: Annotated[dict[str, list[str]], Meta(description="The ids of the samples that got each verdict.")] = {}
    clusters: Annotated[int | None, Meta(description="`measured`, with the seeds of one scene as one.")] = None


class Standing(Struct, frozen=True):
    """`memory_score` and its bound are those of what the table is ranked by."""

    rank: int
    lower_bound: float
    memory_score: float | None
    measured: int
    total: int


class Change(Struct, frozen=True):
    """A model that moved since the previous leaderboard. One that is new or gone has a null side."""

    model: str
    provisional: bool
    before: Standing | None
    after: Standing | None


class Ranking(NamedTuple):
    """One table of a leaderboard."""

    rows: list[RankedModel]
    ceiling: RankedModel | None
    ranked_by: str | None
    provisional: bool
    duration: str | None

    @property
    def all_rows(self) -> list[RankedModel]:
        return [*self.rows, self.ceiling] if self.ceiling else self.rows


class Leaderboard(Struct, frozen=True, kw_only=True):
    """Models, best first."""

    format: int
    suite: str
    total: Annotated[int, Meta(description="N: the manifest's samples, or those that most models have.")]
    seed: int
    resamples: int
    ranked_by: Annotated[str | None, Meta(description="A metric, or null for the memory score.")] = None
    provisional_ranked_by: str | None = None
    models: list[RankedModel]
    provisional: Annotated[
        list[RankedModel], Meta(description="Models with samples that have no usable poses, ranked among themselves.")
    ]
    changes: Annotated[
        list[Change] | None, Meta(description="What moved when the leaderboard last changed. Null for the first.")
    ]
    protocol: dict[str, Any]
    duration: Annotated[str | None, Meta(description="The length of the samples that are ranked here.")] = None
    ceiling: Annotated[RankedModel | None, Meta(description="The reference videos' own scores.")] = None
    provisional_ceiling: RankedModel | None = None
    left_out: list[LeftOut] = []
    identical_videos: list[Twins] = []
    notes: Annotated[list[str], Meta(description="What to know about the samples behind the ranking.")] = []
    other_durations: "list[Leaderboard]" = []

    @property
    def rankings(self) -> list[Ranking]:
        """The official one, then the provisional one, as far as they have rows."""
        both = (
            Ranking(self.models, self.ceiling, self.ranked_by, False, self.duration),
            Ranking(self.provisional, self.provisional_ceiling, self.provisional_ranked_by, True, self.duration),
        )
        return [ranking for ranking in both if ranking.rows]

    @property
    def every_duration(self) -> "list[Leaderboard]":
        return [self, *self.other_durations]


def divisions_of(models: Sequence[StoredModel]) -> list[Division]:
    return divide(
        {one.name: one.records for one in models},
        {one.name: one.summary.manifest_order for one in models},
        [one.name for one in models if one.summary.is_reference],
    )


def model_tables(models: Sequence[StoredModel]) -> dict[str, ScoreTable]:
    """Each model's records that count, under the first of its durations. It is provisional if it has no other."""
    counted = {
        name: records
        for one in reversed(divisions_of(models))
        for name, records in (one.records | one.references).items()
    }
    official, provisional = split_tables(models[0].suite, counted)
    return provisional | official


def rank_models(
    models: Sequence[StoredModel], seed: int = 0, previous: Leaderboard | None = None, rank_by: str | None = None
) -> Leaderboard:
    stored_metrics = dict.fromkeys(metric for model in models for metric in model.records[0].metrics)
    rank_by = None if rank_by is None else full_name(rank_by, stored_metrics)
    earlier = {board.duration or USUAL_DURATION: board for board in previous.every_duration} if previous else {}
    first, *others = (
        _with_changes(_rank_division(models, division, seed, rank_by), earlier.get(division.duration))
        for division in divisions_of(models)
    )
    return msgspec.structs.replace(first, other_durations=others)


def _rank_division(models: Sequence[StoredModel], division: Division, seed: int, rank_by: str | None) -> Leaderboard:
    suite, groups = models[0].suite, _groups(division)
    official, provisional = split_tables(suite, division.records)
    provisional_by = rank_by
    if suite.provisional and not rank_by:
        usual = suite.provisional.ranked_by
        provisional_by = usual if any(usual in table.metrics for table in provisional.values()) else None
    notes = division.notes(suite) + [
        f"{one.name}: the scores of {count(len(kept), 'sample')} are from files that are now away: {some(kept)}"
        for one in models
        if one.name in division.records and (kept := one.summary.carried_over)
    ]
    ceilings: dict[bool, RankedModel] = {}
    for name, records in list(division.references.items())[-1:]:
        for is_provisional, tables, by in ((False, official, rank_by), (True, provisional, provisional_by)):
            if tables:
                table = ScoreTable(suite, records, is_provisional, next(iter(tables.values())).metrics)
                ceilings[is_provisional] = _ranked({name: table}, division, groups, seed, by)[0]
    return Leaderboard(
        format=FORMAT,
        suite=suite.name,
        total=len(division.expected) or sum(map(len, division.records.values())),
        seed=seed,
        resamples=uncertainty.RESAMPLES,
        ranked_by=rank_by,
        provisional_ranked_by=provisional_by,
        models=_ranked(official, division, groups, seed, rank_by),
        provisional=_ranked(provisional, division, groups, seed, provisional_by),
        changes=None,
        protocol={key: value for model in models for key, value in model.summary.protocol.items()},
        duration=division.duration,
        ceiling=ceilings.get(False),
        provisional_ceiling=ceilings.get(True),
        left_out=division.left_out,
        identical_videos=division.twins,
        notes=notes,
    )


def _with_changes(board: Leaderboard, previous: Leaderboard | None) -> Leaderboard:
    # The first release's leaderboards, which have no duration, do not say what they were ranked by.
    if previous and previous.duration and previous.ranked_by == board.ranked_by:
        return msgspec.structs.replace(board, changes=_changes(previous, board) or previous.changes or [])
    return board


def _groups(division: Division) -> dict[str, dict[str, set[str]]]:
    """The sample ids under each value of each breakdown. Every model gets the same groups."""
    groups: dict[str, dict[str, set[str]]] = {}
    for field in BREAKDOWNS:
        records = (record for listed in reversed(division.records.values()) for record in listed)
        labels = {record.sample_id: label for record in records if (label := getattr(record, field))}
        members = defaultdict(set)
        for sample_id, label in labels.items():
            members[label].add(sample_id)
        groups[field] = dict(sorted(members.items()))
    return groups


def _ranked(
    tables: dict[str, ScoreTable],
    division: Division,
    groups: dict[str, dict[str, set[str]]],
    seed: int,
    ranked_by: str | None,
) -> list[RankedModel]:
    if not tables:
        return []
    counted = (ranked_by,) if ranked_by else next(iter(tables.values())).headline

    @cache  # a table is usually ranked by its headline, and the bootstrap is its costly part
    def summed_up(name: str, metrics: tuple[str, ...]) -> tuple[float | None, tuple[float, float], Interval]:
        table = tables[name]
        score, bounds = table.score(division.total(name), metrics)
        return (
            score,
            bounds,
            None
            if score is None
            else uncertainty.interval(table.columns(metrics), list(table.clusters.values()), seed),
        )

    # Rounding keeps the order of a sum from parting equal models.
    floors = {name: round(summed_up(name, tuple(counted))[1][0], 12) for name in tables}
    order = sorted(tables, key=lambda name: (-floors[name], name))
    per_sample = {name: table.per_sample(counted) for name, table in tables.items()}
    metrics = list(dict.fromkeys(metric for table in tables.values() for metric in table.metrics))
    ranked = []
    for name, following in zip(order, [*order[1:], None], strict=False):
        table, total = tables[name], division.total(name)
        memory_score, memory_bounds, memory_interval = summed_up(name, tuple(table.headline))
        score, bounds, interval = summed_up(name, tuple(counted))
        complete = len(per_sample[name]) == total
        ranked.append(
            RankedModel(
                model=name,
                rank=1 + sum(floor > floors[name] for floor in floors.values()),
                score=score,
                score_bounds=bounds,
                score_interval=interval,
                memory_score=memory_score,
                memory_bounds=memory_bounds,
                memory_interval=memory_interval,
                suite_score=score if complete else None,
                complete=complete,
                measured=len(per_sample[name]),
                total=total,
                gate_rate=table.gate_rate(),
                metrics={
                    metric: RankedMetric(
                        **msgspec.structs.asdict(table.summary(metric, total)),
                        interval=summed_up(name, (metric,))[2],
                    )
                    for metric in metrics
                },
                breakdowns={
                    field: {label: _group(table, members) for label, members in by_label.items()}
                    for field, by_label in groups.items()
                },
                versus_next=_compare(per_sample[name], per_sample[following], table.clusters, following, seed)
                if following
                else None,
                verdicts=table.verdicts(),
                clusters=len({table.clusters[sample] for sample in per_sample[name]}),
            )
        )
    return ranked


def _group(whole: ScoreTable, members: set[str]) -> Group:
    table = whole.subset(row for row, record in enumerate(whole.records) if record.sample_id in members)
    columns = {metric: table.task_scores(metric) for metric in whole.metrics}
    return Group(
        len(members),
        *table.score(len(members)),
        table.gate_rate(),
        {metric: mean(column) for metric, column in columns.items()},
        {metric: len(column) - column.count(None) for metric, column in columns.items()},
    )


def _compare(
    scores: dict[str, float], others: dict[str, float], cluster_of: dict[str, str], against: str, seed: int
) -> Comparison:
    shared = sorted(scores.keys() & others.keys())
    differences, clusters = np.array([scores[one] - others[one] for one in shared]), [cluster_of[one] for one in shared]
    interval = uncertainty.interval(differences[:, None], clusters, seed)
    sums = uncertainty.by_cluster(differences[:, None], clusters)[0][:, 0]
    p_value = uncertainty.sign_flip_p_value(sums, seed) if interval else None
    # With a handful of samples the bootstrap alone excludes 0 far too often.
    different = bool(interval and p_value and p_value < 1 - uncertainty.CONFIDENCE and interval[0] * interval[1] > 0)
    return Comparison(against, len(differences), mean(differences.tolist()), interval, p_value, different, len(sums))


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
