"""SIFT features and their exact nearest-neighbour matches."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from worldatlas_eval.arrays import Array, Floats, Image

RATIO = 0.75
MOST_MATCHES = 400
# Few enough distances at a time to stay in a core's cache.
CPU_CHUNK_CELLS = 1_000_000


@dataclass(frozen=True)
class Features:
    points: Floats  # (N, 2) pixels
    descriptors: Array  # (N, 128) uint8


def sift_features(frame: Image) -> Features:
    keypoints, descriptors = cv2.SIFT.create().detectAndCompute(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), None)
    if not keypoints:
        return Features(np.zeros((0, 2)), np.zeros((0, 128), np.uint8))
    # OpenCV's float descriptors hold whole numbers up to 255.
    return Features(np.array([keypoint.pt for keypoint in keypoints]), descriptors.astype(np.uint8))


def two_nearest(queries: Any, candidates: Any, xp: ModuleType = np, cells: int = CPU_CHUNK_CELLS) -> Any:
    """Rows of (nearest candidate, its squared distance, the runner-up's), for numpy or torch as `xp`.

    Takes float32 descriptors. Every sum is a whole number below 2^24, so the result is exact.
    """
    doubled, lengths = -2 * candidates.T, (candidates * candidates).sum(1)
    found = xp.zeros((len(queries), 3), dtype=queries.dtype, device=queries.device)
    step = max(cells // len(candidates), 1)
    for start in range(0, len(queries), step):
        # |q - c|^2 = |q|^2 - 2 q.c + |c|^2, and |q|^2 does not change the order.
        partial = queries[start : start + step] @ doubled
        partial += lengths
        rows, nearest, part = xp.arange(len(partial), device=queries.device), partial.argmin(1), found[start:][:step]
        part[:, 0], part[:, 1] = nearest, partial[rows, nearest]
        partial[rows, nearest] = xp.inf
        part[:, 2] = xp.amin(partial, 1)
    found[:, 1:] += (queries * queries).sum(1)[:, None]
    return found


def good_matches(first: Features, revisit: Features, neighbours: Floats) -> tuple[Floats, Floats]:
    """The matched points in each frame: the closest of those that pass the ratio test."""
    best, runner_up = np.sqrt(neighbours[:, 1:]).astype(np.float64).T
    passed = np.flatnonzero(best < RATIO * runner_up)
    kept = passed[np.argsort(best[passed], kind="stable")[:MOST_MATCHES]]
    return first.points[kept], revisit.points[neighbours[kept, 0].astype(int)]
