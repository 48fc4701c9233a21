"""The camera's motion beside its command, and the revisits that follow from both."""

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.obedience import Obedience
from worldatlas_eval.inputs.camera_path import CAMERA_PATH
from worldatlas_eval.inputs.command import COMMAND, has_command
from worldatlas_eval.inputs.revisits import VISITS, Findings, find_revisits
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.questions import BACK_WITHIN, Questions

SURELY_BACK = 1 - BACK_WITHIN


def _obedience(rollout: RolloutAnalysis) -> Obedience:
    if rollout[VIDEO].frame_count < 3:
        raise NotApplicable("too_few_frames", f"{rollout[VIDEO].path} has too few frames to carry out a command.")
    return Obedience(rollout[CAMERA_PATH].path, rollout[COMMAND])


def _questions(rollout: RolloutAnalysis) -> Questions | None:
    return Questions(rollout[OBEDIENCE]) if has_command(rollout) and len(rollout[OBEDIENCE].revisits) else None


def _findings(rollout: RolloutAnalysis) -> Findings:
    asked = rollout[QUESTIONS] if rollout[QUESTIONS] and rollout[COMMAND].velocities is not None else None
    return find_revisits(rollout, *((asked.among, asked.first_visits) if asked else ()))


def _way_back(rollout: RolloutAnalysis) -> float | None:
    obedience = rollout[OBEDIENCE]
    if (by_track := obedience.share_of_way_back) is None or by_track >= SURELY_BACK:
        return by_track
    # One camera sees no scale, so a track can miss a return that the pictures prove.
    confirmed = [one for one in rollout[FINDINGS].revisits if one.pose is not None]
    return max([by_track, *(obedience.way_back_to(one.partner, one.place) for one in confirmed)])


OBEDIENCE = register(Input(name="obedience", make=_obedience, needs=(COMMAND, CAMERA_PATH)))
QUESTIONS = register(Input(name="questions", make=_questions, may_use=(OBEDIENCE,), checked=False))
FINDINGS = register(Input(name="findings", make=_findings, needs=(VISITS, CAMERA_PATH, QUESTIONS)))
WAY_BACK = register(Input(name="way_back", make=_way_back, needs=(OBEDIENCE, FINDINGS)))
