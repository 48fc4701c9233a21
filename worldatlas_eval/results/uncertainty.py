"""Seeded resampling over samples."""

from functools import lru_cache

import numpy as np

from worldatlas_eval.core.arrays import Floats

RESAMPLES = 2000
CONFIDENCE = 0.95


@lru_cache(maxsize=4)
def _draws(seed: int, count: int) -> Floats:
    """How often each sample is drawn in each resample. It depends on no other model."""
    picks = np.random.default_rng([seed, count]).integers(count, size=(RESAMPLES, count))
    picks += count * np.arange(RESAMPLES)[:, None]
    return np.bincount(picks.ravel(), minlength=RESAMPLES * count).reshape(RESAMPLES, count).astype(np.float64)


def interval(columns: Floats, seed: int) -> tuple[float, float] | None:
    """The percentile bootstrap interval for the mean of the columns' means. Rows are samples; NaN is unknown."""
    known = ~np.isnan(columns)
    if not len(columns) or known.sum(axis=0).min() < 2:
        return None
    draws = _draws(seed, len(columns))
    counts = draws @ known.astype(np.float64)
    usable = (counts > 0).all(axis=1)
    means = ((draws @ np.where(known, columns, 0))[usable] / counts[usable]).mean(axis=1)
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def sign_flip_p_value(differences: Floats, seed: int) -> float:
    """How often a mean this far from 0 would arise if each sample's winner were a coin toss."""
    count = len(differences)
    if exact := 2**count <= RESAMPLES:
        flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
    else:
        flips = np.random.default_rng([seed, count]).integers(2, size=(RESAMPLES, count))
    as_far = int(np.sum(np.abs((1.0 - 2 * flips) @ differences) >= abs(differences.sum()) - 1e-12))
    return as_far / len(flips) if exact else (as_far + 1) / (RESAMPLES + 1)
