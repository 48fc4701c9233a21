"""What every record says about its video, whatever is scored."""

from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.inputs.video import FIRST_FRAME, VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.outcome import VideoFacts

OPENING_SIZE = (8, 4)


def _facts(rollout: RolloutAnalysis) -> VideoFacts:
    video = rollout[VIDEO]
    opening = rollout[FIRST_FRAME].grey(OPENING_SIZE).tobytes()
    return VideoFacts(video.frame_count, round(video.frame_count / video.fps, 3), opening)


FACTS = register(Input(name="facts", make=_facts, needs=(VIDEO, FIRST_FRAME)))
