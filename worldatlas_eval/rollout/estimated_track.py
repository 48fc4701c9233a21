"""A track estimated from the video itself: one more source behind the track type."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.outdir import CacheFile, OutputError
from worldatlas_eval.core.sampling import longer_side_to
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.odometry import tracking
from worldatlas_eval.readers.frames import FrameSource
from worldatlas_eval.readers.track import Track

TRACKED_FPS = 8
# A short clip packs its loop into few frames, so it needs all of them.
MIN_TRACKED_FRAMES = 480


class _Estimate(msgspec.Struct):
    poses: bytes  # (N, 4, 4) float64
    camera: list[list[float]]
    notes: dict[str, Any]


def estimate_track(video: FrameSource, stored: CacheFile | None, pulse: Callable[[], None]) -> Track:
    if not (estimate := stored and stored.read(_Estimate)):
        estimate = _estimate(video, pulse)
        if stored:
            with suppress(OutputError):  # a cluster's workers may not be able to write to OUT
                stored.write(estimate)
    poses = np.frombuffer(estimate.poses).reshape(-1, 4, 4)
    frames, cameras = np.arange(len(poses)), np.tile(estimate.camera, (len(poses), 1, 1))
    return Track(poses, frames, "estimated", frames, len(poses), cameras, {"pose_estimate": estimate.notes})


def _estimate(video: FrameSource, pulse: Callable[[], None]) -> _Estimate:
    from worldatlas_eval.odometry import poses as odometry  # scipy takes 0.3 s to import

    size = longer_side_to(video.size, tracking.LONG_SIDE)
    step = max(min(round(video.fps / TRACKED_FPS), video.frame_count // MIN_TRACKED_FRAMES), 1)
    frames: list[tuple[int, Any]] = []
    numbers = {*range(0, video.frame_count, step), video.frame_count - 1}
    video.play(numbers, frames.clear, lambda number, frame: frames.append((number, frame.grey(size))))
    try:
        found = odometry.estimate_poses(list(tracking.follow_corners(frames)), size, video.fps, pulse)
    except odometry.TrackingLost as lost:
        raise NotApplicable(
            "tracking_lost",
            f"{video.path}: the camera was lost at frame {lost.frame}, {lost.cause}. "
            "There is too little to follow there; poses from ViPE may do better.",
            {"lost_at_frame": lost.frame},
        ) from lost
    notes = {"field_of_view_degrees": found.field_of_view, "bridged_frames": [list(gap) for gap in found.bridged]}
    return _Estimate(found.poses.tobytes(), on_grid(found.camera, size, video.size).tolist(), notes)
