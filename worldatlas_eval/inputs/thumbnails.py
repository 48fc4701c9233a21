"""Frames at the small size at which overlays are found and revisits are compared."""

from collections.abc import Iterable

from worldatlas_eval.core.arrays import Image
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.sampling import longer_side_to
from worldatlas_eval.imaging import alignment
from worldatlas_eval.inputs.video import FRAME_PASS, VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.frame_pass import SmallFrames


class Thumbnails:
    def __init__(self, rollout: RolloutAnalysis) -> None:
        self.size = longer_side_to(rollout[VIDEO].size, alignment.LONG_SIDE)
        self._pass = rollout[FRAME_PASS]
        self._requests: dict[frozenset[int], SmallFrames] = {}

    def expect(self, numbers: Iterable[int]) -> SmallFrames:
        """Announces frames that will be asked for."""
        key = frozenset(map(int, numbers))
        request = self._requests.setdefault(key, SmallFrames(key, self.size))
        self._pass.announce(request)
        return request

    def at(self, numbers: Iterable[int]) -> dict[int, Image]:
        request = self.expect(numbers)
        self._pass.feed(request)
        return request.pictures


THUMBNAILS = register(Input(name="thumbnails", make=Thumbnails, needs=(VIDEO, FRAME_PASS)))
