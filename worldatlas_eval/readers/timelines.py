"""Laying a command's keys or poses over the intervals between a video's frames."""

from pathlib import Path

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.loops import PAN_DEGREES
from worldatlas_eval.geometry import commands
from worldatlas_eval.geometry.commands import KEY_VELOCITIES, TURN
from worldatlas_eval.readers.actions import published_lengths
from worldatlas_eval.readers.dialects.base import Poses, Timeline
from worldatlas_eval.readers.guard import invalid

# Under 1.5, the ratio of the two commonest rates: 24 and 16 frames a second.
MAX_LENGTH_RATIO = 1.4
ROUNDING = 1e-6  # of a frame


def path_of_steps(keys: Mask, frame_count: int | None = None) -> Floats:
    """Each interval's velocity or, without `frame_count`, each step's. A push is 1 unit, and a pan 30 degrees."""
    whole: Floats = keys @ KEY_VELOCITIES
    whole[:, TURN] *= np.radians(PAN_DEGREES)
    return whole if frame_count is None else commands.step_velocities(whole, frame_count)


def interval_velocities(script: Timeline | Poses, frame_count: int, name: str) -> Floats:
    """(frames - 1, 6). Those of keys are in no particular unit."""
    if isinstance(script, Poses):
        poses = script.camera_to_world
        if len(poses) < 2:
            raise invalid(Path(name), "one pose is no path. Give a row for each frame.")
        # They are spread over the video, so that a model with another frame rate is asked the same.
        return commands.between(commands.velocities_of(poses), np.linspace(0, len(poses) - 1, frame_count))
    _require_video_length(script, frame_count, name)
    velocities: Floats = script.keys @ KEY_VELOCITIES
    if script.looks is not None:
        velocities[:, 3:5] = script.looks
    return velocities[_rows(script, frame_count, as_published=False)]


def interval_keys(script: Timeline | Poses, frame_count: int, name: str, as_published: bool) -> Mask:
    """(frames - 1, 8)."""
    if isinstance(script, Poses):
        return commands.keys_of(interval_velocities(script, frame_count, name))
    if not as_published:
        _require_video_length(script, frame_count, name)
    elif script.lengths is not None and (covered := script.lengths.sum()) + ROUNDING < frame_count - 1:
        raise NotApplicable(
            "missing_actions",
            f"{name}: its actions last {covered:g} frames, and the video has {frame_count}. WorldAtlas gives no "
            "keystroke score unless they last to its end.",
        )
    return script.keys[_rows(script, frame_count, as_published)]


def _rows(timeline: Timeline, frame_count: int, as_published: bool) -> Ints:
    """Each interval's action. A short timeline holds its last, and a long one is cut."""
    count = len(timeline.keys)
    if timeline.lengths is None and not as_published:
        return commands.step_of_each_interval(count, frame_count)
    ends = np.cumsum(published_lengths(timeline.lengths, count, frame_count))
    return np.searchsorted(ends, np.arange(frame_count - 1) + ROUNDING).clip(max=count - 1)


def _require_video_length(timeline: Timeline, frame_count: int, name: str) -> None:
    """A list of another length may stop early or late, or be at another rate, such as that of a model's latents."""
    rows = timeline.keys if timeline.looks is None else np.column_stack([timeline.keys, timeline.looks])
    if timeline.lengths is None or (rows == rows[0]).all():
        return
    covered = timeline.lengths.sum()
    # One that ends just as its last action begins is plainly meant to hold it.
    holds_last = (rows[-1] != rows[-2]).any() and timeline.lengths[-1] <= 1
    if (covered < frame_count / MAX_LENGTH_RATIO and not holds_last) or covered > MAX_LENGTH_RATIO * frame_count:
        raise NotApplicable(
            "ambiguous_input",
            f"{name}: its actions last {covered:g} frames, and the video has {frame_count}. Give them for the "
            'whole video, or add "spans_video": true to spread them over it.',
        )
