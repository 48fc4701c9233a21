"""Whether a motion is a whole number of laps of a loop."""

import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.geometry.commands import SHIFT, TURN, between, step_of_each_interval

# Twice the most that an adapter is known to run: 48 steps of a loop of 8.
MAX_RECOGNISED_LAPS = 12
# The least cosine between a motion and its likeliest number of laps. Two and a half laps fall short of it.
MIN_LIKENESS = 0.8
# How far from a whole number of laps a steady turn may end.
LAP_TOLERANCE = 0.15


def is_one_turn(lap: Floats) -> bool:
    """Whether all the steps are alike, so that only the angle tells one lap from two."""
    return bool(np.allclose(lap, lap[0]))


def whole_laps(velocities: Floats, lap: Floats, knows_angles: bool) -> int | None:
    """`lap` is each step's whole motion. The laps must be evenly spread over `velocities`, at any scale."""
    if len(velocities) < len(lap):
        return None
    most = 1 if is_one_turn(lap) else min(MAX_RECOGNISED_LAPS, len(velocities) // len(lap))
    likeness = {count: _likeness(velocities, np.tile(lap, (count, 1))) for count in range(1, most + 1)}
    best = max(likeness, key=likeness.__getitem__)
    if likeness[best] < MIN_LIKENESS:
        return None
    whole_turn = lap[:, TURN].sum(axis=0)
    if not (is_one_turn(lap) and knows_angles and whole_turn.any()):
        return best
    turns = float(velocities[:, TURN].sum(axis=0) @ whole_turn / (whole_turn @ whole_turn))
    laps = round(turns)
    return laps if abs(turns - laps) <= LAP_TOLERANCE and 1 <= laps <= MAX_RECOGNISED_LAPS else None


def _likeness(velocities: Floats, steps: Floats) -> float:
    """The cosine between the motion in each step's time and that step, for the worse of walking and turning."""
    kinds = [kind for kind in (SHIFT, TURN) if steps[:, kind].any()]
    # Tools share out a remainder of frames evenly, or give it to the earliest steps. Over many steps, they drift.
    even = np.linspace(0, len(velocities), len(steps) + 1)
    earliest = np.searchsorted(step_of_each_interval(len(steps), len(velocities) + 1), np.arange(len(steps) + 1))
    return max(
        min((_cosine(made[:, kind], steps[:, kind]) for kind in kinds), default=0.0)
        for made in (between(velocities, even), between(velocities, earliest))
    )


def _cosine(one: Floats, other: Floats) -> float:
    sizes = float(np.linalg.norm(one) * np.linalg.norm(other))
    return float(np.sum(one * other)) / sizes if sizes else 0.0
