"""From samples to a model's score."""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Self

import numpy as np
from msgspec import Raw

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import NOTHING_TO_MEASURE
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.records import MetricResult, MetricSummary, Record
from worldatlas_eval.core.registry import all_metrics, uses_poses
from worldatlas_eval.core.suite import Suite


class ScoreTable:
    """One model's scores, with a column for each metric and None where a score does not count.

    An official table counts no estimated track, and counts experimental rows only in the columns of
    experimental metrics. A provisional table counts every row.
    """

    def __init__(
        self, suite: Suite, records: Sequence[Record[Raw]], provisional: bool = False, metrics: Iterable[str] = ()
    ) -> None:
        """`metrics` are listed even if no record has them."""
        self.suite, self.records, self.provisional = suite, records, provisional
        self.headline = suite.provisional.headline if provisional and suite.provisional else suite.headline
        self.metrics = list(dict.fromkeys([*metrics, *(name for record in records for name in record.metrics)]))
        self.gates = [self._gate(record) for record in records]
        self.scores = cache(self._scores)
        self.task_scores = cache(self._task_scores)

    def _gate(self, record: Record[Raw]) -> bool | None:
        if not (gate := self.suite.gate):
            return True
        result = record.metrics.get(gate.metric)
        official = not record.estimated_poses and not (result and result.status == "experimental")
        return gate.passed(record) if official or self.provisional else None

    def subset(self, rows: Iterable[int]) -> Self:
        rows = list(rows)
        part = copy.copy(self)
        part.records, part.gates = [self.records[row] for row in rows], [self.gates[row] for row in rows]
        part.scores = cache(lambda metric: list(map(self.scores(metric).__getitem__, rows)))
        part.task_scores = cache(lambda metric: list(map(self.task_scores(metric).__getitem__, rows)))
        return part

    def is_experimental(self, metric: str) -> bool:
        if known := all_metrics().get(metric):
            return known.experimental
        return not any(result and result.status == "official" for result in self._results(metric))

    def _results(self, metric: str) -> list[MetricResult[Raw] | None]:
        return [record.metrics.get(metric) for record in self.records]

    def _scores(self, metric: str) -> list[float | None]:
        results = self._results(metric)
        if self.provisional or (not _is_gated(metric) and self.is_experimental(metric)):
            return [result.normalized if result else None for result in results]
        if self.is_experimental(metric):
            rows = zip(self.records, results, strict=True)
            return [result.normalized if result and not record.estimated_poses else None for record, result in rows]
        return [result.normalized if result and result.status == "official" else None for result in results]

    def _task_scores(self, metric: str) -> list[float | None]:
        """0 where the gate failed, the score where it passed, and unknown otherwise."""
        if not _is_gated(metric) or self._never_had_input(metric):
            return self.scores(metric)
        rows = zip(self.gates, self.scores(metric), strict=True)
        return [None if gate is None else score if gate else 0.0 for gate, score in rows]

    def counted_scores(self, metric: str) -> list[float | None]:
        """Task scores, and the plain score of a sample that has no gate to go by."""
        rows = zip(self.gates, self.scores(metric), self.task_scores(metric), strict=True)
        return [score if gate is None and not uses_poses(metric) else task_score for gate, score, task_score in rows]

    def verdicts(self) -> dict[str, list[str]]:
        """The ids of the samples that got each."""
        found = ((word, [one.sample_id for one in self.records if one.verdict == word]) for word in self.suite.verdicts)
        return {word: samples for word, samples in found if samples}

    def raw_scores(self, metric: str) -> list[float | None]:
        rows = zip(self._results(metric), self.scores(metric), strict=True)
        return [result.raw if result and score is not None else None for result, score in rows]

    def _never_had_input(self, metric: str) -> bool:
        """Then the zeros of failed gates would be all that is known, and would pass for the metric's value."""
        return all(
            not one or (one.reason and one.reason.code not in NOTHING_TO_MEASURE) for one in self._results(metric)
        )

    def columns(self, metrics: Sequence[str]) -> Floats:
        """(samples, metrics) task scores, with NaN where one is unknown."""
        return np.array([self.task_scores(metric) for metric in metrics], np.float64).T

    def per_sample(self, metrics: Sequence[str]) -> dict[str, float]:
        """Each sample's mean of these task scores, where all of it is known."""
        scores = zip(self.records, self.columns(metrics).mean(axis=1).tolist(), strict=True)
        return {record.sample_id: score for record, score in scores if not math.isnan(score)}

    @cached_property
    def clusters(self) -> dict[str, str]:
        """By sample id."""
        return {record.sample_id: record.cluster_name for record in self.records}

    def gate_rate(self) -> float | None:
        return mean(self.gates) if self.suite.gate else None

    def bounds(self, metric: str, total: int) -> tuple[float, float]:
        known = [score for score in self.task_scores(metric) if score is not None]
        return math.fsum(known) / total, (math.fsum(known) + (total - len(known))) / total

    def score(self, total: int, metrics: Sequence[str] = ()) -> tuple[float | None, tuple[float, float]]:
        """The mean of the metrics' task means, and its bounds. Without `metrics`, it is the suite's score."""
        metrics = metrics or self.headline
        means = [mean(self.task_scores(metric)) if metric in self.metrics else None for metric in metrics]
        lower, upper = zip(*(self.bounds(metric, total) for metric in metrics), strict=True)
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
            raw_mean=mean(self.raw_scores(metric)),
        )


def split_tables(
    suite: Suite, models: Mapping[str, Sequence[Record[Raw]]]
) -> tuple[dict[str, ScoreTable], dict[str, ScoreTable]]:
    """The official and the provisional tables. A model with samples of both kinds is in both."""
    official, provisional = {}, {}
    for name, records in models.items():
        table = ScoreTable(suite, records)
        scores = table.scores(suite.provisional.ranked_by) if suite.provisional else []
        without_poses = any(
            gate is None and score is not None for gate, score in zip(table.gates, scores, strict=False)
        )
        if suite.provisional and (without_poses or has_estimates(records)):
            provisional[name] = ScoreTable(suite, records, provisional=True)
        if name not in provisional or table.gate_rate() is not None:
            official[name] = table
    # A model with nothing measured must not head an official ranking in which there is nobody else.
    if provisional and all(table.gate_rate() is None for table in official.values()):
        return {}, provisional | {name: ScoreTable(suite, models[name], provisional=True) for name in official}
    return official, provisional


def has_estimates(records: Iterable[Record[Raw]]) -> bool:
    """Whether any score rests on poses or intrinsics that were estimated from the video."""
    official = {name for name, metric in all_metrics().items() if not metric.experimental}
    return any(
        record.estimated_poses
        or any(name in official and one.status == "experimental" for name, one in record.metrics.items())
        for record in records
    )


def _is_gated(metric: str) -> bool:
    return metric not in all_metrics() or all_metrics()[metric].gated
