"""Cutting followed corners into strides between keyframes, and telling turns on the spot from walks."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pykdtree.kdtree import KDTree

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.geometry.cameras import pinhole
from worldatlas_eval.geometry.motion import fit_turns, rays_of
from worldatlas_eval.odometry.tracking import MIN_FOLLOWED, Sighting

STRIDE_PIXELS = 32.0
STRIDE_SECONDS = 1.5
STILL_PIXELS = 0.2
# Under noise, neighbouring corners differ by 1.4 times as much as they move.
NOISE_SHARE = 0.8
LEAST_ERROR_PIXELS = 0.1
# A stride is a turn if a rotation leaves less error than this, plus a share of how far its corners moved.
TURN_ERROR_PIXELS = 0.12
TURN_ERROR_SHARE = 0.01
MAX_TURN_ERROR_SHARE = 0.06
ROUGH_TURN_ERROR_SHARE = 0.08
ROUGHNESS_ALLOWED = 5.0
# A shorter walk amid turns is something that moved in the scene, unless a turn explains this little of it.
MIN_WALK_SECONDS, PLAIN_WALK_ERROR_SHARE = 1.0, 0.25
FIELDS_OF_VIEW = (30.0, 140.0)
STRIDES_FOR_FOCAL, CORNERS_FOR_FOCAL = 24, 100
FOCAL_ROUNDS, FOCALS_IN_A_ROUND = 4, 7  # this finds it to within 0.4 degrees

Kind = Literal["still", "turn", "walk", "lost"]


@dataclass(frozen=True)
class Stride:
    start: int  # places among the sightings
    stop: int
    seconds: float
    before: Floats  # pixels of the corners followed all the way; none if tracking was lost
    after: Floats

    @property
    def flow(self) -> float:
        return float(np.median(np.hypot(*(self.after - self.before).T))) if len(self.before) else 0.0

    @property
    def is_noise(self) -> bool:
        """Grain and ripples move each corner its own way. A camera moves neighbours alike."""
        moves = self.after - self.before
        neighbours = KDTree(self.before).query(self.before, 2)[1][:, 1]
        return bool(np.median(np.hypot(*(moves - moves[neighbours]).T)) > NOISE_SHARE * self.flow)

    def as_turn(self, camera: Floats) -> tuple[Floats, float]:
        """The rotation that best explains the stride, and the median error that it leaves, in pixels."""
        rotations, errors = self.as_turns([camera])
        return rotations[0], float(errors[0])

    def as_turns(self, cameras: Sequence[Floats]) -> tuple[Floats, Floats]:
        """The same under each camera."""
        rays, seen = (np.array([rays_of(pixels, one) for one in cameras]) for pixels in (self.before, self.after))
        focals = np.array([camera[0, 0] for camera in cameras])
        rotations, errors = fit_turns(rays, seen, LEAST_ERROR_PIXELS / focals)
        return rotations, errors * focals


def cut_strides(sightings: Sequence[Sighting], fps: float) -> list[Stride]:
    """Each stride runs until there is enough motion to measure, or too few corners are left."""
    strides: list[Stride] = []
    start = 0
    while start < len(sightings) - 1:
        key = sightings[start]
        stride = Stride(
            start, start + 1, (sightings[start + 1].frame - key.frame) / fps, key.pixels[:0], key.pixels[:0]
        )
        for stop in range(start + 1, len(sightings)):
            _, before, after = key.shared_with(sightings[stop])
            if len(before) < (MIN_FOLLOWED if stop == start + 1 else max(MIN_FOLLOWED, 0.5 * len(key.ids))):
                break
            stride = Stride(start, stop, (sightings[stop].frame - key.frame) / fps, before, after)
            if stride.flow >= STRIDE_PIXELS or stride.seconds >= STRIDE_SECONDS:
                break
        strides.append(stride)
        start = stride.stop
    return strides


def estimate_field_of_view(strides: Sequence[Stride], size: tuple[int, int]) -> float | None:
    """From turns, in which the edges of the picture move faster than its middle. Walking straight does not show it."""
    wide = [stride for stride in strides if stride.flow >= STRIDE_PIXELS / 3]
    estimates = []
    for stride in wide[:: len(wide) // STRIDES_FOR_FOCAL + 1]:
        degrees, error = _best_field_of_view(stride, size)
        if error <= ROUGH_TURN_ERROR_SHARE * stride.flow and FIELDS_OF_VIEW[0] + 1 < degrees < FIELDS_OF_VIEW[1] - 1:
            estimates.append(degrees)
    return float(np.median(estimates)) if estimates else None


def _best_field_of_view(stride: Stride, size: tuple[int, int]) -> tuple[float, float]:
    """In degrees, with the error that it leaves. Each round tries a finer grid around the best of the last."""
    some = spread(len(stride.before), CORNERS_FOR_FOCAL)
    stride = replace(stride, before=stride.before[some], after=stride.after[some])
    low, high = FIELDS_OF_VIEW
    for _ in range(FOCAL_ROUNDS):
        tried = np.linspace(low, high, FOCALS_IN_A_ROUND)
        errors = stride.as_turns([pinhole(degrees, size) for degrees in tried])[1]
        best = int(errors.argmin())
        low, high = tried[max(best - 1, 0)], tried[min(best + 1, len(tried) - 1)]
    return float(tried[best]), float(errors[best])


def classify(strides: Sequence[Stride], camera: Floats) -> list[Kind]:
    errors = [stride.as_turn(camera)[1] if len(stride.before) else 0.0 for stride in strides]
    # Generated video is never quite rigid, so the video's own clearest turns set the standard.
    shares = [error / one.flow for one, error in zip(strides, errors, strict=True) if one.flow >= STRIDE_PIXELS / 3]
    shares = [share for share in shares if share <= ROUGH_TURN_ERROR_SHARE]
    allowed = np.clip(ROUGHNESS_ALLOWED * np.median(shares or [0]), TURN_ERROR_SHARE, MAX_TURN_ERROR_SHARE)

    def kind(stride: Stride, error: float) -> Kind:
        if not len(stride.before):
            return "lost"
        if stride.flow <= STILL_PIXELS or stride.is_noise:
            return "still"
        return "turn" if error <= TURN_ERROR_PIXELS + allowed * stride.flow else "walk"

    kinds: list[Kind] = []
    for found, run in itertools.groupby(zip(strides, errors, strict=True), lambda both: kind(*both)):
        group, left_over = zip(*run, strict=True)
        flow = sum(stride.flow for stride in group)
        plain = flow >= STRIDE_PIXELS / 3 and sum(left_over) >= PLAIN_WALK_ERROR_SHARE * flow
        brief = sum(stride.seconds for stride in group) < MIN_WALK_SECONDS and len(group) < len(strides)
        kinds += ["turn" if found == "walk" and brief and not plain else found] * len(group)
    return kinds
