"""Testing each leg's surfaces against what the other leg's depth maps saw along the same lines of sight."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Ints, Mask
from worldatlas_eval.geometry.cameras import back_project, transformed

LONG_SIDE = 128
VIEWS_PER_LEG = 16
_AROUND = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class DepthView:
    depth: Floats  # NaN where it is unknown
    camera: Floats
    pose: Floats


@dataclass(frozen=True)
class Verdicts:
    """Counts of one leg's points."""

    confirmed: int
    contradicted: int
    total: int

    @property
    def comparable(self) -> int:
        return self.confirmed + self.contradicted


class _Leg:
    """A point for every pixel of every view, in view and then row-major order. NaN marks unknown depth."""

    def __init__(self, views: Sequence[DepthView], origin: Floats) -> None:
        self.views, self._origin = views, origin
        points = []
        for view in views:
            columns, rows = np.meshgrid(*map(np.arange, view.depth.shape[::-1]))
            points.append(transformed(back_project(columns, rows, view.depth, view.camera), origin @ view.pose))
        self.points = np.reshape(points, (-1, 3)).astype(np.float32)
        self.depths = np.ravel([view.depth for view in views])

    def sightings(self, points: Floats, tolerance: float) -> Iterator[tuple[Ints, Ints, Mask, Mask]]:
        """For each view: the points in it, the pixels they fall on, and whether it saw past or short of them."""
        for number, view in enumerate(self.views):
            height, width = view.depth.shape
            to_pixels = view.camera @ np.linalg.inv(self._origin @ view.pose)[:3]
            u, v, z = to_pixels[:, :3].astype(np.float32) @ points.T + to_pixels[:, 3:].astype(np.float32)
            # The outermost pixels have no full neighbourhood.
            inside = np.flatnonzero((u > 0.5 * z) & (u < (width - 1.5) * z) & (v > 0.5 * z) & (v < (height - 1.5) * z))
            z = z[inside]
            pixels = np.rint(v[inside] / z).astype(int) * width + np.rint(u[inside] / z).astype(int)
            # A point agrees with any depth around its pixel, so that edges and slanted floors are no change.
            unknown = np.isnan(view.depth)
            nearest = cv2.erode(np.where(unknown, np.inf, view.depth), _AROUND).ravel()[pixels]
            farthest = cv2.dilate(np.where(unknown, 0, view.depth), _AROUND).ravel()[pixels]
            known = cv2.dilate(unknown.view(np.uint8), _AROUND).ravel()[pixels] == 0
            past, short = z * (1 + tolerance) < nearest, z > farthest * (1 + tolerance)
            yield inside[known], number * width * height + pixels[known], past[known], short[known]


def _votes(leg: _Leg, other: _Leg, tolerance: float) -> tuple[Array, Array, list[tuple[Ints, Ints]]]:
    """How many views confirm each point and how many saw through it, and which pixels hide which points."""
    confirming, denying = np.zeros((2, len(leg.points)), np.int16)
    hidden = []
    for points, pixels, past, short in other.sightings(leg.points, tolerance):
        confirming[points[~past & ~short]] += 1
        denying[points[past]] += 1
        hidden.append((points[short], pixels[short]))
    return confirming, denying, hidden


def judge_legs(
    first: Sequence[DepthView], second: Sequence[DepthView], tolerance: float, farthest: float
) -> tuple[Verdicts, Verdicts]:
    """The verdicts on each leg's points no deeper than `farthest`. All depth maps have one size."""
    origin = np.linalg.inv(first[0].pose)  # float32 would lose a room that lies far from the world's origin
    legs = _Leg(first, origin), _Leg(second, origin)
    votes = _votes(legs[0], legs[1], tolerance), _votes(legs[1], legs[0], tolerance)
    intruders = [denying > confirming for confirming, denying, _ in votes]
    verdicts = []
    for leg, (confirming, denying, hidden), intruder in zip(legs, votes, intruders[::-1], strict=True):
        # Being hidden is no excuse if what hides the point stands where this leg saw empty space.
        for points, pixels in hidden:
            denying[points[intruder[pixels]]] += 1
        counted = leg.depths <= farthest
        confirmed = counted & (confirming > denying)
        contradicted = counted & ~confirmed & (denying > 0)
        verdicts.append(Verdicts(int(confirmed.sum()), int(contradicted.sum()), int(counted.sum())))
    return verdicts[0], verdicts[1]
