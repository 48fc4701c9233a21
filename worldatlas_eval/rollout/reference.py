"""The motion and the revisits of a reference: the video that a model should have shown."""

from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.outdir import OutputError
from worldatlas_eval.geometry.commands import SHIFT, Command, between, velocities_of
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.camera_path import camera_path
from worldatlas_eval.rollout.revisits import expect_revisits, find_revisits, kept_frames


class ReferenceMotion(msgspec.Struct):
    """How the reference's camera moved. It is the same for every model, and so is kept in the cache."""

    frames: list[int]
    velocities: list[list[float]]  # from each of `frames` to the next, with shifts in scene depths
    revisits: list[tuple[int, int]]  # frames


def reference_motion(rollout: RolloutAnalysis) -> ReferenceMotion:
    if stored := rollout.reference_file and rollout.reference_file.read(ReferenceMotion):
        return stored
    reference = rollout.reference
    expect_revisits(reference)
    camera = camera_path(reference, frames := kept_frames(reference))
    velocities = velocities_of(camera.path.poses)
    velocities[:, SHIFT] *= np.median(camera.path.nearness)
    revisits = [(int(frames[one.partner]), int(frames[one.place])) for one in find_revisits(reference, camera).revisits]
    motion = ReferenceMotion(frames.tolist(), velocities.tolist(), revisits)
    if rollout.reference_file:
        with suppress(OutputError):  # a cluster's workers may not be able to write to OUT
            rollout.reference_file.write(motion)
    return motion


def reference_command(rollout: RolloutAnalysis) -> Command:
    """The reference's motion and revisits, on the rollout's frames."""
    timeline, motion = rollout.pairing.timeline, reference_motion(rollout)
    places = np.interp(timeline, motion.frames, np.arange(len(motion.frames)))
    revisits = np.interp(np.reshape(motion.revisits, (-1, 2)), timeline, np.arange(len(timeline)))
    velocities = between(np.reshape(motion.velocities, (-1, 6)), places)
    return Command("reference", velocities, revisits=np.rint(revisits).astype(np.int64))


def no_revisit(what: str | Path) -> NotApplicable:
    return NotApplicable(
        "no_revisit", f"{what} never brings back scenery that left the view, so there is nothing to remember."
    )
