"""The camera's track. Its usual source is the sidecar."""

from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.registry import register
from worldatlas_eval.inputs.sidecar_track import SIDECAR_TRACK
from worldatlas_eval.inputs.track_test import TRACK_TEST, require_sound_track
from worldatlas_eval.readers.track import Track
from worldatlas_eval.rollout.analysis import RolloutAnalysis


def _from_sidecar(rollout: RolloutAnalysis) -> Track:
    return rollout[SIDECAR_TRACK]


def _details(rollout: RolloutAnalysis) -> Details:
    test = rollout[TRACK_TEST]
    is_let_through = test.fault and not rollout.settings.refuse_wrong_tracks
    return {"track_test": test.details()} | (
        {"warnings": [test.fault.message]} if test.fault and is_let_through else {}
    )


TRACK = register(
    Input(
        name="track",
        word="poses",
        sidecar="poses",
        make=_from_sidecar,
        needs=(SIDECAR_TRACK, TRACK_TEST),
        vet=require_sound_track,
        details=_details,
    )
)
