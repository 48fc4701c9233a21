"""Pairing a rollout's frames with those of its reference, by time."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Ints
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.imaging.appearance import mean_squared_error
from worldatlas_eval.inputs.reference import REFERENCE
from worldatlas_eval.inputs.video import FIRST_FRAME, VIDEO
from worldatlas_eval.readers.frames import Frame, FrameSource
from worldatlas_eval.rollout.analysis import RolloutAnalysis

# Early frames are the easiest, so a rollout that stops short of this share of its reference would gain by it.
MIN_COVERAGE = 0.9
# A rollout with this many times fewer frames a second needs this many in all. Or its given first frame would decide.
MAX_SPARSENESS, ENOUGH_FRAMES = 4, 30
OPENING_SIZE = (128, 72)
# Mean squared errors of two small frames: one picture twice over, and one picture after a model's autoencoder.
IDENTICAL_ERROR, SAME_PICTURE_ERROR = 0.00015, 0.0015
FRAMES_OF_A_LATENT = 8  # a model's length is a whole number of these, and so may miss the reference's
SAME_RATE = 0.01  # 29.97 is 30
# Two frames show one moment within this share of the time between frames. Any farther, and motion would count as error.
SAME_MOMENT = 0.05


@dataclass(frozen=True)
class Pairing:
    frames: Ints  # the rollout's, rising
    reference_frames: Ints  # the reference's frame of each one's moment
    timeline: Floats  # the same for every frame of the rollout, compared or not
    details: dict[str, Any]

    @property
    def weights(self) -> Ints:
        """How many of the reference's frames each pair stands for.

        The first stands only for itself. It is often the picture that the model was given, and would otherwise count
        for more in a rollout that has fewer frames.
        """
        return np.diff(self.reference_frames, prepend=self.reference_frames[0] - 1)


def _pair_by_time(rollout: RolloutAnalysis) -> Pairing:
    """The reference's first `context_frames` are not compared. The rollout may start with them, or after them."""
    video, reference, own = rollout[VIDEO], rollout[REFERENCE][VIDEO], rollout.sample.context_frames
    context_frames = rollout.settings.context_frames if own is None else own
    count, theirs, ratio = video.frame_count, reference.frame_count, reference.fps / video.fps
    ratio = 1.0 if abs(ratio - 1) <= SAME_RATE else ratio
    rates = f"is saved at {video.fps:g} fps and {reference.path} at {reference.fps:g}"
    span = (count - 1) * ratio + 1
    off_by_count, off_in_time = (min(abs(one - theirs), abs(one + context_frames - theirs)) for one in (count, span))
    if off_by_count < min(off_in_time, max(FRAMES_OF_A_LATENT, (1 - MIN_COVERAGE) * theirs)):
        message = f"{video.path} has {count} frames and its reference {theirs}, but {rates}. To pair them one by one,"
        raise NotApplicable("ambiguous_input", f"{message} add --fps {reference.fps:g}.")
    if ratio > MAX_SPARSENESS and min(count, theirs / ratio) < ENOUGH_FRAMES:
        raise NotApplicable("too_few_frames", f"{video.path} {rates}, so too few of their frames can be paired.")
    start = _start(rollout, context_frames, span, ratio) if context_frames < theirs else 0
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
    timeline = start + np.arange(count) * ratio
    partners = np.rint(timeline).astype(np.int64)
    is_same_moment = np.abs(timeline - partners) <= SAME_MOMENT * min(ratio, 1)
    frames = np.flatnonzero(is_same_moment & (partners >= context_frames) & (partners < theirs))
    if not len(frames):
        raise NotApplicable("too_few_frames", f"{video.path} has no frame after the {context_frames} context frames.")
    details = {
        "matched_by": "frame" if ratio == 1 else "time",
        "context_frames": context_frames,
        "starts_at_reference_frame": start,
        "frames": [count, theirs],
        "fps": [video.fps, reference.fps],
    }
    return Pairing(frames, partners[frames], timeline, details)


def _errors(picture: Image, reference: FrameSource, frames: Collection[int]) -> dict[int, float]:
    found: dict[int, float] = {}

    def take(number: int, frame: Frame) -> None:
        found[number] = mean_squared_error(picture, frame.small(OPENING_SIZE))

    reference.play(frames, found.clear, take)
    return found


def _start(rollout: RolloutAnalysis, context_frames: int, span: float, ratio: float) -> int:
    """The reference's frame at which the rollout begins: by its first picture or, failing that, by its length."""
    video, reference = rollout[VIDEO], rollout[REFERENCE][VIDEO]
    first, starts = rollout[FIRST_FRAME].small(OPENING_SIZE), (0, context_frames)
    errors = list(map(_errors(first, reference, set(starts)).__getitem__, starts))
    if min(errors) > IDENTICAL_ERROR:
        # A model may also leave out a few frames that nobody declared, or keep only some of its context.
        latest = min(context_frames + round((1 - MIN_COVERAGE) * reference.frame_count), reference.frame_count - 1)
        error, start = min((error, start) for start, error in _errors(first, reference, range(latest + 1)).items())
        if error < min(min(errors) / 4, SAME_PICTURE_ERROR):
            return start
    if not context_frames or min(errors) < max(errors) / 2:
        return starts[int(np.argmin(errors))]
    fitting = [start for start in starts if abs(start + span - reference.frame_count) < max(ratio, 1)]
    if len(fitting) == 1:
        return fitting[0]
    raise NotApplicable(
        "ambiguous_input",
        f"Neither the first frame of {video.path} nor its length tells whether it begins with the {context_frames} "
        f"context frames. Cut {reference.path} to end where it does.",
    )


PAIRING = register(
    Input(
        name="pairing", word="reference", make=_pair_by_time, files=("sample",), needs=(VIDEO, FIRST_FRAME, REFERENCE)
    )
)
