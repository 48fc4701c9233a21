"""The pixels that change between two frames a moment apart, once the camera's motion is taken out."""

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Mask
from worldatlas_eval.imaging.alignment import Visit, comparable_part
from worldatlas_eval.imaging.levelling import grey_of, levelled

CORNERS, FEWEST_CORNERS, CORNER_SPACING = 150, 15, 10
FIT_PIXELS = 1.5
# A pixel has changed if it is this many levels outside the range of the other frame's pixels around it.
CHANGED_LEVELS = 12
# Those lie in a square this wide, which forgives the wobble of video that is not quite rigid.
AROUND = np.ones((3, 3), np.uint8)


def changed_pixels(visit: Visit, other: Visit, homography: Floats) -> tuple[Mask, Mask]:
    """Of the visit's pixels: those that changed, and those that the other frame has in sight.

    `homography` takes the visit's pixels roughly to the other's.
    """
    picture = visit.picture
    size = picture.shape[1], picture.shape[0]

    def fetched(plane: Image, through: Floats) -> Image:
        return cv2.warpPerspective(plane, through, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    def in_sight(through: Floats) -> Mask:
        return comparable_part((fetched(other.scenery.view(np.uint8), through) > 0) & visit.scenery)

    homography = homography @ _correction(picture, fetched(other.picture, homography), in_sight(homography))
    seen = in_sight(homography)
    if not seen[::4, ::4].any():
        return seen & False, seen
    here, there = (cv2.GaussianBlur(one, (0, 0), 1.0) for one in (picture, fetched(other.picture, homography)))
    # A change of exposure is no movement.
    brighter = np.median((here[::4, ::4].astype(np.int16) - there[::4, ::4])[seen[::4, ::4]], axis=0)
    there = cv2.add(there, np.append(brighter, 0.0))
    excess = np.maximum(_outside(here, there), _outside(there, here))
    return (grey_of(excess) > CHANGED_LEVELS) & seen, seen


def _outside(picture: Image, other: Image) -> Image:
    return cv2.max(cv2.subtract(picture, cv2.dilate(other, AROUND)), cv2.subtract(cv2.erode(other, AROUND), picture))


def _correction(picture: Image, rough: Image, seen: Mask) -> Floats:
    """The homography by which most of the picture's corners are still off."""
    here, there = (levelled(grey_of(one)) for one in (picture, rough))
    corners = cv2.goodFeaturesToTrack(here, CORNERS, 0.03, CORNER_SPACING, mask=seen.view(np.uint8))
    if corners is None or len(corners) < FEWEST_CORNERS:
        return np.eye(3)
    followed, _, _ = cv2.calcOpticalFlowPyrLK(here, there, corners, corners.copy(), winSize=(13, 13), maxLevel=2)
    found, agree = cv2.findHomography(corners, followed, cv2.USAC_DEFAULT, FIT_PIXELS, maxIters=200)
    return np.asarray(found, np.float64) if found is not None and agree.sum() >= FEWEST_CORNERS else np.eye(3)
