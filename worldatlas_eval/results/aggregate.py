"""From samples to a model's score."""

import copy
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property

import numpy as np
from msgspec import Raw
from typing_extensions import Self

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import NOTHING_TO_MEASURE
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.records import MetricResult, MetricSummary, Record
from worldatlas_eval.core.registry import all_metrics, uses_poses
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.results.brief import gate_passed
from worldatlas_eval.results.columns import columns_in, headings_of
from worldatlas_eval.results.divisions import Division


class ScoreTable:
    """One model's scores, with a column for each metric and None where a score does not count.

    An official table counts no estimated track, and counts experimental rows only in the columns of
    experimental metrics. A provisional table counts every row.
    """

    def __init__(
        self,
        suite: Suite,
        records: Sequence[Record[Raw]],
        provisional: bool = False,
        metrics: Iterable[str] = (),
        untested: Mapping[str, frozenset[str]] | None = None,
    ) -> None:
        """`metrics` are listed even if no record has them. `untested` has, by metric, the ids that leave its N."""
        self.suite, self.records, self.provisional, self._untested = suite, records, provisional, untested or {}
        self.headline = suite.provisional.headline if provisional and suite.provisional else suite.headline
        self.metrics = list(dict.fromkeys([*metrics, *(name for record in records for name in record.metrics)]))
        self.gates = [self._gate(record) for record in records]
        self._results = cache(lambda metric: [record.metrics.get(metric) for record in records])
        self.scores = cache(lambda metric: self._where_tested(metric, self._scores(metric)))
        self.task_scores = cache(lambda metric: self._where_tested(metric, self._task_scores(metric)))

    @classmethod
    def of(
        cls, suite: Suite, division: Division, model: str, provisional: bool = False, metrics: Iterable[str] = ()
    ) -> Self:
        """Of the model's records that count."""
        return cls(suite, division.records_of(model) or [], provisional, metrics, division.untested_of(model))

    def _gate(self, record: Record[Raw]) -> bool | None:
        if not (gate := self.suite.gate):
            return True
        result = record.metrics.get(gate.metric)
        official = not record.estimated_poses and not (result and result.status == "experimental")
        return gate_passed(self.suite, record) if official or self.provisional else None

    def subset(self, samples: Collection[str]) -> Self:
        rows = [row for row, record in enumerate(self.records) if record.sample_id in samples]
        part = copy.copy(self)
        part.records, part.gates = [self.records[row] for row in rows], [self.gates[row] for row in rows]
        part._untested = {metric: ids.intersection(samples) for metric, ids in self._untested.items()}
        part.scores = cache(lambda metric: list(map(self.scores(metric).__getitem__, rows)))
        part.task_scores = cache(lambda metric: list(map(self.task_scores(metric).__getitem__, rows)))
        return part

    def is_experimental(self, metric: str) -> bool:
        if known := all_metrics().get(metric):
            return known.experimental
        return not any(result and result.status == "official" for result in self._results(metric))

    def has_scores(self, metric: str) -> bool:
        return any(score is not None for score in self.scores(metric))

    def _where_tested(self, metric: str, scores: list[float | None]) -> list[float | None]:
        if not (untested := self._untested.get(metric)):
            return scores
        return [None if one.sample_id in untested else score for one, score in zip(self.records, scores, strict=True)]

    def _scores(self, metric: str) -> list[float | None]:
        results: list[MetricResult[Raw] | None] = self._results(metric)
        if self.provisional or (not _is_gated(metric) and self.is_experimental(metric)):
            return [result.normalized if result else None for result in results]
        if self.is_experimental(metric):
            rows = zip(self.records, results, strict=True)
            return [result.normalized if result and not record.estimated_poses else None for record, result in rows]
        return [result.normalized if result and result.status == "official" else None for result in results]

    def _task_scores(self, metric: str) -> list[float | None]:
        """0 where the gate failed, the score where it passed, and unknown otherwise.

        Bare video has no gate to pass, so in a provisional table a metric that needs no poses counts as it is.
        """
        if not _is_gated(metric) or self._never_had_input(metric):
            return self.scores(metric)
        waived = self.provisional and not uses_poses(metric)
        rows = zip(self.gates, self.scores(metric), strict=True)
        return [(score if waived else None) if gate is None else score if gate else 0.0 for gate, score in rows]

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

    def matrix(self, metrics: Sequence[str]) -> Floats:
        """(samples, metrics) task scores, with NaN where one is unknown."""
        return np.array([self.task_scores(metric) for metric in metrics], np.float64).T

    def per_sample(self, metrics: Sequence[str]) -> dict[str, float]:
        """Each sample's mean of these task scores, where all of it is known."""
        scores = zip(self.records, self.matrix(metrics).mean(axis=1).tolist(), strict=True)
        return {record.sample_id: score for record, score in scores if not math.isnan(score)}

    def raw_per_sample(self, metric: str) -> dict[str, float]:
        rows = zip(self.records, self.raw_scores(metric), strict=True)
        return {record.sample_id: raw for record, raw in rows if raw is not None}

    def column_means(self, metric: str, samples: Collection[str] | None = None) -> dict[str, float | None]:
        """Of the numbers that the metric shows beside its score, over the samples that have them."""
        if not (keys := headings_of(metric)):
            return {}
        untested = self._untested.get(metric, ())
        found = [
            columns_in(metric, result.details)
            for record, result in zip(self.records, self._results(metric), strict=True)
            if result and record.sample_id not in untested and (samples is None or record.sample_id in samples)
        ]
        return {key: mean(one[key] for one in found) for key in keys}

    @cached_property
    def clusters(self) -> dict[str, str]:
        """By sample id."""
        return {record.sample_id: record.cluster_name for record in self.records}

    def gate_rate(self) -> float | None:
        return mean(self.gates) if self.suite.gate else None

    def tested(self, total: int, metrics: Iterable[str]) -> int:
        """N for these metrics, of `total` samples. If none tests them, all stay, and nothing is measured."""
        return total - len(frozenset[str]().union(*(self._untested.get(metric, ()) for metric in metrics))) or total

    def bounds(self, metric: str, total: int) -> tuple[float, float]:
        known, tested = [score for score in self.task_scores(metric) if score is not None], self.tested(total, [metric])
        return math.fsum(known) / tested, (math.fsum(known) + (tested - len(known))) / tested

    def score(self, total: int, metrics: Sequence[str] = ()) -> tuple[float | None, tuple[float, float]]:
        """The mean of the metrics' task means, and its bounds. Without `metrics`, it is the suite's score."""
        metrics = metrics or self.headline
        means = [mean(self.task_scores(metric)) for metric in metrics]
        lower, upper = zip(*(self.bounds(metric, total) for metric in metrics), strict=True)
        return None if None in means else mean(means), (mean(lower) or 0.0, mean(upper) or 0.0)

    def ungated_score(self) -> float | None:
        """The suite's score from the metrics' plain means."""
        means = [mean(self.scores(metric)) for metric in self.headline]
        return None if None in means else mean(means)

    def summaries(self, total: int) -> dict[str, MetricSummary]:
        return {metric: self.summary(metric, total) for metric in self.metrics}

    def summary(self, metric: str, total: int) -> MetricSummary:
        scores, task_scores, tested = self.scores(metric), self.task_scores(metric), self.tested(total, [metric])
        measured, task_mean = len(task_scores) - task_scores.count(None), mean(task_scores)
        reasons: Counter[str] = Counter(one.reason.code for one in self._results(metric) if one and one.reason)
        if absent := total - len(self.records):
            reasons["missing_video"] += absent
        return MetricSummary(
            task_mean=task_mean,
            measured=measured,
            total=tested,
            coverage=measured / tested,
            bounds=self.bounds(metric, total),
            suite_score=task_mean if measured == tested else None,
            gate_passing_mean=mean(score for gate, score in zip(self.gates, scores, strict=True) if gate),
            mean=mean(scores),
            scored=len(scores) - scores.count(None),
            experimental=self.provisional or self.is_experimental(metric),
            reasons=dict(sorted(reasons.items())),
            raw_mean=mean(self.raw_scores(metric)),
            columns=self.column_means(metric) or None,
        )

    def is_provisional_too(self) -> bool:
        """For an official table: whether some of its scores have no measured poses behind them."""
        if not self.suite.provisional:
            return False
        bare = [row for row, gate in enumerate(self.gates) if gate is None]
        poseless = (self.records[row].metrics.items() for row in bare)
        scored = {name for results in poseless for name, result in results if result.raw is not None}
        return not all(map(uses_poses, scored)) or has_estimates(self.records)


def split_tables(
    suite: Suite, division: Division, models: Iterable[str]
) -> tuple[dict[str, ScoreTable], dict[str, ScoreTable]]:
    """The official and the provisional tables. A model with samples of both kinds is in both."""
    official, provisional = {}, {}
    for name in models:
        table = ScoreTable.of(suite, division, name)
        if table.is_provisional_too():
            provisional[name] = ScoreTable.of(suite, division, name, provisional=True)
        if name not in provisional or table.gate_rate() is not None:
            official[name] = table
    # A model with nothing measured must not head an official ranking in which there is nobody else.
    if provisional and all(table.gate_rate() is None for table in official.values()):
        return {}, provisional | {name: ScoreTable.of(suite, division, name, provisional=True) for name in official}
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
