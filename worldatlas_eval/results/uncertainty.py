"""Seeded resampling over clusters: samples, with the seeds of one scene taken together."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from worldatlas_eval.core.arrays import Floats

RESAMPLES = 2000
CONFIDENCE = 0.95


@lru_cache(maxsize=4)
def _draws(seed: int, count: int) -> Floats:
    """How often each cluster is drawn in each resample. It depends on no other model."""
    picks = np.random.default_rng([seed, count]).integers(count, size=(RESAMPLES, count))
    picks += count * np.arange(RESAMPLES)[:, None]
    return np.bincount(picks.ravel(), minlength=RESAMPLES * count).reshape(RESAMPLES, count).astype(np.float64)


def by_cluster(columns: Floats, clusters: Sequence[str]) -> tuple[Floats, Floats]:
    """The sum and the count of each cluster's known values, for each column."""
    names, rows = np.unique(np.array(clusters, str), return_inverse=True)
    known = ~np.isnan(columns)
    sums, counts = np.zeros((2, len(names), columns.shape[1]))
    np.add.at(sums, rows, np.where(known, columns, 0))
    np.add.at(counts, rows, known)
    return sums, counts


def interval(columns: Floats, clusters: Sequence[str], seed: int) -> tuple[float, float] | None:
    """The percentile bootstrap interval for the mean of the columns' means. Rows are samples; NaN is unknown."""
    sums, known = by_cluster(columns, clusters)
    if not len(sums) or np.count_nonzero(known, axis=0).min() < 2:
        return None
    draws = _draws(seed, len(sums))
    counts = draws @ known
    usable = (counts > 0).all(axis=1)
    means = ((draws @ sums)[usable] / counts[usable]).mean(axis=1)
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def sign_flip_p_value(differences: Floats, seed: int) -> float:
    """How often a mean this far from 0 would arise if each cluster's winner were a coin toss."""
    count = len(differences)
    if exact := 2**count <= RESAMPLES:
        flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
    else:
        flips = np.random.default_rng([seed, count]).integers(2, size=(RESAMPLES, count))
    as_far = int(np.sum(np.abs((1.0 - 2 * flips) @ differences) >= abs(differences.sum()) - 1e-12))
    return as_far / len(flips) if exact else (as_far + 1) / (RESAMPLES + 1)
