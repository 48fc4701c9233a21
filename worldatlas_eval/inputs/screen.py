"""Which of a video's pixels show scenery, and which are fixed to the screen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Image, Mask
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.settings import Crop
from worldatlas_eval.imaging import overlays
from worldatlas_eval.inputs.probes import PROBES
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.odometry.probes import Probe
from worldatlas_eval.rollout.analysis import RolloutAnalysis

NO_CROP: Crop = (0.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Screen:
    crop: Crop = NO_CROP
    overlay: Mask | None = None  # over what the crop leaves, at a small size
    source: str = "video"

    @property
    def is_plain(self) -> bool:
        return not any(self.crop) and self.overlay is None

    def window(self, size: tuple[int, int]) -> tuple[slice, slice]:
        """The rows and columns that the crop leaves of a frame of this size."""
        left, top, right, bottom = (round(share * side) for share, side in zip(self.crop, size * 2, strict=True))
        return slice(top, max(size[1] - bottom, top + 1)), slice(left, max(size[0] - right, left + 1))

    def scenery(self, size: tuple[int, int]) -> Mask:
        mask = np.zeros(size[::-1], bool)
        inside = mask[self.window(size)]
        inside[:] = (
            self.overlay is None
            or cv2.resize(self.overlay.view(np.uint8), inside.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) == 0
        )
        return mask

    def inside(self, size: tuple[int, int]) -> overlays.Scenery:
        """The scenery of what the crop leaves."""
        return overlays.Scenery(self.scenery(size)[self.window(size)].copy())

    def details(self) -> dict[str, Any]:
        """Lengths are shares of the frame. An overlay's box is its left, top, right and bottom."""
        left, top, right, bottom = self.crop
        boxes, share = [], 0.0
        if self.overlay is not None:
            extent = np.array([1 - left - right, 1 - top - bottom])
            stats = cv2.connectedComponentsWithStats(self.overlay.view(np.uint8))[2][1:]
            corners = np.stack([stats[:, :2], stats[:, :2] + stats[:, 2:4]], axis=1)
            boxes = (corners / self.overlay.shape[::-1] * extent + (left, top)).reshape(-1, 4).round(3).tolist()
            share = float(self.overlay.mean() * extent.prod())
        crop = [round(side, 4) for side in self.crop]
        return {"source": self.source, "crop": crop, "overlays": boxes, "overlay_share": round(share, 4)}


def find_screen(spread: Sequence[Image], probes: Sequence[Probe], pictures: Mapping[int, Image]) -> Screen:
    """From small frames: some that are `spread` over the video, and the `pictures` at the ends of the probes."""
    height, width = spread[0].shape[:2]
    left, top, right, bottom = overlays.find_bars(spread)
    crop = left / width, top / height, right / width, bottom / height
    window, corner = Screen(crop).window((width, height)), np.array([left, top], np.float32)
    steps = [
        overlays.Step(pictures[one.first][window], pictures[one.last][window], one.before - corner, one.after - corner)
        for one in probes
    ]
    overlay = overlays.find_overlays([picture[window] for picture in spread], steps)
    return Screen(crop, overlay if overlay.any() else None)


def _announce_search(rollout: RolloutAnalysis) -> None:
    if rollout.settings.crop is None:
        rollout.announce(PROBES)


def _overlays(rollout: RolloutAnalysis) -> Screen:
    if rollout.settings.crop is not None:
        return Screen(rollout.settings.crop, source="config")
    probes = rollout[PROBES]
    pictures = probes.pictures(probes.usual_plan)
    spread = [pictures[numbers[0]] for numbers in probes.usual_plan]
    return find_screen(spread, probes.follow(probes.usual_plan), pictures)


def _announce_if_ignored(rollout: RolloutAnalysis) -> None:
    if rollout.settings.ignore_overlays:
        rollout.announce(OVERLAYS)


def _screen(rollout: RolloutAnalysis) -> Screen:
    return rollout[OVERLAYS] if rollout.settings.ignore_overlays or rollout.settings.crop else Screen()


def _details(rollout: RolloutAnalysis) -> Details:
    return {} if rollout[SCREEN].is_plain else {"screen": rollout[SCREEN].details()}


# All that is fixed to the screen, whatever the config. Our own metrics leave it out.
OVERLAYS = register(
    Input(name="overlays", make=_overlays, needs=(VIDEO,), may_use=(PROBES,), announce=_announce_search)
)
# What the config has the official metrics leave out.
SCREEN: Input[Screen] = register(
    Input(name="screen", make=_screen, may_use=(OVERLAYS,), announce=_announce_if_ignored, details=_details)
)


def known_from(details: Mapping[str, Details]) -> dict[Input[Any], Screen]:
    """What a record's details spare a second search for. They have the crop, but not the overlays' exact shapes."""
    stored = next((found["screen"] for found in details.values() if "screen" in found), None)
    if stored and stored["overlays"]:
        return {}
    return {OVERLAYS: Screen(tuple(stored["crop"])) if stored else Screen()}
