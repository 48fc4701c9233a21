"""The estimator `odometry`: a track from the video's own motion, for a video that came with none."""

from typing import Any

import msgspec
import numpy as np

from worldatlas_eval.core.config import POSE_ESTIMATOR
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Estimator, Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.geometry.tracks import poses_at
from worldatlas_eval.inputs.odometry import FOLLOWER, ODOMETRY
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.odometry.follower import MAX_BRIDGED_SECONDS
from worldatlas_eval.readers.frames import FrameSource
from worldatlas_eval.readers.track import Track
from worldatlas_eval.rollout.analysis import RolloutAnalysis

MAX_LOST_SHARE = 0.2


class _Estimate(msgspec.Struct):
    poses: bytes  # (N, 4, 4) float64
    camera: list[list[float]]
    notes: dict[str, Any]


def _track(rollout: RolloutAnalysis) -> Track:
    estimate = rollout[ESTIMATE]
    poses = np.frombuffer(estimate.poses).reshape(-1, 4, 4)
    frames, cameras = np.arange(len(poses)), np.tile(estimate.camera, (len(poses), 1, 1))
    return Track(poses, frames, "estimated", frames, len(poses), cameras, {"pose_estimate": estimate.notes})


def tracking_lost(video: FrameSource, frame: int, extent: str) -> NotApplicable:
    return NotApplicable(
        "tracking_lost",
        f"{video.path}: the camera was lost at frame {frame}, {extent}. "
        "There is too little to follow there; poses from ViPE may do better.",
        {"lost_at_frame": frame},
    )


def _estimate(rollout: RolloutAnalysis) -> _Estimate:
    video, found = rollout[VIDEO], rollout[ODOMETRY]
    for start, stop in found.gaps:
        if stop - start > MAX_BRIDGED_SECONDS * video.fps:
            raise tracking_lost(video, start, f"for {(stop - start) / video.fps:.1f} s")
    if (share := sum(stop - start for start, stop in found.gaps) / video.frame_count) > MAX_LOST_SHARE:
        raise tracking_lost(video, found.gaps[0][0], f"and for {share:.0%} of the video in all")
    notes = {"field_of_view_degrees": found.field_of_view, "bridged_frames": [list(gap) for gap in found.gaps]}
    poses = poses_at(np.arange(video.frame_count), found.frames, found.poses)
    return _Estimate(poses.tobytes(), on_grid(found.camera, rollout[FOLLOWER].size, video.size).tolist(), notes)


ESTIMATE = register(Input(name="pose_estimate", make=_estimate, needs=(ODOMETRY,), estimated=True, stored_as=_Estimate))
register(Estimator(name=POSE_ESTIMATOR, of="track", make=_track, needs=(ESTIMATE,)))
