"""The video, and the one pass over its frames."""

from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.readers.frames import Frame, FrameSource
from worldatlas_eval.readers.in_memory import path_of
from worldatlas_eval.readers.video import open_video
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.frame_pass import FramePass


def _open(rollout: RolloutAnalysis) -> FrameSource:
    resources = rollout.resources
    video = open_video(path_of(rollout.files.video), rollout.settings.fps, resources.pulse, resources.threads)
    _ = video.first_frame  # a video whose first frame does not decode is of no use to anything
    return video


def _first_frame(rollout: RolloutAnalysis) -> Frame:
    return rollout[VIDEO].first_frame


def _frame_pass(rollout: RolloutAnalysis) -> FramePass:
    return FramePass(rollout[VIDEO])


VIDEO = register(Input(name="video", word="video", make=_open, files=("video",)))
FIRST_FRAME = register(Input(name="first_frame", make=_first_frame, needs=(VIDEO,)))
FRAME_PASS = register(Input(name="frames", make=_frame_pass, needs=(VIDEO,)))
