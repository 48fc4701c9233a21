"""Bringing a revisit into the first visit's view, and comparing what both saw."""

from dataclasses import dataclass

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Mask
from worldatlas_eval.geometry.cameras import turn_degrees
from worldatlas_eval.geometry.motion import MIN_DEPTH, fit_motion, moved, rays_of
from worldatlas_eval.imaging import ssim

LONG_SIDE = 320
# Resampling and video coding change the finest detail, whatever the model remembers.
BLUR_SIGMA = 1.0
DEPTH_TOLERANCE = 0.05
MARGIN_PIXELS = 3
FLAT_WEIGHT = 0.1
MIN_CORNERS = 20
MAX_MEDIAN_ERROR_PIXELS = 1.0


@dataclass(frozen=True)
class Visit:
    picture: Image
    camera: Floats
    nearness: Floats  # 1 / depth for each pixel, and 0 where depth is unknown

    @property
    def rays(self) -> Floats:
        rows, columns = np.indices(self.nearness.shape, np.float32)
        return rays_of(np.dstack([columns, rows]), self.camera.astype(np.float32))


@dataclass(frozen=True)
class Bounds:
    """How far the refinement may move the camera."""

    degrees: float
    distance: float


@dataclass(frozen=True)
class AlignedScore:
    score: float | None
    comparable_share: float
    refined: bool


class _Warp:
    """Where each of one visit's pixels falls in the other."""

    def __init__(self, source: Visit, target: Visit, motion: Floats) -> None:
        points = moved(source.rays, source.nearness, motion.astype(np.float32))
        z = np.maximum(points[..., 2], MIN_DEPTH)
        self.pixels = (points @ target.camera[:2].T.astype(np.float32)) / z[..., None]
        height, width = target.nearness.shape
        u, v = self._maps = cv2.split(self.pixels)
        self.inside: Mask = (z > MIN_DEPTH) & (u > -0.5) & (u < width - 0.5) & (v > -0.5) & (v < height - 0.5)
        self.nearness = source.nearness / z

    def fetch(self, values: Image, interpolation: int = cv2.INTER_NEAREST) -> Image:
        return cv2.remap(values, self._maps[0], self._maps[1], interpolation, borderMode=cv2.BORDER_REPLICATE)


def aligned_score(first: Visit, revisit: Visit, motion: Floats, bounds: Bounds, little_baseline: bool) -> AlignedScore:
    """`motion` takes the first camera's frame to the revisit's. Unknown depth is usable only with little baseline."""
    refined = _refined(first, revisit, motion, bounds)
    motion = motion if refined is None else refined
    warp = _Warp(first, revisit, motion)
    visible = warp.inside & ~_hidden(first, revisit, warp, motion) & (little_baseline | (first.nearness > 0))
    comparable = cv2.erode(visible.view(np.uint8), np.ones((2 * MARGIN_PIXELS + 1,) * 2, np.uint8))
    if not comparable.any():
        return AlignedScore(None, 0.0, refined is not None)
    # What is not compared is made equal, so that it cannot leak in through the windows around it.
    warped = cv2.copyTo(warp.fetch(revisit.picture, cv2.INTER_CUBIC), visible.view(np.uint8), first.picture.copy())
    one, other = (
        cv2.GaussianBlur(picture.astype(np.float32), (0, 0), BLUR_SIGMA) for picture in (first.picture, warped)
    )
    luminance, structure = ssim.ssim_terms(one, other)
    # Any two flat patches are alike, so a pixel counts by how much detail either picture has around it.
    variances = sum(ssim.gaussian_blur(x * x) - ssim.gaussian_blur(x) ** 2 for x in (one, other))
    weights = (FLAT_WEIGHT + variances / (variances + ssim.C2)) * comparable[..., None]
    score = float(np.sum(luminance * structure * weights, dtype=np.float64) / np.sum(weights, dtype=np.float64))
    return AlignedScore(min(max(score, 0.0), 1.0), float(comparable.mean()), refined is not None)


def _hidden(first: Visit, revisit: Visit, warp: _Warp, motion: Floats) -> Mask:
    """Pixels behind something in the revisit, unless that thing stands where the first visit saw empty space."""
    back = _Warp(revisit, first, np.linalg.inv(motion))
    nearest_around = back.fetch(cv2.dilate(first.nearness, np.ones((3, 3), np.uint8)))
    intruder = back.inside & (nearest_around > 0) & (back.nearness > nearest_around * (1 + DEPTH_TOLERANCE))
    behind: Mask = (warp.nearness > 0) & (warp.fetch(revisit.nearness) > warp.nearness * (1 + DEPTH_TOLERANCE))
    # The intruder's outline belongs to it.
    intruded: Mask = warp.fetch(cv2.dilate(intruder.view(np.uint8), np.ones((3, 3), np.uint8))) > 0
    return behind & ~intruded


def _refined(first: Visit, revisit: Visit, motion: Floats, bounds: Bounds) -> Floats | None:
    """The one rigid motion within the bounds that most corners agree on, if there is one."""
    warp = _Warp(first, revisit, motion)
    grey, warped = (
        cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        for picture in (first.picture, warp.fetch(revisit.picture, cv2.INTER_LINEAR))
    )
    inner = cv2.erode(warp.inside.view(np.uint8), np.ones((11, 11), np.uint8), borderValue=0)
    corners = cv2.goodFeaturesToTrack(grey, 200, 0.01, 8, mask=inner)
    if corners is None or len(corners) < MIN_CORNERS:
        return None
    tracked, found, _ = cv2.calcOpticalFlowPyrLK(grey, warped, corners, corners.copy(), winSize=(13, 13), maxLevel=2)
    corners, tracked = (points.reshape(-1, 2)[found.ravel() == 1] for points in (corners, tracked))
    if len(corners) < MIN_CORNERS:
        return None
    u, v = cv2.split(tracked[None])
    in_revisit = cv2.remap(warp.pixels, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    columns, rows = corners.astype(int).T
    pixel = 1 / abs(revisit.camera[0, 0])
    rays, seen = rays_of(corners, first.camera), rays_of(in_revisit[0], revisit.camera)
    fitted, errors = fit_motion(rays, first.nearness[rows, columns], seen, motion, 0.1 * pixel)
    correction = fitted @ np.linalg.inv(motion)
    small = turn_degrees(correction) <= bounds.degrees and np.linalg.norm(correction[:3, 3]) <= bounds.distance
    return fitted if small and np.median(errors) <= MAX_MEDIAN_ERROR_PIXELS * pixel else None
