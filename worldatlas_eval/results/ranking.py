"""The leaderboard's types, and ranking stored models into one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import msgspec
import numpy as np
from msgspec import Meta, Struct

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.records import FORMAT, MetricSummary
from worldatlas_eval.results import uncertainty
from worldatlas_eval.results.aggregate import ScoreTable, mean
from worldatlas_eval.results.store import StoredModel
from worldatlas_eval.suites.memory_loop.loops import SUITE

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
    """A model against the next in rank, on the samples where both have every headline metric."""

    against: str
    shared_samples: int
    difference: float | None
    interval: Interval
    p_value: Annotated[float | None, Meta(description="Two-sided sign-flip permutation test.")]
    different: Annotated[bool, Meta(description="The interval excludes 0, and p is under 0.05.")]


class RankedModel(Struct, frozen=True, kw_only=True):
    model: str
    rank: Annotated[int, Meta(description="By the lower of memory_bounds. Equal bounds share a rank.")]
    memory_score: Annotated[float | None, Meta(description="Mean of the headline metrics' task means.")]
    memory_bounds: tuple[float, float]
    memory_interval: Interval
    suite_score: Annotated[float | None, Meta(description="The memory score, once the model is complete.")]
    complete: bool
    measured: Annotated[int, Meta(description="Samples whose task score is known for every headline metric.")]
    total: int
    gate_rate: float | None
    metrics: dict[str, RankedMetric]
    breakdowns: dict[str, dict[str, Group]]
    versus_next: Comparison | None


class Standing(Struct, frozen=True):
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


class Leaderboard(Struct, frozen=True, kw_only=True):
    """Models, best first."""

    format: int
    suite: str
    total: Annotated[int, Meta(description="The number of sample ids over all the models.")]
    seed: int
    resamples: int
    models: list[RankedModel]
    provisional: Annotated[
        list[RankedModel], Meta(description="Models with estimated poses, ranked among themselves without scene F1.")
    ]
    changes: Annotated[list[Change] | None, Meta(description="Null if there was no previous leaderboard.")]
    protocol: dict[str, Any]


def rank_models(models: Sequence[StoredModel], seed: int = 0, previous: Leaderboard | None = None) -> Leaderboard:
    groups = _groups(models)
    total = len({record.sample_id for model in models for record in model.records})
    official, provisional = {}, {}
    for model in models:
        table = ScoreTable(model.records)
        if estimated := any(record.estimated_poses for record in model.records):
            provisional[model.name] = ScoreTable(model.records, provisional=True)
        if not estimated or table.gate_rate() is not None:
            official[model.name] = table
    board = Leaderboard(
        format=FORMAT,
        suite=SUITE,
        total=total,
        seed=seed,
        resamples=uncertainty.RESAMPLES,
        models=_ranked(official, total, groups, seed),
        provisional=_ranked(provisional, total, groups, seed),
        changes=None,
        protocol={key: value for model in models for key, value in model.summary.protocol.items()},
    )
    return msgspec.structs.replace(board, changes=_changes(previous, board)) if previous else board


def _groups(models: Sequence[StoredModel]) -> dict[str, dict[str, set[str]]]:
    """The sample ids under each value of each breakdown. Every model gets the same groups."""
    groups: dict[str, dict[str, set[str]]] = {}
    for field in BREAKDOWNS:
        records = (record for model in reversed(models) for record in model.records)
        labels = {record.sample_id: label for record in records if (label := getattr(record, field))}
        members = defaultdict(set)
        for sample_id, label in labels.items():
            members[label].add(sample_id)
        groups[field] = dict(sorted(members.items()))
    return groups


def _columns(table: ScoreTable, metrics: Sequence[str]) -> Floats:
    return np.array([table.task_scores(metric) for metric in metrics], np.float64).T


def _per_sample(table: ScoreTable) -> dict[str, float]:
    """Each sample's memory score, where all of it is known."""
    scores = zip(table.records, _columns(table, table.headline).mean(axis=1).tolist(), strict=True)
    return {record.sample_id: score for record, score in scores if not np.isnan(score)}


def _ranked(
    tables: dict[str, ScoreTable], total: int, groups: dict[str, dict[str, set[str]]], seed: int
) -> list[RankedModel]:
    # Rounding keeps the order of a sum from parting equal models.
    floors = {name: round(table.memory_score(total)[1][0], 12) for name, table in tables.items()}
    order = sorted(tables, key=lambda name: (-floors[name], name))
    per_sample = {name: _per_sample(table) for name, table in tables.items()}
    metrics = list(dict.fromkeys(metric for table in tables.values() for metric in table.metrics))
    ranked = []
    for name, following in zip(order, [*order[1:], None], strict=False):
        table = tables[name]
        score, bounds = table.memory_score(total)
        complete = len(per_sample[name]) == total
        ranked.append(
            RankedModel(
                model=name,
                rank=1 + sum(floor > floors[name] for floor in floors.values()),
                memory_score=score,
                memory_bounds=bounds,
                memory_interval=None if score is None else uncertainty.interval(_columns(table, table.headline), seed),
                suite_score=score if complete else None,
                complete=complete,
                measured=len(per_sample[name]),
                total=total,
                gate_rate=table.gate_rate(),
                metrics={
                    metric: RankedMetric(
                        **msgspec.structs.asdict(table.summary(metric, total)),
                        interval=uncertainty.interval(_columns(table, [metric]), seed),
                    )
                    for metric in metrics
                },
                breakdowns={
                    field: {label: _group(table, members) for label, members in by_label.items()}
                    for field, by_label in groups.items()
                },
                versus_next=_compare(per_sample[name], per_sample[following], following, seed) if following else None,
            )
        )
    return ranked


def _group(whole: ScoreTable, members: set[str]) -> Group:
    table = whole.subset(row for row, record in enumerate(whole.records) if record.sample_id in members)
    columns = {metric: table.task_scores(metric) for metric in whole.metrics}
    return Group(
        len(members),
        *table.memory_score(len(members)),
        table.gate_rate(),
        {metric: mean(column) for metric, column in columns.items()},
        {metric: len(column) - column.count(None) for metric, column in columns.items()},
    )


def _compare(scores: dict[str, float], others: dict[str, float], against: str, seed: int) -> Comparison:
    differences = np.array([scores[sample] - others[sample] for sample in sorted(scores.keys() & others.keys())])
    interval = uncertainty.interval(differences[:, None], seed)
    p_value = uncertainty.sign_flip_p_value(differences, seed) if interval else None
    # With a handful of samples the bootstrap alone excludes 0 far too often.
    different = bool(interval and p_value and p_value < 1 - uncertainty.CONFIDENCE and interval[0] * interval[1] > 0)
    return Comparison(against, len(differences), mean(differences.tolist()), interval, p_value, different)


def _changes(previous: Leaderboard, board: Leaderboard) -> list[Change]:
    def standings(rows: list[RankedModel]) -> dict[str, Standing]:
        return {
            row.model: Standing(row.rank, row.memory_bounds[0], row.memory_score, row.measured, row.total)
            for row in rows
        }

    changes = []
    for provisional, old, new in (
        (False, previous.models, board.models),
        (True, previous.provisional, board.provisional),
    ):
        before, after = standings(old), standings(new)
        moved = (name for name in after | before if before.get(name) != after.get(name))
        changes += [Change(name, provisional, before.get(name), after.get(name)) for name in moved]
    return changes
