"""`wa-eval compare`: one model against its baselines, sample by sample."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, structs

from worldatlas_eval.core.errors import UsageError, unknown_name
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.outdir import DEFAULT_OUT, OutDir
from worldatlas_eval.core.records import FORMAT
from worldatlas_eval.core.registry import full_name, lower_is_better, shows_raw, title_of
from worldatlas_eval.results import store, uncertainty
from worldatlas_eval.results.aggregate import ScoreTable, split_tables
from worldatlas_eval.results.ranking import divisions_of

SUITE_SCORE = "memory_score"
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


class ModelComparison(Struct, frozen=True, kw_only=True):
    format: int
    suite: str
    model: str
    baselines: list[str]
    provisional: Annotated[bool, Meta(description="Whether scores from estimated poses are counted.")]
    tests: int
    clusters_needed: Annotated[int, Meta(description="The fewest with which any of that many tests can succeed.")]
    metrics: list[MetricComparison]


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
    names = [ours, *([baselines] if isinstance(baselines, str) else baselines)]
    tables = _tables(store.read_models(OutDir(out).path), names := [Path(name).name for name in names])
    table = tables[names[0]]
    compared = [_compare_metric(metric, tables, seed) for metric in _chosen(metrics, list(tables.values()))]
    tested = [one.p_value for metric in compared for one in metric.differences if one.p_value is not None]
    corrected, needed = iter(uncertainty.holm(tested)), uncertainty.clusters_needed(max(len(tested), 1))
    for metric in compared:
        for place, one in enumerate(metric.differences):
            if one.p_value is not None:
                metric.differences[place] = _judged(one, next(corrected), needed, metric.higher_is_better)
    return ModelComparison(
        format=FORMAT,
        suite=table.suite.name,
        model=names[0],
        baselines=names[1:],
        provisional=table.provisional,
        tests=len(tested),
        clusters_needed=needed,
        metrics=compared,
    )


def _tables(models: Sequence[store.StoredModel], names: Sequence[str]) -> dict[str, ScoreTable]:
    known = [model.name for model in models]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(unknown_name("model", unknown[0], known))
    if len(set(names)) < max(len(names), 2):
        raise UsageError("Name your model and then one baseline or more, each once.")
    for division in divisions_of(models):
        if len(records := {name: one for name in names if (one := division.records_of(name)) is not None}) == len(
            names
        ):
            official, _ = split_tables(suite := models[0].suite, records)
            return {name: ScoreTable(suite, one, len(official) < len(names)) for name, one in records.items()}
    raise UsageError(f"{', '.join(names)} have no samples of one duration, and so cannot be compared.")


def _chosen(metrics: str | Iterable[str] | None, tables: Sequence[ScoreTable]) -> list[str]:
    stored = [SUITE_SCORE, *dict.fromkeys(name for table in tables for name in table.metrics)]
    if metrics is not None:
        asked = metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics
        chosen = list(dict.fromkeys(full_name(name, stored) for name in asked))
    else:
        # Each further test makes every other harder to pass, so only what the ranking shows is tested unasked.
        shown = (SUITE_SCORE, *tables[0].suite.headline, *tables[0].suite.beside)
        measured = [name for name in stored if all(_values(table, name) for table in tables)]
        chosen = [name for name in measured if name in shown] or measured
    if not chosen:
        raise UsageError("No metric was measured for all of these models. `wa-eval check` says what each lacks.")
    return chosen


def _values(table: ScoreTable, metric: str) -> dict[str, float]:
    """By sample: what the ranking counts, or the raw score where that is what people quote."""
    if metric == SUITE_SCORE:
        return table.per_sample(table.headline)
    values = table.raw_scores(metric) if shows_raw(metric) else table.counted_scores(metric)
    return {record.sample_id: value for record, value in zip(table.records, values, strict=True) if value is not None}


def _compare_metric(metric: str, tables: Mapping[str, ScoreTable], seed: int) -> MetricComparison:
    values = {name: _values(table, metric) for name, table in tables.items()}
    ours, *baselines = values
    sign = -1 if lower_is_better(metric) else 1
    clusters = {sample: cluster for table in tables.values() for sample, cluster in table.clusters.items()}
    scenes = set.intersection(*({clusters[sample] for sample in found} for found in values.values()))
    common = {
        name: [value for sample, value in found.items() if clusters[sample] in scenes] for name, found in values.items()
    }
    means = {name: mean(found) for name, found in common.items()}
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
        differences=[paired_difference(values[ours], values[name], clusters, name, sign, seed) for name in baselines],
    )


def _paired(
    ours: Mapping[str, float], theirs: Mapping[str, float], clusters: Mapping[str, str]
) -> dict[str, tuple[float, float]]:
    """By sample. A scene that the two ran with different seeds is paired by its means, under its own name."""
    pairs = {sample: (ours[sample], theirs[sample]) for sample in sorted(ours.keys() & theirs.keys())}
    done = {clusters[sample] for sample in pairs}
    left: list[dict[str, list[float]]] = [defaultdict(list), defaultdict(list)]
    for side, values in zip(left, (ours, theirs), strict=True):
        for sample in (sample for sample in values if clusters[sample] not in done):
            side[clusters[sample]].append(values[sample])
    return pairs | {
        scene: (fmean(left[0][scene]), fmean(left[1][scene])) for scene in sorted(left[0].keys() & left[1].keys())
    }


def paired_difference(
    ours: Mapping[str, float],
    theirs: Mapping[str, float],
    clusters: Mapping[str, str],
    baseline: str,
    sign: int,
    seed: int,
) -> Difference:
    shared = list(pairs := _paired(ours, theirs, clusters))
    differences = np.array([one - other for one, other in pairs.values()])
    sums, counts = (
        one[:, 0] for one in uncertainty.by_cluster(differences[:, None], [clusters.get(one, one) for one in shared])
    )
    gains = [
        SampleDifference(shared[row], float(differences[row])) for row in np.argsort(-sign * differences, kind="stable")
    ]
    return Difference(
        baseline=baseline,
        samples=len(shared),
        clusters=len(sums),
        model_mean=mean(one for one, _ in pairs.values()),
        baseline_mean=mean(other for _, other in pairs.values()),
        difference=mean(differences.tolist()),
        interval=uncertainty.t_interval(sums, counts) if len(sums) >= uncertainty.FEWEST_TO_TELL else None,
        p_value=uncertainty.sign_flip_p_value(sums, seed) if len(sums) > 1 else None,
        largest_gains=[one for one in gains[:EXTREMES] if sign * one.difference > 0],
        largest_losses=[one for one in gains[::-1][:EXTREMES] if sign * one.difference < 0],
    )


def _judged(one: Difference, corrected: float, needed: int, higher_is_better: bool) -> Difference:
    if corrected < 1 - uncertainty.CONFIDENCE:
        verdict = "better" if ((one.difference or 0) > 0) == higher_is_better else "worse"
    else:
        verdict = "too few" if one.clusters < needed else "not clear"
    return structs.replace(one, corrected_p_value=corrected, verdict=verdict)
