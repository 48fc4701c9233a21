"""Depth at a small size, as nearness: 1 / depth, which is 0 for the sky."""

import cv2
import numpy as np
from pykdtree.kdtree import KDTree

from worldatlas_eval.core.arrays import Floats

# Columns and rows of the coarse grid on which a frame's scenery is followed out of view.
GRID = (24, 14)


def shrunk_nearness(depth: Floats, size: tuple[int, int]) -> Floats:
    """1 / depth at (width, height), and 0 where depth is NaN. A median takes out most of the noise."""
    picked = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    nearness = np.nan_to_num(1 / np.maximum(picked, 1e-12))
    return np.asarray(cv2.medianBlur(nearness, 3), np.float32)


def grid_points() -> Floats:
    """The centre of each cell of the coarse grid, row by row, as shares of the frame's width and height."""
    columns, rows = np.meshgrid(*((np.arange(count) + 0.5) / count for count in GRID))
    return np.column_stack([columns.ravel(), rows.ravel()])


def nearness_grid(places: Floats, nearness: Floats) -> Floats:
    """For each cell of the coarse grid, the median nearness of the few points that are closest to it."""
    closest = (
        KDTree(places.astype(np.float64)).query(grid_points(), k=min(5, len(places)))[1].reshape(GRID[0] * GRID[1], -1)
    )
    return np.asarray(np.median(nearness[closest], axis=1), np.float32)


def as_shares(pixels: Floats, window: tuple[slice, slice]) -> Floats:
    """Pixels as shares of the width and height of a window, which is given as its rows and columns."""
    rows, columns = window
    shares: Floats = (pixels + 0.5 - (columns.start, rows.start)) / (
        columns.stop - columns.start,
        rows.stop - rows.start,
    )
    return shares
