"""Comparing two frames, cell by cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Mask
from worldatlas_eval.geometry.depth_maps import GRID
from worldatlas_eval.imaging.alignment import (
    MIN_DETAILED,
    Likeness,
    Match,
    Visit,
    best_of,
    compare_visits,
    match_visits,
)
from worldatlas_eval.recall.sightlines import Sightlines

# From this score on, the path has aligned two frames well enough, and no features are matched.
WELL_ALIGNED = 0.9
# The rim of a frame cannot be compared, so a little less is than the path expects.
MOST_OF_IT = 0.67
# A cell has changed if this share of it has.
CHANGED_SHARE = 0.4


@dataclass(frozen=True)
class Comparison:
    """On the cells of one frame. Each array has shares of a cell's area."""

    same: Floats
    telling: Floats  # with something to see: detail, or a change of colour
    compared: Floats  # in sight in both frames
    homography: Floats  # to the other frame, in shares of their sides

    def score(self, weights: Array | float = 1.0) -> float:
        """The share that is the same. Two blank pictures score 0."""
        telling = max(float((self.telling * weights).sum()), MIN_DETAILED * float((self.compared * weights).sum()))
        return float((self.same * weights).sum()) / telling if telling else 0.0

    def share_to_go_by(self, cells: Mask) -> float:
        """From 0 to 1. It is less than 1 only where both pictures are all but blank, which proves nothing."""
        compared = float(self.compared[cells].sum())
        return min(float(self.telling[cells].sum()) / (MIN_DETAILED * compared), 1.0) if compared else 1.0

    @property
    def same_by_cell(self) -> Floats:
        """From 0 to 1. What is plain, or is out of sight, has lost nothing."""
        return 1 - (self.telling - self.same) / np.maximum(self.compared, 0.5)

    @property
    def is_same(self) -> Mask:
        return self.same > (1 - CHANGED_SHARE / 2) * np.maximum(self.compared, 0.5)

    @property
    def changed(self) -> Mask:
        return self.same_by_cell < 1 - CHANGED_SHARE


class Comparer:
    """Frames are known by their rows. Each pair is compared once."""

    def __init__(self, visits: Sequence[Visit]) -> None:
        self.visits = visits
        self.to_pixels = to_pixels_of(visits[0].scenery)
        self.scenery = by_cell(visits[0].scenery)  # the share of each cell that is no overlay
        self._matches: dict[tuple[int, int], Match | None] = {}
        self._compared: dict[tuple[int, int, bytes], Comparison] = {}

    def in_pixels(self, homography: Floats) -> Floats:
        """From one in shares of the frame's sides."""
        found: Floats = self.to_pixels @ homography @ np.linalg.inv(self.to_pixels)
        return found

    def match(self, row: int, other: int) -> Match | None:
        """Its `revisit_points` are the row's, and its `first_points` the other's."""
        if (row, other) not in self._matches:
            self._matches[row, other] = match_visits(self.visits[other], self.visits[row])
        return self._matches[row, other]

    def under_match(self, row: int, other: int) -> Comparison | None:
        """Aligned by matched features, if there are any."""
        match = self.match(row, other)
        return self._under(row, other, match.homography) if match else None

    def compare(self, lines: Sightlines, other: int) -> Comparison:
        """Aligned as the sightlines say, or by matched features where that finds more of the same."""
        expected_area = max(lines.overlap[other], 1e-3) * self.scenery.sum()

        def merit(found: Comparison) -> float:
            # A small patch that matches does not stand for all that ought to be in sight.
            return found.score() * min(float(found.compared.sum()) / (MOST_OF_IT * expected_area), 1.0)

        row, homography = lines.row, self.in_pixels(lines.homography(other))
        return best_of(self._under(row, other, homography), lambda: self.under_match(row, other), merit, WELL_ALIGNED)

    def _under(self, row: int, other: int, homography: Floats) -> Comparison:
        key = row, other, homography.tobytes()
        if key not in self._compared:
            self._compared[key] = self._by_cell(
                compare_visits(self.visits[other], self.visits[row], homography), homography
            )
        return self._compared[key]

    def _by_cell(self, likeness: Likeness, homography: Floats) -> Comparison:
        telling = likeness.weight * likeness.comparable
        homography = np.linalg.inv(self.to_pixels) @ homography @ self.to_pixels
        return Comparison(by_cell(likeness.same * telling), by_cell(telling), by_cell(likeness.comparable), homography)


def to_pixels_of(plane: Array) -> Floats:
    """From shares of the plane's sides to its pixels."""
    height, width = plane.shape
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])


def by_cell(pixels: Array) -> Floats:
    return np.asarray(cv2.resize(pixels.astype(np.float32), GRID, interpolation=cv2.INTER_AREA).ravel(), np.float64)


def cells_at(shares: Floats) -> Array:
    """The cell of each point, which is given in shares of the frame's sides."""
    columns, rows = (shares * GRID).astype(int).clip(0, np.subtract(GRID, 1)).T
    cells: Array = rows * GRID[0] + columns
    return cells
