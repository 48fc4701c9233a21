"""The reference: the video that a model should have shown. Its frames are paired with the rollout's by time."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from worldatlas_eval.core.arrays import Ints
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.outdir import OutputError
from worldatlas_eval.geometry.commands import SHIFT, Command, between, velocities_of
from worldatlas_eval.readers.frames import FrameSource
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.camera_path import camera_path
from worldatlas_eval.rollout.revisits import expect_revisits, find_revisits, kept_frames

# Early frames are the easiest, so a rollout that stops short of this share of its reference would gain by it.
MIN_COVERAGE = 0.9
SAME_RATE = 0.01  # 29.97 is 30


@dataclass(frozen=True)
class Pairing:
    frames: Ints  # the rollout's, rising
    reference_frames: Ints  # the reference's frame at each one's time
    details: dict[str, Any]


def pair_by_time(video: FrameSource, reference: FrameSource, context_frames: int = 0) -> Pairing:
    """The reference's first `context_frames` are not compared. The rollout may start with them, or after them."""
    count, theirs, ratio = video.frame_count, reference.frame_count, reference.fps / video.fps
    ratio = 1.0 if abs(ratio - 1) <= SAME_RATE else ratio
    if ratio != 1 and count in (theirs, theirs - context_frames):
        raise NotApplicable(
            "ambiguous_input",
            f"{video.path} has a frame for each of {reference.path}'s, but is saved at {video.fps:g} fps and not "
            f"{reference.fps:g}. To pair them one by one, add --fps {reference.fps:g}.",
        )
    span = (count - 1) * ratio + 1
    start = context_frames if abs(theirs - context_frames - span) < abs(theirs - span) else 0
    if start + span + ratio - 1 < MIN_COVERAGE * theirs:
        raise NotApplicable(
            "short_video",
            f"{video.path} lasts {count / video.fps:.1f} s and {reference.path} {theirs / reference.fps:.1f} s, and "
            f"{MIN_COVERAGE:.0%} of the reference must be covered. Cut the reference or, if the rollout leaves out "
            "the frames that the model was given, add --context-frames N.",
        )
    partners = np.rint(start + np.arange(count) * ratio).astype(np.int64)
    if not len(frames := np.flatnonzero((partners >= context_frames) & (partners < theirs))):
        raise NotApplicable("too_few_frames", f"{video.path} has no frame after the {context_frames} context frames.")
    details = {
        "matched_by": "frame" if ratio == 1 else "time",
        "context_frames": context_frames,
        "starts_at_reference_frame": start,
        "frames": [count, theirs],
        "fps": [video.fps, reference.fps],
    }
    return Pairing(frames, partners[frames], details)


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
    pairing, motion = pair_by_time(rollout.video, rollout.reference.video), reference_motion(rollout)
    theirs = np.interp(np.arange(rollout.video.frame_count), pairing.frames, pairing.reference_frames)
    places = np.interp(theirs, motion.frames, np.arange(len(motion.frames)))
    revisits = np.interp(np.reshape(motion.revisits, (-1, 2)), pairing.reference_frames, pairing.frames)
    velocities = between(np.reshape(motion.velocities, (-1, 6)), places)
    return Command("reference", velocities, revisits=np.rint(revisits).astype(np.int64))


def no_revisit(what: str | Path) -> NotApplicable:
    return NotApplicable("no_revisit", f"{what} never comes back to an earlier view, so there is nothing to remember.")
