"""The intrinsics, as (N, 3, 3) matrices in video pixels for the track's rows."""

import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.inputs.sidecar_track import given_cameras
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.inputs.track_test import TRACK_TEST
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis


def _given(rollout: RolloutAnalysis) -> Floats | None:
    return given_cameras(rollout, rollout[TRACK])


def _fitted(rollout: RolloutAnalysis) -> Floats:
    """Those under which the track best explains the video's motion."""
    return on_grid(rollout[TRACK_TEST].agreement.claim.cameras, rollout[THUMBNAILS].size, rollout[VIDEO].size)


def _cameras(rollout: RolloutAnalysis) -> Floats:
    given = rollout[GIVEN_CAMERAS]
    return rollout[FITTED_CAMERAS] if given is None else given


def _details(rollout: RolloutAnalysis) -> Details:
    if rollout.is_estimated(TRACK) or rollout[GIVEN_CAMERAS] is not None:
        return {}
    half_width, focal = rollout[VIDEO].size[0] / 2, rollout[FITTED_CAMERAS][0, 0, 0]
    return {"estimated_fov_degrees": round(np.degrees(2 * np.arctan(half_width / focal)), 1)}


GIVEN_CAMERAS = register(Input(name="given_cameras", make=_given, files=("sidecars",), needs=(VIDEO, TRACK)))
FITTED_CAMERAS = register(Input(name="fitted_cameras", make=_fitted, needs=(TRACK_TEST, THUMBNAILS), estimated=True))
CAMERAS = register(
    Input(
        name="cameras",
        word="intrinsics",
        make=_cameras,
        needs=(GIVEN_CAMERAS,),
        may_use=(FITTED_CAMERAS,),
        details=_details,
    )
)
