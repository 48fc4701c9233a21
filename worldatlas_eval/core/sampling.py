"""Choosing how much to look at: evenly spaced picks, and working sizes."""

import numpy as np

from worldatlas_eval.core.arrays import Ints


def spread(count: int, most: int) -> Ints:
    """Up to `most` of range(count), ends included, rounding half to even."""
    return np.rint(np.linspace(0, count - 1, min(count, most))).astype(np.int64)


def longer_side_to(size: tuple[int, int], side: int) -> tuple[int, int]:
    """A working size of the same shape, with room for a filter's window even if the picture is a sliver."""
    width, height = (max(round(length * side / max(size)), 24) for length in size)
    return width, height


def shorter_side_to(width: int, height: int, side: int) -> tuple[int, int]:
    """The size with this shorter side. The longer one rounds down."""
    shorter = min(width, height)
    return side * width // shorter, side * height // shorter
