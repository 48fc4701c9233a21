"""Shrinking depth maps without inventing surfaces between near and far."""

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats


def shrunk_nearness(depth: Floats, size: tuple[int, int]) -> Floats:
    """1 / depth at (width, height), and 0 where depth is NaN. A median takes out most of the noise."""
    picked = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
    nearness = np.nan_to_num(1 / np.maximum(picked, 1e-12))
    return np.asarray(cv2.medianBlur(nearness, 3), np.float32)
