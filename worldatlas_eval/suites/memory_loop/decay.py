"""Fitting an exponential fall to scores against time."""

import math
from dataclasses import dataclass

import numpy as np

from worldatlas_eval.core.arrays import Floats

FLOORS_TRIED = 41
MAX_TAU_IN_SPANS = 10


@dataclass(frozen=True)
class Decay:
    """score = amplitude * exp(-(gap - from_gap) / tau_seconds) + floor"""

    amplitude: float
    from_gap: float
    tau_seconds: float
    floor: float
    r_squared: float

    @property
    def half_life_seconds(self) -> float:
        return self.tau_seconds * math.log(2)


def fit_decay(gaps: Floats, scores: Floats) -> Decay | None:
    """The best falling fit, or None. Needs more than one gap and more than one score."""
    highest = float(scores.min()) - 1e-6
    if highest < 0:
        # A score of 0 has no logarithm.
        scores, highest = np.maximum(scores, 1e-6), 0.0
    coarse = _best(gaps, scores, np.linspace(0, highest, FLOORS_TRIED))
    if coarse is None:
        return None
    step = highest / (FLOORS_TRIED - 1)
    fine = _best(
        gaps, scores, np.linspace(max(coarse.floor - step, 0), min(coarse.floor + step, highest), FLOORS_TRIED)
    )
    return fine if fine and fine.r_squared > coarse.r_squared else coarse


def _best(gaps: Floats, scores: Floats, floors: Floats) -> Decay | None:
    elapsed = gaps - gaps.min()
    slopes, levels = np.polyfit(elapsed, np.log(scores[:, None] - floors), 1)
    falling = np.flatnonzero(-slopes * MAX_TAU_IN_SPANS * elapsed.max() >= 1)
    if not len(falling):
        return None
    fitted = np.exp(levels + slopes * elapsed[:, None]) + floors
    r_squared = 1 - np.mean((fitted - scores[:, None]) ** 2, axis=0) / scores.var()
    best = falling[r_squared[falling].argmax()]
    return Decay(
        math.exp(levels[best]), float(gaps.min()), float(-1 / slopes[best]), float(floors[best]), float(r_squared[best])
    )
