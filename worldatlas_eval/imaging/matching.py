"""SIFT features and their exact nearest-neighbour matches."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Image, Mask

RATIO = 0.75
MOST_MATCHES = 400
# Few enough distances at a time to stay in a core's cache.
CPU_CHUNK_CELLS = 1_000_000


@dataclass(frozen=True)
class Features:
    points: Floats  # (N, 2) pixels
    descriptors: Array  # (N, 128) int8: OpenCV's values less 128, which changes no distance


def sift_features(grey: Image, allowed: Mask | None = None, longest_side: int | None = None, most: int = 0) -> Features:
    """In the picture's own pixels, though they are found in a copy no larger than `longest_side`."""
    size = np.array(grey.shape[::-1])
    working = np.maximum(np.rint(size * min((longest_side or size.max()) / size.max(), 1)), 1).astype(int)
    if (working != size).any():
        grey = cv2.resize(grey, working.tolist(), interpolation=cv2.INTER_AREA)
    mask = (
        None
        if allowed is None
        else cv2.resize(allowed.view(np.uint8), working.tolist(), interpolation=cv2.INTER_NEAREST)
    )
    keypoints, descriptors = cv2.SIFT.create(most).detectAndCompute(grey, mask)
    if not keypoints:
        return Features(np.zeros((0, 2)), np.zeros((0, 128), np.int8))
    # OpenCV's SIFT puts every point a quarter of a pixel too far right and down, and the published rule keeps that.
    points = np.asarray(cv2.KeyPoint.convert(keypoints), np.float64)
    points += (points + 0.25) * (size / working - 1)
    # Its float descriptors hold whole numbers up to 255.
    return Features(points, (descriptors - 128).astype(np.int8))


def two_nearest(
    queries: Any,
    candidates: Any,
    xp: ModuleType = np,
    cells: int = CPU_CHUNK_CELLS,
    products: Callable[[slice], Any] | None = None,
) -> Any:
    """Rows of (nearest candidate, its squared distance, the runner-up's), for numpy or torch as `xp`.

    Every sum is a whole number below 2^24, so float32 is exact. `products` may stand in for
    `queries[rows] @ candidates.T`, where the hardware multiplies bytes faster.
    """
    queries, candidates = (xp.asarray(side, dtype=xp.float32) for side in (queries, candidates))
    lengths = (candidates * candidates).sum(1)
    where = {} if xp is np else {"device": queries.device}
    found = xp.zeros((len(queries), 3), dtype=xp.float32, **where)
    step = max(cells // len(candidates), 1)
    for start in range(0, len(queries), step):
        chunk = slice(start, start + step)
        # |q - c|^2 = |q|^2 - 2 q.c + |c|^2, and |q|^2 does not change the order.
        partial = products(chunk) if products else queries[chunk] @ candidates.T
        partial *= -2
        partial += xp.asarray(lengths, dtype=partial.dtype)
        rows, nearest = xp.arange(len(partial), **where), partial.argmin(1)
        found[chunk, 0], found[chunk, 1] = nearest, partial[rows, nearest]
        partial[rows, nearest] = 2**30
        found[chunk, 2] = xp.amin(partial, 1)
    found[:, 1:] += (queries * queries).sum(1)[:, None]
    return found


def good_matches(
    first: Features, revisit: Features, search: Callable[[Array, Array], Floats] = two_nearest, ratio: float = RATIO
) -> tuple[Floats, Floats]:
    """The matched points in each frame: the closest of those that pass the ratio test."""
    if min(len(first.points), len(revisit.points)) < 2:
        return first.points[:0], revisit.points[:0]
    neighbours = search(first.descriptors, revisit.descriptors)
    best, runner_up = np.sqrt(neighbours[:, 1:]).astype(np.float64).T
    passed = np.flatnonzero(best < ratio * runner_up)
    kept = passed[np.argsort(best[passed], kind="stable")[:MOST_MATCHES]]
    return first.points[kept], revisit.points[neighbours[kept, 0].astype(int)]
