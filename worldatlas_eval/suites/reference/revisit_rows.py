"""The rows of the pairing in which the reference is back at an earlier view."""

import numpy as np

from worldatlas_eval.core.arrays import Ints
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.inputs.pairing import PAIRING
from worldatlas_eval.inputs.reference import REFERENCE
from worldatlas_eval.inputs.reference_motion import REFERENCE_MOTION, no_revisit
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis

# Revisits are found among spaced frames. Two that are this close have only revisits between them.
JOINED_KEPT_FRAMES = 4


def _revisit_rows(rollout: RolloutAnalysis) -> Ints:
    motion, theirs, reference = rollout[REFERENCE_MOTION], rollout[PAIRING].reference_frames, rollout[REFERENCE][VIDEO]
    later, spacing = np.array(motion.frames_back), reference.frame_count / len(motion.frames)
    if len(later):
        after = np.searchsorted(later, theirs).clip(max=len(later) - 1)
        before = (np.searchsorted(later, theirs, "right") - 1).clip(min=0)
        joined = (before < after) & (later[after] - later[before] <= JOINED_KEPT_FRAMES * spacing + 1)
        close = np.minimum(np.abs(later[after] - theirs), np.abs(later[before] - theirs)) <= spacing / 2
        if len(rows := np.flatnonzero(joined | close)):
            return rows
    raise no_revisit(reference.path)


REVISIT_ROWS = register(Input(name="revisit_rows", make=_revisit_rows, needs=(PAIRING, REFERENCE_MOTION)))
