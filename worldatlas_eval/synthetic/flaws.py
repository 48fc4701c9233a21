"""What real video does to a picture, none of which is forgetting."""

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image
from worldatlas_eval.synthetic.textures import smooth_noise

WARP_CELLS = 4
WARP_SECONDS = 7.0
EXPOSURE_SECONDS = 23.0
KEYS = {"W": (1, 0), "A": (0, 1), "S": (1, 1), "D": (2, 1)}


def smeared(picture: Image, share: float, seconds: float) -> Image:
    """Sideways motion blur that comes and goes, at most `share` of the width long."""
    length = share * picture.shape[1] * abs(np.sin(seconds))
    return cv2.blur(picture, (2 * round(length / 2) + 1, 1))


def exposed(picture: Image, stops: float, seconds: float) -> Image:
    """Exposure that swings this many stops either way, with a little change of white balance."""
    swing = stops * np.sin(2 * np.pi * seconds / EXPOSURE_SECONDS)
    return cv2.transform(picture, np.diag(2 ** (swing * np.array([1.1, 1.0, 0.85]) / 2.2)))


def warped(picture: Image, share: float, seconds: float, seed: int) -> Image:
    """A slow wobble of about `share` of the width, as in video that is not quite rigid."""
    rng, (height, width) = np.random.default_rng([seed, 6]), picture.shape[:2]
    fields = np.array([smooth_noise(rng, (WARP_CELLS, WARP_CELLS), (height, width), cell=1) for _ in range(4)])
    phase = 2 * np.pi * seconds / WARP_SECONDS
    rows, columns = np.indices((height, width)) + share * width * (
        np.cos(phase) * fields[:2] + np.sin(phase) * fields[2:]
    )
    return cv2.remap(
        picture, columns.astype(np.float32), rows.astype(np.float32), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )


def overlaid(picture: Image, seconds: float) -> Image:
    """With keys that light up in turn, a toolbar, and a watermark that lets the scene show through."""
    picture, (height, width) = picture.copy(), picture.shape[:2]
    side, font = round(0.06 * width), cv2.FONT_HERSHEY_SIMPLEX
    for number, (letter, (column, row)) in enumerate(KEYS.items()):
        x, y = round(side * (0.4 + 1.1 * column)), height - round(side * (2.5 - 1.1 * row))
        cv2.rectangle(
            picture,
            (x, y),
            (x + side, y + side),
            (230, 190, 60) if int(seconds / 5) % 4 == number else (35, 35, 35),
            -1,
        )
        cv2.putText(
            picture, letter, (x + side // 4, y + 3 * side // 4), font, side / 45, (255, 255, 255), 1 + side // 20
        )
    for slot in range(7):
        x, y = round(0.42 * width) + slot * side, height - side - 2
        cv2.rectangle(picture, (x, y), (x + side - 2, y + side), (70, 70, 80), -1)
        cv2.putText(
            picture, str(slot + 1), (x + side // 4, y + 3 * side // 4), font, side / 45, (220, 220, 120), 1 + side // 20
        )
    marked = cv2.putText(
        picture.copy(),
        "WorldGen v2.1",
        (round(0.62 * width), side),
        font,
        width / 650,
        (255, 255, 255),
        1 + width // 300,
    )
    return cv2.addWeighted(marked, 0.75, picture, 0.25, 0)


def letterboxed(plane: Image | Floats, bar: int, value: float) -> Image:
    return cv2.copyMakeBorder(plane, bar, bar, 0, 0, cv2.BORDER_CONSTANT, value=(value,) * 3)
