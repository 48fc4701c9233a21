"""The motion and the revisits of a reference: the video that a model should have shown."""

from pathlib import Path

import msgspec
import numpy as np

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.commands import SHIFT, Command, between, velocities_of
from worldatlas_eval.inputs.pairing import PAIRING
from worldatlas_eval.inputs.recall import EVIDENCE
from worldatlas_eval.inputs.reference import REFERENCE
from worldatlas_eval.rollout.analysis import RolloutAnalysis

# Each commanded revisit counts the same, so one with under this share of the largest weight is not asked for.
LEAST_WEIGHT_ASKED = 0.1
# A rollout that starts up to this share of its reference late still has that one's first view.
LATE_START = 0.1


class ReferenceMotion(msgspec.Struct):
    """How the reference's camera moved. It is the same for every model, and so is kept in the cache."""

    frames: list[int]
    velocities: list[list[float]]  # from each of `frames` to the next, with shifts in scene depths
    revisits: list[tuple[int, int]]  # the frames of those that test memory
    frames_back: list[int]  # those of `frames` in which the camera is back at an earlier view


def _motion(rollout: RolloutAnalysis) -> ReferenceMotion:
    evidence = rollout[REFERENCE][EVIDENCE]
    path, frames = evidence.path, evidence.path.frames
    velocities = velocities_of(path.poses)
    velocities[:, SHIFT] *= np.median(path.nearness)
    real = [one for one in evidence.revisits if not one.is_debt] if evidence.area_tested else []
    is_back = np.zeros(len(frames), bool)
    for one in real:
        rows = slice(one.rows[0], one.rows[1] + 1)
        is_back[rows] |= evidence.sightlines(one.first).is_back[rows]
    # A reference that only glances aside, or that cannot be judged itself, asks nothing of the models.
    is_a_test = not (evidence.is_thin or evidence.unknown)
    heaviest = max((one.weight for one in real), default=0)
    asked = [one for one in real if is_a_test and one.weight >= LEAST_WEIGHT_ASKED * heaviest]
    revisits = [(int(frames[one.first]), int(frames[one.closest])) for one in asked]
    return ReferenceMotion(frames.tolist(), velocities.tolist(), revisits, frames[is_back].tolist())


def _as_command(rollout: RolloutAnalysis) -> Command:
    """The reference's motion and revisits, on the rollout's frames."""
    timeline, motion = rollout[PAIRING].timeline, rollout[REFERENCE_MOTION]
    places = np.interp(timeline, motion.frames, np.arange(len(motion.frames)))
    # What was first seen in the context is not in the rollout, and so cannot be asked for.
    inside = [(first, later) for first, later in motion.revisits if first >= timeline[0] - LATE_START * timeline[-1]]
    revisits = np.interp(np.reshape(inside, (-1, 2)), timeline, np.arange(len(timeline)))
    velocities = between(np.reshape(motion.velocities, (-1, 6)), places)
    return Command("reference", velocities, revisits=np.rint(revisits).astype(np.int64))


def no_revisit(what: str | Path) -> NotApplicable:
    return NotApplicable(
        "no_revisit", f"{what} never brings back scenery that left the view, so there is nothing to remember."
    )


REFERENCE_MOTION = register(
    Input(
        name="reference_motion",
        make=_motion,
        needs=(REFERENCE,),
        may_use=(EVIDENCE,),  # the reference's
        checked=False,
        stored_as=ReferenceMotion,
        stored_with="reference",
    )
)
REFERENCE_COMMAND = register(Input(name="reference_command", make=_as_command, needs=(PAIRING, REFERENCE_MOTION)))
