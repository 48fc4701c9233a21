"""The camera's path at chosen frames: from the sidecar if that belongs to the video, and else from the video itself."""

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints
from worldatlas_eval.core.errors import NotApplicable, suppress_broken
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.geometry.depth_maps import GRID, as_shares, nearness_grid, shrunk_nearness
from worldatlas_eval.geometry.tracks import find_jumps, poses_at, without_jumps
from worldatlas_eval.inputs.estimated_track import tracking_lost
from worldatlas_eval.inputs.odometry import FOLLOWER, ODOMETRY
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.sidecar_track import SIDECAR_TRACK
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.track_test import SIDECAR, TRACK_TEST, expect_whole_track, has_whole_track
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.recall.evidence import MOSTLY_LOST
from worldatlas_eval.rollout.analysis import RolloutAnalysis

KEPT_FRAMES = 160
DEPTH_MAPS = 32
# In half turns, where a walk of one scene depth counts as a radian.
LEAST_JUMP = 0.12


def kept_frames(rollout: RolloutAnalysis) -> Ints:
    return spread(rollout[VIDEO].frame_count, KEPT_FRAMES)


def _announce(rollout: RolloutAnalysis) -> None:
    if not expect_whole_track(rollout):
        rollout.announce(ODOMETRY)


def _camera_path(rollout: RolloutAnalysis) -> CameraPath:
    wanted, lost = kept_frames(rollout), []
    if has_whole_track(rollout):
        found, size = rollout[TRACK_TEST].agreement, rollout[THUMBNAILS].size
        frames, poses, camera, source = (
            found.claim.frames,
            found.claim.poses,
            np.median(found.claim.cameras, axis=0),
            rollout[SIDECAR_TRACK].source,
        )
        grids, usual = _sidecar_nearness(rollout), 0.0
    else:
        own, size = rollout[ODOMETRY], rollout[FOLLOWER].size
        frames, poses, camera, source = own.frames, own.poses, own.camera, "estimated"
        grids, usual, lost = own.nearness, 1.0, own.gaps
    nearness = _nearness_at(wanted, grids, usual, max(2 * rollout[VIDEO].fps, rollout[VIDEO].frame_count / DEPTH_MAPS))
    jumps = find_jumps(frames, poses, np.pi / max(float(np.median(nearness)), 1e-12), LEAST_JUMP)
    rows, columns = rollout[OVERLAYS].window(size)
    width, height = columns.stop - columns.start, rows.stop - rows.start
    to_shares = np.array(
        [[1 / width, 0, (0.5 - columns.start) / width], [0, 1 / height, (0.5 - rows.start) / height], [0, 0, 1]]
    )
    at_rows = poses_at(wanted, frames, without_jumps(poses, jumps))
    return CameraPath(wanted, at_rows, to_shares @ camera, nearness, source, lost, frames[1:][jumps].tolist())


def _sidecar_nearness(rollout: RolloutAnalysis) -> dict[int, Floats]:
    """From its depth, or else from the parallax that the probes saw."""
    rows, screen = spread(len(rollout[SIDECAR_TRACK].frames), DEPTH_MAPS), rollout[OVERLAYS]
    if depth := rollout[SIDECAR].depth:
        with suppress_broken():
            maps = (one[screen.window((one.shape[1], one.shape[0]))] for one in depth.maps(rows.tolist()))
            grids = [shrunk_nearness(one, GRID).ravel() for one in maps]
            return dict(zip(rollout[SIDECAR_TRACK].frames[rows].tolist(), grids, strict=True))
    window = rollout[OVERLAYS].window(rollout[THUMBNAILS].size)
    telling = (fit for fit in rollout[TRACK_TEST].agreement.fits if fit.shows_depth)
    return {fit.probe.first: nearness_grid(as_shares(fit.probe.before, window), fit.nearness) for fit in telling}


def _nearness_at(wanted: Ints, grids: dict[int, Floats], usual: float, reach: float) -> Floats:
    """Each frame gets the grid that is closest in time, or only that grid's median if it is out of reach."""
    nearness = np.full((len(wanted), GRID[0] * GRID[1]), usual)
    known = np.array(sorted(grids))
    for place, frame in enumerate(wanted if grids else ()):
        closest = known[np.abs(known - frame).argmin()]
        nearness[place] = grids[closest] if abs(closest - frame) <= reach else np.median(grids[closest])
    return nearness


CAMERA_PATH = register(
    Input(
        name="camera_path",
        make=_camera_path,
        needs=(VIDEO, OVERLAYS, THUMBNAILS),
        may_use=(TRACK_TEST, ODOMETRY),
        announce=_announce,
        checked=False,
    )
)


def require_followed(rollout: RolloutAnalysis) -> None:
    """Raises if the video's own motion is needed, and most of it is unknown."""
    if rollout[CAMERA_PATH].share_lost > MOSTLY_LOST:
        raise lost_camera(rollout)


def lost_camera(rollout: RolloutAnalysis) -> NotApplicable:
    path = rollout[CAMERA_PATH]
    start, _ = max(path.lost, key=lambda gap: gap[1] - gap[0])
    return tracking_lost(rollout[VIDEO], start, f"and for {path.share_lost:.0%} of the video in all")
