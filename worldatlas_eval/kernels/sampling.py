"""Evenly spaced picks."""

import numpy as np

from worldatlas_eval.arrays import Ints


def spread(count: int, most: int) -> Ints:
    """Up to `most` of range(count), ends included, rounding half to even."""
    return np.rint(np.linspace(0, count - 1, min(count, most))).astype(np.int64)
