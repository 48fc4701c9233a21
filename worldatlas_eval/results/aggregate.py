"""From samples to a model's score."""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Self

import msgspec
from msgspec import Raw

from worldatlas_eval.core.records import MetricResult, MetricSummary, Record
from worldatlas_eval.core.registry import all_metrics

GATE = "memory_return_gate"
MEMORY_METRICS = ("memory_revisit_fidelity", "memory_scene_f1", "memory_geometric_closure", "memory_rendering_recovery")
# An estimated track comes with no depth, and so with no scene F1.
PROVISIONAL_METRICS = tuple(name for name in MEMORY_METRICS if name != "memory_scene_f1")


class _GateDetails(msgspec.Struct):
    gate_passed: bool | None = None


def mean(values: Iterable[float | None]) -> float | None:
    """Of the values that are known."""
    known = [value for value in values if value is not None]
    return math.fsum(known) / len(known) if known else None


def gate_of(record: Record[Raw]) -> bool | None:
    """From the gate's own result, or from another closed-loop metric's details if it was not asked for."""
    gate = record.metrics.get(GATE)
    if gate and not (gate.reason and gate.reason.code == "not_scored"):
        return None if gate.raw is None else gate.raw == 1
    told = (msgspec.json.decode(result.details, type=_GateDetails).gate_passed for result in record.metrics.values())
    return next((passed for passed in told if passed is not None), None)


class ScoreTable:
    """One model's scores, with a column for each metric and None where a score does not count.

    An official table counts no estimated track, and counts experimental rows only in the columns of
    experimental metrics. A provisional table counts every row.
    """

    def __init__(self, records: Sequence[Record[Raw]], provisional: bool = False) -> None:
        self.records, self.provisional = records, provisional
        self.headline = PROVISIONAL_METRICS if provisional else MEMORY_METRICS
        self.metrics = list(dict.fromkeys(name for record in records for name in record.metrics))
        self.gates = [gate_of(record) if provisional or _has_official_track(record) else None for record in records]
        self.scores = cache(self._scores)
        self.task_scores = cache(self._task_scores)

    def subset(self, rows: Iterable[int]) -> Self:
        rows = list(rows)
        part = copy.copy(self)
        part.records, part.gates = [self.records[row] for row in rows], [self.gates[row] for row in rows]
        part.scores = cache(lambda metric: list(map(self.scores(metric).__getitem__, rows)))
        part.task_scores = cache(part._task_scores)
        return part

    def is_experimental(self, metric: str) -> bool:
        if known := all_metrics().get(metric):
            return known.experimental
        return not any(result and result.status == "official" for result in self._results(metric))

    def _results(self, metric: str) -> list[MetricResult[Raw] | None]:
        return [record.metrics.get(metric) for record in self.records]

    def _scores(self, metric: str) -> list[float | None]:
        results = self._results(metric)
        if self.provisional:
            return [result.normalized if result else None for result in results]
        if self.is_experimental(metric):
            rows = zip(self.records, results, strict=True)
            return [result.normalized if result and not record.estimated_poses else None for record, result in rows]
        return [result.normalized if result and result.status == "official" else None for result in results]

    def _task_scores(self, metric: str) -> list[float | None]:
        """0 where the gate failed, the score where it passed, and unknown otherwise."""
        rows = zip(self.gates, self.scores(metric), strict=True)
        return [None if gate is None else score if gate else 0.0 for gate, score in rows]

    def gate_rate(self) -> float | None:
        return mean(self.gates)

    def bounds(self, metric: str, total: int) -> tuple[float, float]:
        known = [score for score in self.task_scores(metric) if score is not None]
        return math.fsum(known) / total, (math.fsum(known) + (total - len(known))) / total

    def memory_score(self, total: int) -> tuple[float | None, tuple[float, float]]:
        """The mean of the headline metrics' task means, and its bounds."""
        means = [mean(self.task_scores(metric)) if metric in self.metrics else None for metric in self.headline]
        lower, upper = zip(*(self.bounds(metric, total) for metric in self.headline), strict=True)
        return None if None in means else mean(means), (mean(lower) or 0.0, mean(upper) or 0.0)

    def summaries(self, total: int) -> dict[str, MetricSummary]:
        return {metric: self.summary(metric, total) for metric in self.metrics}

    def summary(self, metric: str, total: int) -> MetricSummary:
        scores, task_scores = self.scores(metric), self.task_scores(metric)
        measured = len(task_scores) - task_scores.count(None)
        reasons: Counter[str] = Counter(one.reason.code for one in self._results(metric) if one and one.reason)
        if absent := total - len(self.records):
            reasons["missing_video"] += absent
        return MetricSummary(
            task_mean=mean(task_scores),
            measured=measured,
            total=total,
            coverage=measured / total,
            bounds=self.bounds(metric, total),
            suite_score=mean(task_scores) if measured == total else None,
            gate_passing_mean=mean(score for gate, score in zip(self.gates, scores, strict=True) if gate),
            mean=mean(scores),
            scored=len(scores) - scores.count(None),
            experimental=self.provisional or self.is_experimental(metric),
            reasons=dict(sorted(reasons.items())),
        )


def _has_official_track(record: Record[Raw]) -> bool:
    gate = record.metrics.get(GATE)
    return not record.estimated_poses and not (gate and gate.status == "experimental")
