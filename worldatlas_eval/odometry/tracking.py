"""Following corners from each frame to the next (pyramidal Lucas-Kanade). No frame meets any but its neighbours."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Ints, Mask

LONG_SIDE = 416
CORNERS = 350
SPACING = 12
WINDOW = 13
MIN_FOLLOWED = 15
# After a cut, a few corners always find something that looks like them.
MIN_SURVIVING_SHARE = 0.2
MAX_ROUND_TRIP_PIXELS = 0.4
MAX_PATCH_ERROR = 22.0
MIN_CONTRAST = 2.0


@dataclass(frozen=True)
class Sighting:
    """The corners in one frame. Ids rise, and last as long as the corner is followed."""

    frame: int
    ids: Ints
    pixels: Floats

    def shared_with(self, other: "Sighting") -> tuple[Ints, Floats, Floats]:
        """The ids in both, with their pixels here and there."""
        ids, here, there = np.intersect1d(self.ids, other.ids, assume_unique=True, return_indices=True)
        return ids, self.pixels[here], other.pixels[there]


def follow_corners(frames: Iterable[tuple[int, Image]]) -> Iterator[Sighting]:
    ids, pixels = np.zeros(0, np.int64), np.zeros((0, 2), np.float32)
    previous, next_id, stocked = None, 0, 0
    for number, grey in frames:
        picture, linked = _levelled(grey), False
        if previous is not None and len(ids) >= MIN_FOLLOWED:
            pixels, kept = _followed(previous, picture, pixels)
            linked = bool(kept.sum() >= max(MIN_FOLLOWED, MIN_SURVIVING_SHARE * len(kept)))
            ids, pixels = ids[kept], pixels[kept]
        if not linked:
            ids, pixels = ids[:0], pixels[:0]
        if len(ids) <= 0.95 * stocked:
            fresh = _new_corners(picture, pixels)
            ids, pixels = np.append(ids, next_id + np.arange(len(fresh))), np.vstack([pixels, fresh])
            next_id, stocked = next_id + len(fresh), len(ids)
        yield Sighting(number, ids, pixels)
        previous = picture


def _levelled(grey: Image) -> Image:
    """Detail at even contrast, so that a change of light is no motion, and dim walls count beside bright people."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8)
    detail = smooth - cv2.blur(smooth, (21, 21))
    contrast = np.sqrt(np.maximum(cv2.blur(detail * detail, (41, 41)), 0))
    return np.clip(128.5 + 40 * detail / (contrast + MIN_CONTRAST), 0, 255).astype(np.uint8)


def _followed(before: Image, after: Image, pixels: Floats) -> tuple[Floats, Mask]:
    def flow(one: Image, other: Image, points: Floats) -> tuple[Image, Image, Image]:
        return cv2.calcOpticalFlowPyrLK(one, other, points, points.copy(), winSize=(WINDOW, WINDOW), maxLevel=3)

    there, found, error = flow(before, after, pixels)
    back, found_back, _ = flow(after, before, there)
    inside = ((there >= WINDOW / 2) & (there <= np.subtract(after.shape[::-1], 1 + WINDOW / 2))).all(axis=1)
    returned = np.hypot(*(back - pixels).T) <= MAX_ROUND_TRIP_PIXELS
    return there, inside & returned & ((found & found_back).ravel() == 1) & (error.ravel() <= MAX_PATCH_ERROR)


def _new_corners(picture: Image, taken: Floats) -> Floats:
    free = np.zeros(picture.shape, np.uint8)
    free[WINDOW // 2 + 1 : -WINDOW // 2, WINDOW // 2 + 1 : -WINDOW // 2] = 255
    for x, y in np.rint(taken).astype(int).tolist():
        cv2.circle(free, (x, y), SPACING, (0,), -1)
    # A blank wall's strongest corners are coding noise.
    free[cv2.blur(cv2.absdiff(picture, np.full_like(picture, 128)), (WINDOW, WINDOW)) < 10] = 0
    wanted = CORNERS - len(taken)
    corners = cv2.goodFeaturesToTrack(picture, wanted, 0.03, SPACING, mask=free, blockSize=5) if wanted > 0 else None
    return np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2).astype(np.float32)
