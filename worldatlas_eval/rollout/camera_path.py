"""The camera's path at chosen frames: from the sidecar if that belongs to the video, and else from the video itself."""

from dataclasses import dataclass

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints
from worldatlas_eval.core.errors import suppress_broken
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.geometry.depth_maps import GRID, as_shares, nearness_grid, shrunk_nearness
from worldatlas_eval.geometry.returns import Path
from worldatlas_eval.geometry.tracks import find_jumps, poses_at, without_jumps
from worldatlas_eval.rollout.analysis import RolloutAnalysis

DEPTH_MAPS = 32
# In half turns, where a walk of one scene depth counts as a radian.
LEAST_JUMP = 0.12


@dataclass(frozen=True)
class CameraPath:
    path: Path
    source: str  # the details' `pose_source`
    lost: list[tuple[int, int]]  # the frames between which the video could not be followed
    jumps: list[int]  # the first frame after each jump cut


def expect_camera_path(rollout: RolloutAnalysis) -> None:
    if not rollout.expect_whole_track():
        rollout.survey.expect_odometry()


def camera_path(rollout: RolloutAnalysis, wanted: Ints) -> CameraPath:
    survey, lost = rollout.survey, []
    if rollout.has_whole_track:
        found, size = rollout.track_test.agreement, survey.size
        frames, poses, camera, source = (
            found.claim.frames,
            found.claim.poses,
            np.median(found.claim.cameras, axis=0),
            rollout.track.source,
        )
        grids, usual = _sidecar_nearness(rollout), 0.0
    else:
        own, size = survey.odometry, survey.tracking_size
        frames, poses, camera, source = own.frames, own.poses, own.camera, "estimated"
        grids, usual, lost = own.nearness, 1.0, own.gaps
    nearness = _nearness_at(wanted, grids, usual, max(2 * rollout.video.fps, rollout.video.frame_count / DEPTH_MAPS))
    jumps = find_jumps(frames, poses, np.pi / max(float(np.median(nearness)), 1e-12), LEAST_JUMP)
    cuts = np.sort([*frames[1:][jumps], *(stop for _, stop in lost)])
    rows, columns = survey.screen.window(size)
    width, height = columns.stop - columns.start, rows.stop - rows.start
    to_shares = np.array(
        [[1 / width, 0, (0.5 - columns.start) / width], [0, 1 / height, (0.5 - rows.start) / height], [0, 0, 1]]
    )
    path = Path(
        wanted,
        poses_at(wanted, frames, without_jumps(poses, jumps)),
        to_shares @ camera,
        nearness,
        np.searchsorted(cuts, wanted, "right"),
    )
    return CameraPath(path, source, lost, frames[1:][jumps].tolist())


def _sidecar_nearness(rollout: RolloutAnalysis) -> dict[int, Floats]:
    """From its depth, or else from the parallax that the probes saw."""
    rows, screen = spread(len(rollout.track.frames), DEPTH_MAPS), rollout.survey.screen
    if depth := rollout.sidecar.depth:
        with suppress_broken():
            maps = (one[screen.window((one.shape[1], one.shape[0]))] for one in depth.maps(rows.tolist()))
            grids = [shrunk_nearness(one, GRID).ravel() for one in maps]
            return dict(zip(rollout.track.frames[rows].tolist(), grids, strict=True))
    window = rollout.survey.screen.window(rollout.survey.size)
    telling = (fit for fit in rollout.track_test.agreement.fits if fit.shows_depth)
    return {fit.probe.first: nearness_grid(as_shares(fit.probe.before, window), fit.nearness) for fit in telling}


def _nearness_at(wanted: Ints, grids: dict[int, Floats], usual: float, reach: float) -> Floats:
    """Each frame gets the grid that is closest in time, or only that grid's median if it is out of reach."""
    nearness = np.full((len(wanted), GRID[0] * GRID[1]), usual)
    known = np.array(sorted(grids))
    for place, frame in enumerate(wanted if grids else ()):
        closest = known[np.abs(known - frame).argmin()]
        nearness[place] = grids[closest] if abs(closest - frame) <= reach else np.median(grids[closest])
    return nearness
