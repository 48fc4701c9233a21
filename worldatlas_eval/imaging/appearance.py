"""Whole-frame measures of appearance."""

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Mask


def clamp(value: float) -> float:
    return min(max(float(value), 0.0), 1.0)


def cosine(one: Floats, other: Floats) -> float:
    a, b = one.astype(np.float64), other.astype(np.float64)
    return float(a @ b / np.sqrt((a @ a) * (b @ b)))


def cosine_similarity(one: Floats, other: Floats) -> float:
    """Of two embeddings, on 0 to 1."""
    return clamp((cosine(one, other) + 1) / 2)


def mean_lab(frame: Image) -> Floats:
    """The frame's mean in OpenCV's 8-bit CIELAB, with L on 0 to 100."""
    lightness, a, b, _ = cv2.mean(cv2.cvtColor(frame, cv2.COLOR_RGB2LAB))
    return np.array([lightness * 100 / 255, a, b])


def mean_squared_error(one: Image, other: Image, counted: Mask | None = None) -> float:
    """On values in [0, 1]."""
    one, other = (one, other) if counted is None else (one[counted], other[counted])
    return cv2.norm(one, other, cv2.NORM_L2SQR) / one.size / 255**2


def resized(frame: Image, size: tuple[int, int]) -> Image:
    return frame if frame.shape[1::-1] == size else cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC)
