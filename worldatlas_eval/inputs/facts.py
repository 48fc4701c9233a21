"""What every record says about its video, whatever is scored."""

from contextlib import suppress

import msgspec
import numpy as np

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.likeness import SKETCH_FRAMES, SKETCH_SIZE, are_alike, moves
from worldatlas_eval.core.registry import register, suite_named
from worldatlas_eval.inputs.reference import REFERENCE
from worldatlas_eval.inputs.video import FIRST_FRAME, FRAME_PASS, VIDEO
from worldatlas_eval.readers.frames import Frame, frames_at
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.outcome import VideoFacts

OPENING_SIZE = (8, 4)
# FFmpeg is coarse at shrinking to a few pixels, so it stops at this many across each cell, and numpy averages those.
CELL_PIXELS = 8


def _cells(frame: Frame) -> bytes:
    across, down = SKETCH_SIZE
    grey = frame.grey((across * CELL_PIXELS, down * CELL_PIXELS))
    cells = grey.reshape(down, CELL_PIXELS, across, CELL_PIXELS).mean(axis=(1, 3))
    return bytes(np.rint(cells).astype(np.uint8))


class _Sketcher:
    """Takes the few frames that a video is known by from the one pass."""

    def __init__(self, rollout: RolloutAnalysis) -> None:
        last = rollout[VIDEO].frame_count - 1
        self.numbers = [round(last * place / (SKETCH_FRAMES - 1)) for place in range(SKETCH_FRAMES)]
        self.cells: dict[int, bytes] = {}
        rollout[FRAME_PASS].announce(self)

    def begin(self) -> None:
        self.cells = {}

    def take(self, number: int, frame: Frame) -> None:
        self.cells[number] = _cells(frame)


def _brief_facts(rollout: RolloutAnalysis) -> VideoFacts:
    video = rollout[VIDEO]
    opening = rollout[FIRST_FRAME].grey(OPENING_SIZE).tobytes()
    return VideoFacts(video.frame_count, round(video.frame_count / video.fps, 3), opening)


def _facts(rollout: RolloutAnalysis) -> VideoFacts:
    facts, sketcher = rollout[BRIEF_FACTS], rollout[_SKETCHER]
    with suppress(NotApplicable):  # a video that is damaged further on still has its length
        rollout[FRAME_PASS].feed(sketcher)
        if moves(sketch := b"".join(sketcher.cells[number] for number in sketcher.numbers)):
            facts = msgspec.structs.replace(facts, sketch=sketch)
            facts = msgspec.structs.replace(facts, is_reference=_is_reference(rollout, sketcher))
    return facts


def _is_reference(rollout: RolloutAnalysis, sketcher: _Sketcher) -> bool:
    """A reference that is the ceiling has records of its own, and is compared as any model's videos are."""
    if suite_named(rollout.sample.suite).reference != "truth":
        return False
    reference = rollout[REFERENCE][VIDEO]

    def is_same(number: int, start: int) -> bool:
        theirs = start + number
        return theirs < reference.frame_count and are_alike(
            sketcher.cells[number], _cells(frames_at(reference, [theirs])[theirs])
        )

    # One frame at a time: a model's video differs by the second, and then no more of the reference is decoded.
    starts = {0, rollout.settings.context_frames, rollout.sample.context_frames or 0}
    return any(all(is_same(number, start) for number in sketcher.numbers) for start in starts)


_SKETCHER = register(Input(name="sketcher", make=_Sketcher, needs=(VIDEO, FRAME_PASS)))
# Those that need only the first frame.
BRIEF_FACTS = register(Input(name="brief_facts", make=_brief_facts, needs=(VIDEO, FIRST_FRAME)))
FACTS = register(
    Input(
        name="facts",
        make=_facts,
        needs=(BRIEF_FACTS, _SKETCHER),
        may_use=(REFERENCE,),
        announce=lambda rollout: rollout[_SKETCHER],
    )
)
