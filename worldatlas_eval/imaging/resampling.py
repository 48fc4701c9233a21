"""Antialiased bicubic resizing of 8-bit pictures, bit for bit as torchvision does it.

Pillow and OpenCV round half a percent of the pixels the other way, which moves s_DINO by up to 0.0007.
"""

from functools import lru_cache

import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Ints


def resized_window(picture: Image, size: tuple[int, int], corner: tuple[int, int], side: int) -> Image:
    """The square at `corner` (left, top) of the picture resized to `size` (width, height)."""
    columns, weights, shift = _taps(picture.shape[1], size[0], corner[0], side)
    first = columns.min()
    by_column = np.ascontiguousarray(picture[:, first : columns.max() + 1].view("V3").swapaxes(0, 1)).view(np.uint8)
    narrowed = _filtered(by_column, columns - first, weights, shift)
    return _filtered(np.ascontiguousarray(narrowed.swapaxes(0, 1)), *_taps(picture.shape[0], size[1], corner[1], side))


def _filtered(lines: Image, sources: Ints, weights: Floats, shift: int) -> Image:
    flat = lines.reshape(len(lines), -1)
    sums = np.stack([weight @ flat[source].astype(np.float64) for source, weight in zip(sources, weights, strict=True)])
    rounded: Ints = (sums.astype(np.int32) + (1 << shift - 1)) >> shift
    return np.clip(rounded, 0, 255).astype(np.uint8).reshape(len(sources), *lines.shape[1:])


@lru_cache(maxsize=16)
def _taps(length: int, new_length: int, start: int, count: int) -> tuple[Ints, Floats, int]:
    """For `count` outputs from `start`: the inputs each one reads, their fixed-point weights, and the point."""
    scale = length / new_length
    stretch = max(scale, 1.0)
    centres = scale * (np.arange(new_length)[:, None] + 0.5)
    sources = np.maximum(centres - 2 * stretch + 0.5, 0).astype(int) + np.arange(2 * int(np.ceil(2 * stretch)) + 1)
    x = np.abs((sources - centres + 0.5) / stretch)
    # Keys' cubic with a = -0.5
    weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, np.where(x < 2, ((-0.5 * x + 2.5) * x - 4) * x + 2, 0))
    weights[sources >= length] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    shift = next((bits for bits in range(22) if int(0.5 + weights.max() * 2 ** (bits + 1)) >= 2**15), 22)
    fixed = np.trunc(weights * 2**shift + np.copysign(0.5, weights))
    window = slice(start, start + count)
    return np.minimum(sources, length - 1)[window], fixed[window], shift
