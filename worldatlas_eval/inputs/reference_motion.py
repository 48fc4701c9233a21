"""The motion and the revisits of a reference: the video that a model should have shown."""

from pathlib import Path

import msgspec
import numpy as np

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.commands import SHIFT, Command, between, velocities_of
from worldatlas_eval.inputs.camera_path import CAMERA_PATH
from worldatlas_eval.inputs.pairing import PAIRING
from worldatlas_eval.inputs.reference import REFERENCE
from worldatlas_eval.inputs.revisits import VISITS, find_revisits
from worldatlas_eval.rollout.analysis import RolloutAnalysis


class ReferenceMotion(msgspec.Struct):
    """How the reference's camera moved. It is the same for every model, and so is kept in the cache."""

    frames: list[int]
    velocities: list[list[float]]  # from each of `frames` to the next, with shifts in scene depths
    revisits: list[tuple[int, int]]  # frames


def _motion(rollout: RolloutAnalysis) -> ReferenceMotion:
    reference = rollout[REFERENCE]
    reference.announce(VISITS)
    reference.announce(CAMERA_PATH)
    path = reference[CAMERA_PATH].path
    velocities = velocities_of(path.poses)
    velocities[:, SHIFT] *= np.median(path.nearness)
    revisits = [
        (int(path.frames[one.partner]), int(path.frames[one.place])) for one in find_revisits(reference).revisits
    ]
    return ReferenceMotion(path.frames.tolist(), velocities.tolist(), revisits)


def _as_command(rollout: RolloutAnalysis) -> Command:
    """The reference's motion and revisits, on the rollout's frames."""
    timeline, motion = rollout[PAIRING].timeline, rollout[REFERENCE_MOTION]
    places = np.interp(timeline, motion.frames, np.arange(len(motion.frames)))
    revisits = np.interp(np.reshape(motion.revisits, (-1, 2)), timeline, np.arange(len(timeline)))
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
        may_use=(CAMERA_PATH, VISITS),  # the reference's
        checked=False,
        stored_as=ReferenceMotion,
        stored_with="reference",
    )
)
REFERENCE_COMMAND = register(Input(name="reference_command", make=_as_command, needs=(PAIRING, REFERENCE_MOTION)))
