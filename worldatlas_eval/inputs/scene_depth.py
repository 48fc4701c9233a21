"""How far away the scene is, in the poses' unit. It tells a step from a journey."""

from dataclasses import dataclass

import msgspec
import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import TRANSIENT, NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.inputs.sidecar_track import SIDECAR_TRACK
from worldatlas_eval.readers.depth import open_depth
from worldatlas_eval.rollout.analysis import RolloutAnalysis


@dataclass(frozen=True)
class DepthReading:
    scene_depth: float | None
    errors: list[NotApplicable]  # met on the way to it


def scene_depth_of(depth: Floats) -> float | None:
    """The lower quartile of a map's valid depths, if it has any."""
    valid = depth[~np.isnan(depth)]
    return float(np.percentile(valid, 25)) if len(valid) else None


def _read(rollout: RolloutAnalysis) -> DepthReading:
    """From the first row that has valid depth."""
    errors: list[NotApplicable] = []
    if not rollout.files.depth:
        return DepthReading(None, errors)
    # A damaged mask or tail leaves the first row as it was, so it costs the pose metrics nothing.
    for files in dict.fromkeys([rollout.files, msgspec.structs.replace(rollout.files, mask=None)]):
        try:
            track = rollout[SIDECAR_TRACK]
            for depth in open_depth(files, track).maps(range(len(track.frames))):
                rollout.resources.pulse()
                if found := scene_depth_of(depth):
                    return DepthReading(found, errors)
            break
        except NotApplicable as error:
            if error.code in TRANSIENT:
                raise
            errors.append(error)
    return DepthReading(None, errors)


def _scene_depth(rollout: RolloutAnalysis) -> float | None:
    return rollout[DEPTH_READING].scene_depth


DEPTH_READING = register(Input(name="depth_reading", make=_read, files=("sidecars",), may_use=(SIDECAR_TRACK,)))
SCENE_DEPTH = register(Input(name="scene_depth", word="poses", make=_scene_depth, needs=(DEPTH_READING,)))
