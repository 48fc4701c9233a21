"""Seeded resampling over clusters: samples, with the seeds of one scene taken together."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from worldatlas_eval.core.arrays import Floats

RESAMPLES = 2000
CONFIDENCE = 0.95
SIGN_FLIPS, MOST_FLIPPED = 2**15, 50
# Five wins out of five happen by chance, one way or the other, more than 5% of the time.
FEWEST_TO_TELL = 6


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


def t_interval(sums: Floats, counts: Floats) -> tuple[float, float]:
    """For the mean, from each cluster's sum and size. With few clusters it keeps its level, as a bootstrap does not."""
    from scipy.special import stdtrit

    clusters, middle = len(sums), sums.sum() / counts.sum()
    error = np.sqrt(((sums - middle * counts) ** 2).sum() * clusters / (clusters - 1)) / counts.sum()
    reach = float(stdtrit(clusters - 1, (1 + CONFIDENCE) / 2) * error)
    return float(middle - reach), float(middle + reach)


@lru_cache(maxsize=64)
def _signs(seed: int, count: int) -> Floats:
    if 2**count <= SIGN_FLIPS:
        flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
    else:
        flips = np.random.default_rng([seed, count]).integers(2, size=(SIGN_FLIPS, count), dtype=np.int8)
    signs: Floats = (1 - 2 * flips).astype(np.int8)
    return signs


def sign_flip_p_value(differences: Floats, seed: int) -> float:
    """How often a sum this far from 0 would arise if each cluster's winner were a coin toss."""
    differences = differences[np.abs(differences) > 1e-12]
    if len(differences) > MOST_FLIPPED:  # that many tosses add up to a normal distribution
        return math.erfc(abs(differences.sum()) / math.sqrt(2 * differences @ differences))
    signs = _signs(seed, len(differences))
    as_far = int(np.sum(np.abs(signs @ differences) >= abs(differences.sum()) - 1e-12))
    return as_far / len(signs) if len(signs) == 2 ** len(differences) else (as_far + 1) / (len(signs) + 1)


def is_significant(p_value: float) -> bool:
    return p_value < 1 - CONFIDENCE


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false finding among them all is what one test's would be."""
    order, corrected = np.argsort(p_values), np.zeros(len(p_values))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1)).clip(max=1)
    return [float(one) for one in corrected]


def clusters_needed(tests: int) -> int:
    """The fewest for which winning every one is unlikely enough."""
    return math.floor(math.log2(2 * tests / (1 - CONFIDENCE))) + 1
