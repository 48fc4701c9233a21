"""`wa-eval compare`: one model against its baselines, sample by sample."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, structs

from worldatlas_eval.core.errors import UsageError, unknown_name
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.outdir import DEFAULT_OUT, OutDir
from worldatlas_eval.core.records import FORMAT, SUITE_SCORE
from worldatlas_eval.core.registry import full_name, lower_is_better, shows_raw, title_of
from worldatlas_eval.results import store, uncertainty
from worldatlas_eval.results.aggregate import ScoreTable, split_tables
from worldatlas_eval.results.leads import Lead, lead_of
from worldatlas_eval.results.ranking import divisions_of

EXTREMES = 3


class SampleDifference(Struct, frozen=True):
    sample_id: str
    difference: float


class Difference(Struct, frozen=True, kw_only=True):
    """Our model minus one baseline, on the samples where both have the metric."""

    baseline: str
    samples: int
    clusters: Annotated[int, Meta(description="The samples, with the seeds of one scene as one.")]
    model_mean: float | None
    baseline_mean: float | None
    difference: float | None
    interval: Annotated[tuple[float, float] | None, Meta(description="95%. Null with too few clusters.")]
    p_value: float | None
    corrected_p_value: Annotated[float | None, Meta(description="By Holm's method, over every test in the file.")] = (
        None
    )
    verdict: Annotated[str, Meta(description="better, worse, not clear or too few.")] = "too few"
    largest_gains: list[SampleDifference]
    largest_losses: list[SampleDifference]


class MetricComparison(Struct, frozen=True, kw_only=True):
    metric: str
    title: str
    higher_is_better: bool
    means: Annotated[dict[str, float | None], Meta(description="By model, on the scenes where all have the metric.")]
    samples: int
    measured: Annotated[dict[str, int], Meta(description="By model, all its samples that have the metric.")]
    best: list[str]
    differences: list[Difference]
    columns: Annotated[
        dict[str, dict[str, float | None]], Meta(description="By key and model, the means of the details beside it.")
    ] = {}


class ModelComparison(Struct, frozen=True, kw_only=True):
    format: int
    suite: str
    model: str
    baselines: list[str]
    provisional: Annotated[bool, Meta(description="Whether scores from estimated poses are counted.")]
    tests: int
    clusters_needed: Annotated[int, Meta(description="The fewest with which any of that many tests can succeed.")]
    metrics: list[MetricComparison]
    duration: Annotated[str | None, Meta(description="The length of the samples that are compared here.")] = None
    other_durations: "list[ModelComparison]" = []
    uncompared_durations: Annotated[list[str], Meta(description="Those that only some of the models have.")] = []

    @property
    def every_duration(self) -> "list[ModelComparison]":
        return [self, *self.other_durations]


def compare(
    ours: str,
    baselines: str | Iterable[str],
    *,
    out: str | Path = DEFAULT_OUT,
    metrics: str | Iterable[str] | None = None,
    seed: int = 0,
) -> ModelComparison:
    """Reads the scores in OUT, and writes nothing."""
    if seed < 0:
        raise UsageError("--seed must not be negative.")
    names = [Path(name).name for name in (ours, *([baselines] if isinstance(baselines, str) else baselines))]
    models = store.read_models(OutDir(out).path)
    by_duration, uncompared = _tables(models, names)
    asked = None if metrics is None else metrics.replace(",", " ").split() if isinstance(metrics, str) else [*metrics]
    compared = {
        duration: [_compare_metric(metric, tables, seed) for metric in chosen]
        for duration, tables in by_duration.items()
        if (chosen := _chosen(asked, list(tables.values())))
    }
    if not compared:
        raise UsageError("No metric was measured for all of these models. `wa-eval check` says what each lacks.")
    tests, needed = _judge_together([metric for listed in compared.values() for metric in listed])
    first, *others = (
        ModelComparison(
            format=FORMAT,
            suite=models[0].suite.name,
            model=names[0],
            baselines=names[1:],
            provisional=by_duration[duration][names[0]].provisional,
            tests=tests,
            clusters_needed=needed,
            metrics=listed,
            duration=duration,
        )
        for duration, listed in compared.items()
    )
    uncompared += [duration for duration in by_duration if duration not in compared]
    return structs.replace(first, other_durations=others, uncompared_durations=uncompared)


def _judge_together(metrics: Sequence[MetricComparison]) -> tuple[int, int]:
    """Fills in each difference's result. Returns the number of tests, and the clusters that each then needs."""
    tested = [one.p_value for metric in metrics for one in metric.differences if one.p_value is not None]
    corrected, needed = iter(uncertainty.holm(tested)), uncertainty.clusters_needed(max(len(tested), 1))
    for metric in metrics:
        for place, one in enumerate(metric.differences):
            if one.p_value is not None:
                metric.differences[place] = _judged(one, next(corrected), needed, metric.higher_is_better)
    return len(tested), needed


