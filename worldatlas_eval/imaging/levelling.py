"""Pictures reduced to their detail, and the local correlation of two of them."""

from typing import Any

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image

MIN_CONTRAST = 2.0


def grey_of(picture: Image) -> Image:
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)


def blurred(plane: Image, sigma: float) -> Any:
    """A Gaussian blur. A wide one is two box blurs, which cost the same at any width."""
    if sigma <= 2:
        return cv2.GaussianBlur(plane, (0, 0), sigma)
    width = (int(sigma * 6**0.5) | 1,) * 2
    return cv2.blur(cv2.blur(plane, width), width)


def levelled(grey: Image) -> Image:
    """Detail at even contrast, so that a change of light is no motion, and dim walls count beside bright people."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8)
    detail = smooth - cv2.blur(smooth, (21, 21))
    contrast = cv2.sqrt(np.maximum(cv2.blur(detail * detail, (41, 41)), 0))
    return np.asarray(np.clip(128.5 + 40 * detail / (contrast + MIN_CONTRAST), 0, 255), np.uint8)


def band_passed(grey: Image, fine: float, coarse: float) -> Floats:
    """The detail between two scales, each the deviation of a Gaussian in pixels."""
    plane = grey.astype(np.float32)
    detail: Floats = blurred(plane, fine) - blurred(plane, coarse)
    return detail


def correlation(one: Image, other: Image, sigma: float, noise: float) -> Floats:
    """Of two band-passed planes, around each pixel. It is near 0 where either has no more detail than `noise`."""
    energies = (blurred(one * one, sigma) + noise**2) * (blurred(other * other, sigma) + noise**2)
    found: Floats = blurred(one * other, sigma) / np.sqrt(energies)
    return found
