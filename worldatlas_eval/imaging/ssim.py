"""Structural similarity (Wang et al. 2004) with an 11 x 11 Gaussian window."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image

WINDOW = 11
SIGMA = 1.5
C1 = (0.01 * 255) ** 2
C2 = (0.03 * 255) ** 2
# A strip's dozen temporaries stay in a core's cache, where a whole frame's do not.
STRIP_PIXELS = 80_000


def gaussian_blur(plane: Image) -> Any:
    return cv2.GaussianBlur(plane, (WINDOW, WINDOW), SIGMA, borderType=cv2.BORDER_REFLECT_101)


def ssim_terms(x: Any, y: Any, blur: Callable[[Any], Any] = gaussian_blur) -> tuple[Any, Any]:
    """The luminance map and the contrast-structure map, whose product is SSIM (equation 13).

    Takes float32 planes on 0 to 255, as numpy arrays or, with a blur for them, as torch tensors.
    """
    # With d = x - y, each term is 1 - difference / scale, so equal planes give exactly 1.
    difference = x - y
    mean_x, mean_y = blur(x), blur(y)
    mean_difference_squared = (mean_x - mean_y) ** 2
    means_squared = mean_x * mean_x + mean_y * mean_y
    variance_of_difference = blur(difference * difference) - mean_difference_squared
    variances = blur(x * x + y * y) - means_squared
    return 1 - mean_difference_squared / (means_squared + C1), 1 - variance_of_difference / (variances + C2)


def ssim_map(one: Image, other: Image) -> Floats:
    """SSIM at each pixel, averaged over the channels."""
    height, width, channels = one.shape
    total = np.zeros((height, width), np.float32)
    step, halo = max(STRIP_PIXELS // width, 4 * WINDOW), WINDOW // 2
    for top in range(0, height, step):
        rows = slice(max(top - halo, 0), top + step + halo)
        for x, y in zip(cv2.split(one[rows]), cv2.split(other[rows]), strict=True):
            luminance, structure = ssim_terms(x.astype(np.float32), y.astype(np.float32))
            total[top : top + step] += (luminance * structure)[top - rows.start :][:step]
    total /= channels
    return total
