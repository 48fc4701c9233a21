"""Depth. Its usual source is the sidecar."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.inputs.cameras import CAMERAS
from worldatlas_eval.inputs.scene_depth import scene_depth_of
from worldatlas_eval.inputs.screen import SCREEN
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.readers.depth import open_depth
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.rollout.analysis import RolloutAnalysis

# From rising frame numbers, each of which has a pose, to their maps of z-depth. NaN is where a map is not valid.
DepthMaps: TypeAlias = Callable[[Sequence[int]], Iterable[Floats]]


def _from_sidecar(rollout: RolloutAnalysis) -> DepthMaps:
    track = rollout[TRACK]
    stored = open_depth(rollout.files, track)
    stored.verify()
    return lambda frames: stored.maps(np.searchsorted(track.frames, frames).tolist())


def _vet(rollout: RolloutAnalysis) -> None:
    """`check` estimates no poses, and can tell this all the same."""
    if rollout.is_estimated(TRACK):
        raise NotApplicable("missing_depth", f"Poses estimated from {rollout.files.video} come with no dense depth.")


DEPTH = register(
    Input(name="depth", sidecar="depth", make=_from_sidecar, files=("sidecars",), needs=(TRACK,), vet=_vet)
)


class DepthViews:
    """Depth maps with their intrinsics, in the track's unit and without what is fixed to the screen."""

    def __init__(self, rollout: RolloutAnalysis) -> None:
        self._rollout, self._maps, self._track = rollout, rollout[DEPTH], rollout[TRACK]
        self._cameras, self._screen, self._video = rollout[CAMERAS], rollout[SCREEN], rollout[VIDEO]
        self.name = rollout.files.depth or f"The depth of {rollout.files.video}"  # for messages
        first = next(iter(self._maps([int(self._track.frames[0])])))
        width, height = self._video.size
        if (width - height) * (first.shape[1] - first.shape[0]) < 0:
            sizes = f"{first.shape[1]} x {first.shape[0]}, but {self._video.path} is {width} x {height}"
            raise invalid(Path(self.name), f"the depth is turned on its side: it is {sizes}.")
        # An estimated track has no unit but the scene's depth.
        self._unit = (scene_depth_of(first) or 1.0) if self._track.source == "estimated" else None

    def __call__(self, rows: Sequence[int]) -> Iterator[tuple[Floats, Floats]]:
        """For rising track rows: the depth map, NaN where it is not valid, and the intrinsics on its grid."""
        for row, depth in zip(rows, self._maps(self._track.frames[rows].tolist()), strict=True):
            self._rollout.resources.pulse()
            size = depth.shape[1], depth.shape[0]
            if self._unit:
                depth = depth / self._unit
            if not self._screen.is_plain:
                depth = np.where(self._screen.scenery(size), depth, np.nan)
            yield depth, on_grid(self._cameras[row], self._video.size, size)


DEPTH_VIEWS = register(
    Input(name="depth_views", word="depth", make=DepthViews, needs=(VIDEO, SCREEN, TRACK, DEPTH, CAMERAS))
)
