"""Pairing a rollout's frames with those of its reference, by time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.imaging.appearance import mean_squared_error
from worldatlas_eval.readers.frames import FrameSource, frames_at

# Early frames are the easiest, so a rollout that stops short of this share of its reference would gain by it.
MIN_COVERAGE = 0.9
# A rollout with this many times fewer frames a second needs this many in all. Or its given first frame would decide.
MAX_SPARSENESS, ENOUGH_FRAMES = 4, 30
OPENING_SIZE = (128, 72)
SAME_RATE = 0.01  # 29.97 is 30


@dataclass(frozen=True)
class Pairing:
    frames: Ints  # the rollout's, rising
    reference_frames: Ints  # the reference's frame at each one's time
    timeline: Floats  # the same for every frame of the rollout, compared or not
    details: dict[str, Any]


def pair_by_time(video: FrameSource, reference: FrameSource, context_frames: int) -> Pairing:
    """The reference's first `context_frames` are not compared. The rollout may start with them, or after them."""
    count, theirs, ratio = video.frame_count, reference.frame_count, reference.fps / video.fps
    ratio = 1.0 if abs(ratio - 1) <= SAME_RATE else ratio
    rates = f"is saved at {video.fps:g} fps and {reference.path} at {reference.fps:g}"
    if ratio != 1 and count in (theirs, theirs - context_frames):
        message = (
            f"{video.path} has a frame for each of its reference's, but {rates}. To pair them one by one, add --fps"
        )
        raise NotApplicable("ambiguous_input", f"{message} {reference.fps:g}.")
    if ratio > MAX_SPARSENESS and min(count, theirs / ratio) < ENOUGH_FRAMES:
        raise NotApplicable("too_few_frames", f"{video.path} {rates}, so too few of their frames can be paired.")
    span = (count - 1) * ratio + 1
    start = _start(video, reference, context_frames, span, ratio) if 0 < context_frames < theirs else 0
    if start + span + ratio - 1 < MIN_COVERAGE * theirs:
        advice = (
            ""
            if context_frames
            else " or, if the rollout leaves out the frames that it was given, add --context-frames N"
        )
        raise NotApplicable(
            "short_video",
            f"{video.path} lasts {count / video.fps:.1f} s and {reference.path} {theirs / reference.fps:.1f} s, and "
            f"{MIN_COVERAGE:.0%} of the reference must be covered. Cut the reference{advice}.",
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
    return Pairing(frames, partners[frames], start + np.arange(count) * ratio, details)


def _start(video: FrameSource, reference: FrameSource, context_frames: int, span: float, ratio: float) -> int:
    """The reference's frame at which the rollout begins: by its first picture or, failing that, by its length."""
    starts = (0, context_frames)
    first, truths = frames_at(video, [0])[0].small(OPENING_SIZE), frames_at(reference, starts)
    errors = [mean_squared_error(first, truths[start].small(OPENING_SIZE)) for start in starts]
    if min(errors) < max(errors) / 2:
        return starts[int(np.argmin(errors))]
    fitting = [start for start in starts if abs(start + span - reference.frame_count) < max(ratio, 1)]
    if len(fitting) == 1:
        return fitting[0]
    raise NotApplicable(
        "ambiguous_input",
        f"Neither the first frame of {video.path} nor its length tells whether it begins with the {context_frames} "
        f"context frames. Cut {reference.path} to end where it does.",
    )
