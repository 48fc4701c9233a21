"""The reference: the video that the model should have shown."""

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.settings import LOCAL_KEYS
from worldatlas_eval.rollout.analysis import RolloutAnalysis


def _reference(rollout: RolloutAnalysis) -> RolloutAnalysis:
    """Its analysis. Settings that describe one model's files do not hold for it."""
    if not rollout.files.reference:
        raise NotApplicable("missing_reference", f"--reference has no video with the name of {rollout.files.video}.")
    return rollout.beside(rollout.files.reference, estimators=(), **dict.fromkeys(LOCAL_KEYS))


REFERENCE = register(
    Input(
        name="reference",
        word="reference",
        make=_reference,
        files=("reference",),
        hand_over=lambda reference, reader: reader.of_other(reference),
    )
)
