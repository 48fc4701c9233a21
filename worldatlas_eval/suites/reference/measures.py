"""How alike a frame and its reference are. All but `aligned` are as papers quote them: on whole frames."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeAlias

import cv2
import numpy as np
from msgspec import Meta

from worldatlas_eval.core.arrays import Image
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.imaging import appearance
from worldatlas_eval.imaging.alignment import Likeness, Visit, best_likeness, comparable_part
from worldatlas_eval.imaging.ssim import WINDOW
from worldatlas_eval.inputs.reference import REFERENCE
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.streams import StreamFrame
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.rollout.analysis import RolloutAnalysis

MAX_PSNR = 100.0  # equal frames have no finite one
SMALLEST_SIDE = 32

Measure: TypeAlias = Callable[[StreamFrame], float]
Side = Annotated[int, Meta(ge=SMALLEST_SIDE, le=8192)]


@dataclass(frozen=True, kw_only=True)
class SizeSettings(Settings):
    compare_size: tuple[Side, Side] | None


class Measures:
    """There is one of these for a rollout, so that metrics which use the same measure share its values."""

    def __init__(self, rollout: RolloutAnalysis) -> None:
        self._reference, self._resources = rollout[REFERENCE][VIDEO], rollout.resources
        self._stated_size: tuple[int, int] | None = rollout.settings.compare_size
        self.size = self._stated_size or self._reference.size

    def psnr(self, frame: StreamFrame) -> float:
        frame.measured(self._pictures)
        return frame.measured(self._psnr)

    def ssim(self, frame: StreamFrame) -> float:
        self._require_room()
        frame.measured(self._pictures)
        return frame.measured(self._ssim)

    def dino(self, frame: StreamFrame) -> float:
        frame.measured(self._pictures)
        return appearance.cosine(frame.features("dino", self._made), frame.features("dino", self._truth))

    def lpips(self, frame: StreamFrame) -> float:
        self._require_room()
        frame.measured(self._pictures)
        return float(frame.features("lpips", self._stacked))

    def _require_room(self) -> None:
        if min(self.size) < SMALLEST_SIDE:
            raise invalid(self._reference.path, f"its frames are under {SMALLEST_SIDE} pixels on a side.")

    def _pictures(self, frame: StreamFrame) -> tuple[Image, Image]:
        """The rollout's and the reference's at one size, so that every model is judged at the same."""
        made, truth = frame.rgb(), frame.reference.rgb()
        if self._stated_size:
            return _cropped_to(made, self.size), _cropped_to(truth, self.size)
        if frame.size != frame.reference.size:
            shrinks = np.prod(frame.size) > np.prod(frame.reference.size)
            made = cv2.resize(made, frame.reference.size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
        return made, truth

    def _made(self, frame: StreamFrame) -> Image:
        return frame.measured(self._pictures)[0]

    def _truth(self, frame: StreamFrame) -> Image:
        return frame.measured(self._pictures)[1]

    def _stacked(self, frame: StreamFrame) -> Image:
        return np.stack(frame.measured(self._pictures))

    def _psnr(self, frame: StreamFrame) -> float:
        error = appearance.mean_squared_error(*frame.measured(self._pictures))
        return min(-10 * math.log10(error), MAX_PSNR) if error else MAX_PSNR

    def _ssim(self, frame: StreamFrame) -> float:
        inner = slice(WINDOW // 2, -(WINDOW // 2))  # where the window lies inside the frame
        return float(self._resources.ssim_map(*frame.measured(self._pictures))[inner, inner].mean(dtype=np.float64))


def _cropped_to(picture: Image, size: tuple[int, int]) -> Image:
    """Its middle in the shape of `size`, resized bilinearly with no antialiasing."""
    height, width = picture.shape[:2]
    kept_width, kept_height = min(width, height * size[0] // size[1]), min(height, width * size[1] // size[0])
    left, top = (width - kept_width) // 2, (height - kept_height) // 2
    return cv2.resize(picture[top : top + kept_height, left : left + kept_width], size, interpolation=cv2.INTER_LINEAR)


def _aligned(rollout: RolloutAnalysis) -> Measure:
    """The reference says what is fixed to the screen, so that every model is judged on the same pixels."""
    screen, size = rollout[REFERENCE][OVERLAYS], rollout[REFERENCE][THUMBNAILS].size
    window, scenery = screen.window(size), screen.inside(size)
    inner_area = max(comparable_part(scenery.mask).sum(), 1)

    def merit(likeness: Likeness) -> float:
        # What the rollout should show and does not is missing, however well the rest matches.
        return (likeness.score() or 0.0) * float(likeness.comparable.sum() / inner_area)

    def aligned(frame: StreamFrame) -> float:
        made, truth = (Visit(one.small(size)[window], scenery) for one in (frame, frame.reference))
        return merit(best_likeness(made, truth, np.eye(3), merit)[0])

    return lambda frame: frame.measured(aligned)


MEASURES = register(Input(name="measures", make=Measures, needs=(REFERENCE, VIDEO), settings=SizeSettings))
ALIGNED_MEASURE = register(
    Input(name="aligned_measure", make=_aligned, needs=(REFERENCE,), may_use=(OVERLAYS,), checked=False)
)
