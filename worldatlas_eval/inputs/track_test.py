"""The test of a sidecar against its video."""

import msgspec

from worldatlas_eval.core.errors import suppress_broken
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.inputs.probes import PROBES
from worldatlas_eval.inputs.scene_depth import DEPTH_READING
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.sidecar_track import SIDECAR_TRACK, sound_cameras
from worldatlas_eval.inputs.track_faults import Sidecar, TrackTest, compare_with_video, probe_plan
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.readers.depth import open_depth
from worldatlas_eval.rollout.analysis import RolloutAnalysis


def _sidecar(rollout: RolloutAnalysis) -> Sidecar:
    track, depth = rollout[SIDECAR_TRACK], None
    cameras = sound_cameras(rollout, track)
    with suppress_broken():
        # A compressed mask must be inflated from its start, which takes longer than all the rest.
        unmasked = open_depth(msgspec.structs.replace(rollout.files, mask=None), track)
        unmasked.verify()
        depth = unmasked
    return Sidecar(track, cameras, depth, rollout[DEPTH_READING].scene_depth)


def _announce(rollout: RolloutAnalysis) -> None:
    plan = probe_plan(rollout[SIDECAR_TRACK], rollout[VIDEO])
    rollout.announce(PROBES)
    rollout[PROBES].expect(plan)


def _test(rollout: RolloutAnalysis) -> TrackTest:
    _announce(rollout)
    return compare_with_video(rollout[SIDECAR], rollout)


SIDECAR = register(Input(name="sidecar", make=_sidecar, files=("sidecars",), needs=(SIDECAR_TRACK, DEPTH_READING)))
TRACK_TEST = register(
    Input(name="track_test", make=_test, needs=(VIDEO, SIDECAR), may_use=(PROBES, OVERLAYS), announce=_announce)
)


def require_sound_track(rollout: RolloutAnalysis) -> None:
    if rollout.files.poses and rollout.settings.refuse_wrong_tracks and (fault := rollout[TRACK_TEST].fault):
        raise fault


def expect_whole_track(rollout: RolloutAnalysis) -> bool:
    """Announces the test's frames, if there is a track that reaches both ends of the video.

    A loop closes at the very end of its video, so a track that stops short cannot stand in for the motion.
    """
    with suppress_broken():
        rollout.announce(TRACK_TEST)
        video = rollout[VIDEO]
        return not rollout[SIDECAR_TRACK].misses_an_end(video.frame_count, video.fps)
    return False


def has_whole_track(rollout: RolloutAnalysis) -> bool:
    return expect_whole_track(rollout) and not rollout[TRACK_TEST].fault
