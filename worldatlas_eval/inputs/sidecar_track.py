"""The track and the intrinsics that came with the video, as they were read."""

from dataclasses import replace

import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import NotApplicable, suppress_broken
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.cameras import pinhole
from worldatlas_eval.inputs.probes import PROBES
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.track_faults import Sidecar, compare_with_video
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.readers.intrinsics import read_cameras
from worldatlas_eval.readers.poses import UnknownConvention, read_track
from worldatlas_eval.readers.track import Track
from worldatlas_eval.rollout.analysis import RolloutAnalysis


def _read(rollout: RolloutAnalysis) -> Track:
    video = rollout[VIDEO]
    if not rollout.files.poses:
        raise NotApplicable(
            "missing_poses",
            f"No camera poses come with {video.path}. Add --estimate-poses to estimate them on the CPU, "
            "or run `vipe infer VIDEO --output vipe_results` in the video's folder.",
        )
    try:
        return read_track(rollout.files, video, rollout.settings)
    except UnknownConvention as unknown:
        return _track_that_fits(rollout, unknown)


def _track_that_fits(rollout: RolloutAnalysis, unknown: UnknownConvention) -> Track:
    """The poses under the convention that explains the video's motion, if only one does."""
    fitting = []
    for convention in ("w2c", "c2w"):
        track = read_track(rollout.files, rollout[VIDEO], replace(rollout.settings, pose_convention=convention))
        sidecar = Sidecar(track, sound_cameras(rollout, track), None, None)
        if compare_with_video(sidecar, rollout).agreement.holds:
            fitting.append(replace(track, notes=track.notes | {"pose_convention": convention}))
    # A camera that stands still fits either way, and scores the same either way.
    if len(fitting) == 1 or (fitting and not rollout[PROBES].show_motion):
        return fitting[0]
    raise NotApplicable(unknown.code, unknown.message)


def given_cameras(rollout: RolloutAnalysis, track: Track) -> Floats | None:
    """From the sidecar or `fov`. None if there are neither, and the config lets them be estimated."""
    settings, size = rollout.settings, rollout[VIDEO].size
    try:
        return track.cameras if track.cameras is not None else read_cameras(rollout.files, track, size)
    except NotApplicable as error:
        if error.code != "missing_intrinsics" or not (settings.fov or settings.estimate_intrinsics):
            raise
    return np.tile(pinhole(settings.fov, size, across=True), (len(track.frames), 1, 1)) if settings.fov else None


def sound_cameras(rollout: RolloutAnalysis, track: Track) -> Floats | None:
    """The given cameras. A broken file counts as none."""
    with suppress_broken():
        return given_cameras(rollout, track)
    return None


SIDECAR_TRACK = register(
    Input(name="sidecar_track", make=_read, files=("sidecars",), needs=(VIDEO,), may_use=(PROBES, OVERLAYS))
)
