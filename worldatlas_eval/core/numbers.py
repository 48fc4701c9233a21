"""Scores that may be unknown: their mean, and how they are written."""

import math
from collections.abc import Iterable

BLANK = "-"


def mean(values: Iterable[float | None]) -> float | None:
    """Of the values that are known."""
    known = [value for value in values if value is not None]
    return math.fsum(known) / len(known) if known else None


def number(value: float | None) -> str:
    return BLANK if value is None else f"{value:.3f}"


def percent(value: float | None) -> str:
    if value is None:
        return BLANK
    # 479 of 480 is not 100%.
    return f"{value:.1%}" if 0 < value < 0.01 or 0.99 < value < 1 else f"{value:.0%}"


def span(ends: tuple[float, float] | None) -> str:
    return f"{ends[0]:.3f}-{ends[1]:.3f}" if ends else BLANK
