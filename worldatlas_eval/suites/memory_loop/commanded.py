"""The camera's motion beside its command."""

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.camera_path import share_of_way_back
from worldatlas_eval.geometry.obedience import Obedience
from worldatlas_eval.inputs.camera_path import CAMERA_PATH
from worldatlas_eval.inputs.command import COMMAND
from worldatlas_eval.inputs.recall import EVIDENCE
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.recall.commanded_revisits import BACK_WITHIN
from worldatlas_eval.rollout.analysis import RolloutAnalysis


def _obedience(rollout: RolloutAnalysis) -> Obedience:
    if rollout[VIDEO].frame_count < 3:
        raise NotApplicable("too_few_frames", f"{rollout[VIDEO].path} has too few frames to carry out a command.")
    return Obedience(rollout[CAMERA_PATH], rollout[COMMAND])


def _way_back(rollout: RolloutAnalysis) -> float | None:
    """The share of it that the camera came, on the command's longest excursion."""
    obedience = rollout[OBEDIENCE]
    by_path = obedience.share_of_way_back
    if by_path is None or by_path >= 1 - BACK_WITHIN:
        return by_path
    # One camera sees no scale, so a path can miss a return that the pictures prove.
    start = obedience.start_of_longest_excursion
    return max(by_path, share_of_way_back(rollout[EVIDENCE].sightlines(start).distance[start:]))


OBEDIENCE = register(Input(name="obedience", make=_obedience, needs=(COMMAND, CAMERA_PATH)))
WAY_BACK = register(Input(name="way_back", make=_way_back, needs=(OBEDIENCE, EVIDENCE)))
