"""Whether a sidecar's track, intrinsics and depth belong to their video."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints
from worldatlas_eval.core.errors import NotApplicable, suppress_broken
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.geometry.tracks import angles_between, poses_at, step_lengths
from worldatlas_eval.inputs.probes import PROBES, Plan
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.odometry import agreement
from worldatlas_eval.odometry.agreement import Agreement
from worldatlas_eval.odometry.probes import PLACES, plan_probes
from worldatlas_eval.readers.depth import DepthSource
from worldatlas_eval.readers.frames import FrameSource
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.readers.track import MIN_COVERAGE, Track
from worldatlas_eval.rollout.analysis import RolloutAnalysis

DEPTH_PROBES = 8
MIN_SHARE_FOLLOWED = 0.4
FOLLOWED_DEGREES = 10.0  # from one frame to the next
_WHOLE_VIDEO = "poses for the whole video: ViPE stops at frame 1,000 unless it is given `streams.frame_end=-1`."


@dataclass(frozen=True)
class Sidecar:
    """What came with a video, as far as it can be read."""

    track: Track
    cameras: Floats | None
    depth: DepthSource | None
    scene_depth: float | None


@dataclass(frozen=True)
class TrackTest:
    agreement: Agreement
    fault: NotApplicable | None

    def details(self) -> dict[str, Any]:
        found = self.agreement
        counts = {"places_tested": found.tested, "places_contradicted": found.contradicted}
        return {"agrees": not self.fault, "unexplained_motion": round(found.typical, 3), **counts}


def probe_plan(track: Track, video: FrameSource) -> Plan:
    """Evenly over time, wherever the track covers much of its way in a hurry, and where a late start would show."""
    fps, extent = video.fps, float(np.ptp(track.poses[:, :3, 3], axis=0).max())
    # Poses a second apart, or jitter would count as way.
    rows = np.unique(
        np.searchsorted(track.frames, np.arange(0, track.frames[-1] + fps, fps)).clip(max=len(track.frames) - 1)
    )
    way = np.append(0, np.cumsum(step_lengths(track.poses[rows], max(extent, 1.0))))
    by_way = np.interp((np.arange(PLACES) + 0.5) / PLACES * way[-1], way, rows)
    hurried = by_way[1:][np.diff(by_way) < len(track.frames) / PLACES / 3].astype(int)
    if agreement.ends_early(track.frames, video.frame_count, fps):
        hurried = np.append(hurried, _sharpest_changes(track, fps))
    return plan_probes(track.frames, fps) + plan_probes(track.frames, fps, hurried)


def _sharpest_changes(track: Track, fps: float) -> Ints:
    """The rows at which the turning, and the walking, change most. At a steady pace, only these show a late start."""
    before, after = (poses_at(track.frames + round(side * fps), track.frames, track.poses) for side in (-1, 1))
    inside = (track.frames >= track.frames[0] + fps) & (track.frames <= track.frames[-1] - fps)
    change = np.abs(before - 2 * track.poses + after) * inside[:, None, None]
    return np.array([change[:, :3, :3].sum(axis=(1, 2)).argmax(), change[:, :3, 3].sum(axis=1).argmax()])


def compare_with_video(sidecar: Sidecar, rollout: RolloutAnalysis) -> TrackTest:
    track, files, video, size = sidecar.track, rollout.files, rollout[VIDEO], rollout[THUMBNAILS].size
    scenery = rollout[OVERLAYS].scenery(size)
    followed = rollout[PROBES].follow(probe_plan(track, video))
    probes = list(filter(None, (probe.within(scenery) for probe in followed)))
    if sidecar.cameras is None:
        found = agreement.with_best_camera(track.frames, track.poses, probes, size)
    else:
        claim = agreement.Claim(track.frames, track.poses, on_grid(sidecar.cameras, video.size, size))
        found = agreement.Agreement(claim, probes)
    timing = video.frame_count, video.fps, track.last_frame_in_file
    cause = agreement.find_fault(found, size, *timing, sidecar.scene_depth or 1.0, sidecar.cameras is None)
    if not cause and _cannot_be_tested(track, rollout):
        cause = "Most of the picture is blank or shapeless, so nothing shows that the camera moved as they say."
    if (coverage := track.coverage(video.frame_count)) < MIN_COVERAGE:
        return TrackTest(found, short_track(files, track, video, coverage, cause))
    if cause:
        return TrackTest(
            found, NotApplicable("invalid_input", f"{files.poses} does not match the motion in {video.path}. {cause}")
        )
    if sidecar.depth and (cause := _depth_fault(found, track, sidecar.depth, size)):
        return TrackTest(
            found,
            NotApplicable("invalid_input", f"{sidecar.depth.path} does not match the motion in {video.path}. {cause}"),
        )
    return TrackTest(found, None)


def _cannot_be_tested(track: Track, rollout: RolloutAnalysis) -> bool:
    """Or two black frames would be a perfect revisit. A camera that turns too fast to follow is excused."""
    turns = angles_between(track.poses[:-1, :3, :3], track.poses[1:, :3, :3]) / np.diff(track.frames)
    too_fast = len(turns) and np.median(turns) > np.radians(FOLLOWED_DEGREES)
    return not too_fast and rollout[PROBES].share_followed < MIN_SHARE_FOLLOWED


def short_track(
    files: RolloutFiles, track: Track, video: FrameSource, coverage: float, cause: str | None = None
) -> NotApplicable:
    frames = f"frames {track.frames[0]} to {track.frames[-1]} of {video.frame_count}"
    return NotApplicable(
        "short_track",
        f"{files.poses}: the track covers {int(100 * coverage)}% of the video ({frames}), and {MIN_COVERAGE:.0%} is "
        f"needed. {f'{cause} Or estimate' if cause else 'Estimate'} {_WHOLE_VIDEO}",
    )


def stops_before_return(files: RolloutFiles, track: Track, video: FrameSource) -> NotApplicable:
    frames = f"frames {track.frames[0]} to {track.frames[-1]} of {video.frame_count}"
    return NotApplicable(
        "short_track",
        f"{files.poses}: the track ({frames}) breaks off while the camera is on its way back. Estimate {_WHOLE_VIDEO}",
    )


def _depth_fault(found: agreement.Agreement, track: Track, source: DepthSource, size: tuple[int, int]) -> str | None:
    telling = sorted(found.fits, key=lambda fit: (not fit.shows_depth, -np.median(fit.probe.flow)))[:DEPTH_PROBES]
    ends = [(fit.probe.first, fit.probe.before) for fit in telling] + [
        (fit.probe.last, fit.probe.after) for fit in telling
    ]
    depths: dict[int, Floats] = {}
    frames = sorted({frame for frame, _ in ends})
    with suppress_broken():  # the metrics that need depth report it
        for frame, depth in zip(frames, source.maps(np.searchsorted(track.frames, frames).tolist()), strict=True):
            for place, (_, pixels) in filter(lambda end: end[1][0] == frame, enumerate(ends)):
                columns, rows = ((pixels + 0.5) / size * depth.shape[::-1]).astype(int).T
                depths[place] = depth[rows, columns].astype(np.float64)
        return agreement.find_depth_fault(
            telling, [(depths[place], depths[place + len(telling)]) for place in range(len(telling))]
        )
    return None
