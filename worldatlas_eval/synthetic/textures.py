"""Surface textures: a tinted pattern with photographs hung on it."""

from functools import cache, lru_cache

import cv2
import numpy as np
import skimage.data

from worldatlas_eval.core.arrays import Floats, Image

# All of these ship inside scikit-image's wheel, so rendering needs no network.
PHOTOS = ("astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry", "camera", "coins")
PATTERNS = ("brick", "grass", "gravel", "moon")
PATTERN_METRES = 3.0
# Rollouts share their rooms, and painting one takes as long as drawing 60 small frames. This many make four rooms.
KEPT_TEXTURES = 360


@cache
def _picture(name: str) -> Image:
    picture: Image = getattr(skimage.data, name)()
    return picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)


def _resized(picture: Image, width: int, height: int) -> Image:
    shrinking = width < picture.shape[1]
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def smooth_noise(rng: np.random.Generator, metres: tuple[float, float], shape: tuple[int, ...], cell: float) -> Floats:
    """Noise of about unit deviation that varies over `cell` metres."""
    coarse = rng.standard_normal((int(metres[1] / cell) + 2, int(metres[0] / cell) + 2), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC), np.float32)


def paint(seed: int, metres: tuple[float, float], texels_per_metre: float) -> Image:
    """The texture of a surface `metres` wide and high. A seed looks the same at every resolution."""
    return _painted(seed, metres, texels_per_metre).copy()


@lru_cache(KEPT_TEXTURES)
def _painted(seed: int, metres: tuple[float, float], texels_per_metre: float) -> Image:
    rng = np.random.default_rng(seed)
    width, height = (max(round(side * texels_per_metre), 4) for side in metres)
    tile_side = round(PATTERN_METRES * texels_per_metre)
    tile = _resized(_picture(str(rng.choice(PATTERNS))), tile_side, tile_side)
    pattern = np.tile(tile, (height // tile_side + 1, width // tile_side + 1, 1))[:height, :width]
    stains = smooth_noise(rng, metres, (height, width), cell=0.6)
    shade = 1 + 0.5 * (pattern / pattern.mean() - 1) + 0.12 * stains[..., None]
    tint = rng.uniform(85, 190) * rng.uniform(0.78, 1.22, 3)
    texture: Image = np.clip(shade * tint, 0, 255).astype(np.uint8)

    for _ in range(1 + int(metres[0] * metres[1] / 3)):
        photo = _picture(str(rng.choice(PHOTOS)))[:, :: rng.choice([-1, 1])]
        top, left = (int(rng.uniform(0, 0.4) * side) for side in photo.shape[:2])
        crop = photo[top : top + int(0.6 * photo.shape[0]), left : left + int(0.6 * photo.shape[1])]
        w, h = (max(int(min(rng.uniform(0.7, 1.5), 0.8 * side) * texels_per_metre), 2) for side in metres)
        x, y = int(rng.random() * (width - w)), int(rng.random() * (height - h))
        texture[y : y + h, x : x + w] = _resized(np.ascontiguousarray(crop), w, h)
    return texture