def _tables(
    models: Sequence[store.StoredModel], names: Sequence[str]
) -> tuple[dict[str, dict[str, ScoreTable]], list[str]]:
    """The models' tables for each duration that all of them have, and the durations that only some have."""
    known, suite = [model.name for model in models], models[0].suite
    if unknown := [name for name in names if name not in known]:
        raise UsageError(unknown_name("model", unknown[0], known))
    if len(set(names)) < max(len(names), 2):
        raise UsageError("Name your model and then one baseline or more, each once.")
    tables, uncompared = {}, []
    for division in divisions_of(models, count_gone=True):
        if all(division.records_of(name) is not None for name in names):
            provisional = len(split_tables(suite, division, names)[0]) < len(names)
            tables[division.duration] = {name: ScoreTable.of(suite, division, name, provisional) for name in names}
        elif any(name in division.records for name in names):
            uncompared.append(division.duration)
    if not tables:
        raise UsageError(f"{', '.join(names)} have no samples of one duration, and so cannot be compared.")
    return tables, uncompared


def _chosen(asked: Sequence[str] | None, tables: Sequence[ScoreTable]) -> list[str]:
    stored = [SUITE_SCORE, *dict.fromkeys(name for table in tables for name in table.metrics)]
    if asked is not None:
        return list(dict.fromkeys(full_name(name, stored) for name in asked))
    # Each further test makes every other harder to pass, so only what the ranking shows is tested unasked.
    shown = (SUITE_SCORE, *tables[0].suite.headline, *tables[0].suite.beside)
    measured = [name for name in stored if all(_values(table, name) for table in tables)]
    return [name for name in measured if name in shown] or measured


def _values(table: ScoreTable, metric: str) -> dict[str, float]:
    """By sample: what the ranking counts, or the raw score where that is what people quote."""
    if metric == SUITE_SCORE:
        return table.per_sample(table.headline)
    return table.raw_per_sample(metric) if shows_raw(metric) else table.per_sample([metric])


def _compare_metric(metric: str, tables: Mapping[str, ScoreTable], seed: int) -> MetricComparison:
    values = {name: _values(table, metric) for name, table in tables.items()}
    ours, *baselines = values
    sign = -1 if lower_is_better(metric) else 1
    clusters = {sample: cluster for table in tables.values() for sample, cluster in table.clusters.items()}
    scenes = set.intersection(*({clusters[sample] for sample in found} for found in values.values()))
    common = {
        name: {sample: value for sample, value in found.items() if clusters[sample] in scenes}
        for name, found in values.items()
    }
    means = {name: mean(found.values()) for name, found in common.items()}
    columns = {name: table.column_means(metric, common[name]) for name, table in tables.items()}
    top = max((sign * value for value in means.values() if value is not None), default=0.0)
    return MetricComparison(
        metric=metric,
        title=f"{tables[ours].suite.title} score" if metric == SUITE_SCORE else title_of(metric),
        higher_is_better=sign > 0,
        means=means,
        samples=min(map(len, common.values())),
        measured={name: len(found) for name, found in values.items()},
        best=[
            name
            for name, value in means.items()
            if value is not None and math.isclose(sign * value, top, abs_tol=1e-12)
        ],
        differences=[
            _difference(lead_of(values[ours], values[name], clusters, seed), name, sign) for name in baselines
        ],
        columns={key: {name: found[key] for name, found in columns.items()} for key in columns[ours]},
    )


def _difference(lead: Lead, baseline: str, sign: int) -> Difference:
    gains = [SampleDifference(sample, one - other) for sample, (one, other) in lead.pairs.items()]
    gains.sort(key=lambda one: -sign * one.difference)
    return Difference(
        baseline=baseline,
        samples=len(lead.pairs),
        clusters=lead.clusters,
        model_mean=mean(one for one, _ in lead.pairs.values()),
        baseline_mean=mean(other for _, other in lead.pairs.values()),
        difference=lead.difference,
        interval=lead.interval if lead.clusters >= uncertainty.FEWEST_TO_TELL else None,
        p_value=lead.p_value,
        largest_gains=[one for one in gains[:EXTREMES] if sign * one.difference > 0],
        largest_losses=[one for one in gains[::-1][:EXTREMES] if sign * one.difference < 0],
    )


def _judged(one: Difference, corrected: float, needed: int, higher_is_better: bool) -> Difference:
    if uncertainty.is_significant(corrected):
        verdict = "better" if ((one.difference or 0) > 0) == higher_is_better else "worse"
    else:
        verdict = "too few" if one.clusters < needed else "not clear"
    return structs.replace(one, corrected_p_value=corrected, verdict=verdict)
