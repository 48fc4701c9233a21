"""Things that move are not scenery. They are found as patches that change while the rest of the picture holds."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Mask
from worldatlas_eval.geometry.depth_maps import GRID, grid_points
from worldatlas_eval.imaging.movement import changed_pixels
from worldatlas_eval.recall.comparison import Comparer, Comparison, by_cell, cells_at
from worldatlas_eval.recall.sightlines import MIN_OVERLAP, Sightlines

# A frame is compared with those this many seconds away: the first shows a walker, and the last a sleeping cat.
SECONDS_APART = (0.15, 0.5, 1.2)
# Those must be taken from within this share of the scene's depth, or parallax would pass for movement.
NEIGHBOUR_SHIFT = 0.03
# A cell moves if this share of its pixels changes.
MOVING_CELL = 0.15
# If more of the picture than this changes, it is melting.
MAX_MOVING_SHARE = 0.6
# A neighbour that also differs on this share of the scenery that came back the same shows shimmer, and no movement.
MAX_SHIMMER = 0.35
# A cell near a moving thing is still judged if this share of it is the same.
UNTOUCHED = 0.9
# Nothing is left out of a comparison unless the rest of it scores this much.
STEADY_SCORE = 0.6
# A changed patch is one moving thing as a whole if this share of it was seen to move.
SEEN_TO_MOVE = 0.3
SMALLEST_PATCH = 3  # cells
_SQUARE = np.ones((3, 3), np.uint8)


def changes_around(comparer: Comparer, lines: Sightlines, within: range, fps: float) -> list[Mask]:
    """For each neighbour of the sightlines' frame, among the rows `within`: the cells that differ there."""
    changes = []
    for neighbour in _neighbours(lines, within, fps):
        homography = comparer.in_pixels(lines.homography(neighbour))
        changed, seen = changed_pixels(comparer.visits[lines.row], comparer.visits[neighbour], homography)
        cells = _patches(by_cell(changed) >= MOVING_CELL)
        if cells.mean() <= MAX_MOVING_SHARE * seen.mean():
            changes.append(cells)
    return changes


def _neighbours(lines: Sightlines, within: range, fps: float) -> set[int]:
    row, frames = lines.row, lines.path.frames
    is_usable = (lines.shift <= NEIGHBOUR_SHIFT) & (lines.overlap >= MIN_OVERLAP)
    found = set()
    for side in (range(row - 1, within.start - 1, -1), range(row + 1, within.stop)):
        rows = np.array(side, int)
        rows = rows[np.logical_and.accumulate(is_usable[rows])]
        for seconds in SECONDS_APART if len(rows) else ():
            found.add(int(rows[np.abs(np.abs(frames[rows] - frames[row]) - seconds * fps).argmin()]))
    return found


def carried_over(cells: Mask, homography: Floats) -> Mask:
    """Another frame's cells on this frame's. The homography leads from this one to the other."""
    points = cv2.perspectiveTransform(grid_points()[None], homography)[0]
    found: Mask = cells[cells_at(points)] & ((points >= 0) & (points < 1)).all(axis=1)
    return found


def left_out(comparison: Comparison, changes: Sequence[Mask], is_recognised: bool) -> Mask:
    """The cells that moving things cover in either frame. A change is excused only in a place that is recognised."""
    moving, shimmering = np.zeros((2, len(comparison.same)), bool)
    for cells in changes:
        if (cells & comparison.is_same).sum() <= MAX_SHIMMER * comparison.is_same.sum():
            moving |= _grown(cells)
        else:
            shimmering |= _grown(cells)
    excused = _excused(comparison, moving) & is_recognised
    if comparison.score(~excused) >= STEADY_SCORE:
        return excused
    # In a scene that is lost, what is still the same may be a figure that came along.
    return shimmering & (comparison.same > comparison.telling / 2)


def _excused(comparison: Comparison, moving: Mask) -> Mask:
    covered = moving.copy()
    for patch in _connected(comparison.changed):
        if moving[patch].mean() >= SEEN_TO_MOVE and patch.mean() <= MAX_MOVING_SHARE:
            covered |= _grown(patch)
    covered &= comparison.same_by_cell < UNTOUCHED
    is_local = bool(covered.sum() <= MAX_MOVING_SHARE * np.count_nonzero(comparison.compared))
    return covered & is_local


def _grid(cells: Mask) -> Array:
    return cells.reshape(GRID[::-1]).astype(np.uint8)


def _grown(cells: Mask) -> Mask:
    """By a cell all round, because the comparison's windows reach that far."""
    found: Mask = cv2.dilate(_grid(cells), _SQUARE).ravel() > 0
    return found


def _patches(cells: Mask) -> Mask:
    """Without the specks that coding and the rims of near things make."""
    kept = np.zeros(len(cells), bool)
    for patch in _connected(cells):
        kept |= patch & (patch.sum() >= SMALLEST_PATCH)
    return kept


def _connected(cells: Mask) -> Iterable[Mask]:
    count, labels = cv2.connectedComponents(_grid(cells))
    return (labels.ravel() == number for number in range(1, count))
