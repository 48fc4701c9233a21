"""How well matched points agree with the geometry that two poses predict."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.geometry.cameras import turn_degrees
from worldatlas_eval.geometry.motion import fit_motion, projection, rays_of

NO_BASELINE = 1e-6
TINY = 1e-9
# Five matches fit some step whatever they are, so one that is fitted needs many more.
MIN_AGREEING = 16


@dataclass(frozen=True)
class MatchedView:
    points: Floats  # (N, 2) pixels, in the same order in both views
    pose: Floats
    camera: Floats

    @property
    def homogeneous(self) -> Floats:
        return np.column_stack([self.points, np.ones(len(self.points))])

    def miss(self, projected: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.hypot(*(projected[:, :2] / projected[:, 2:] - self.points).T)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class ParallaxErrors:
    epipolar: float  # pixels
    reprojection: float
    share_in_front: float


def _motion(a: MatchedView, b: MatchedView) -> Floats:
    return np.linalg.inv(b.pose) @ a.pose


def baseline(a: MatchedView, b: MatchedView) -> float:
    return float(np.linalg.norm(_motion(a, b)[:3, 3]))


def turn_error(a: MatchedView, b: MatchedView, min_matches: int) -> float | None:
    """Median symmetric transfer error under the homography K_b R K_a^-1."""
    homography = b.camera @ _motion(a, b)[:3, :3] @ np.linalg.inv(a.camera)
    in_b, in_a = a.homogeneous @ homography.T, b.homogeneous @ np.linalg.inv(homography).T
    in_front = (in_a[:, 2] > TINY) & (in_b[:, 2] > TINY)
    if in_front.sum() < min_matches:
        return None
    return float(np.median((a.miss(in_a) + b.miss(in_b))[in_front]) / 2)


def parallax_errors(a: MatchedView, b: MatchedView, min_matches: int) -> ParallaxErrors | None:
    if baseline(a, b) <= NO_BASELINE:
        return None
    projections = [view.camera @ np.linalg.inv(view.pose)[:3] for view in (a, b)]
    points = cv2.triangulatePoints(projections[0], projections[1], a.points.T, b.points.T)
    finite = np.abs(points[3]) > TINY
    if finite.sum() < min_matches:
        return None
    in_a, in_b = ((projection @ (points / np.where(finite, points[3], 1))).T for projection in projections)
    return ParallaxErrors(
        epipolar=_epipolar_error(a, b),
        reprojection=float(np.median(a.miss(in_a)[finite]) + np.median(b.miss(in_b)[finite])) / 2,
        share_in_front=float(np.mean(finite & (in_a[:, 2] > TINY) & (in_b[:, 2] > TINY))),
    )


def _epipolar_error(a: MatchedView, b: MatchedView) -> float:
    motion = _motion(a, b)
    x, y, z = motion[:3, 3] / baseline(a, b)
    # F = K_b^-T [t]x R K_a^-1
    essential = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ motion[:3, :3]
    fundamental = np.linalg.inv(b.camera).T @ essential @ np.linalg.inv(a.camera)
    lines_in_b, lines_in_a = a.homogeneous @ fundamental.T, b.homogeneous @ fundamental
    residual = np.abs(np.sum(b.homogeneous * lines_in_b, axis=1))
    # A point on the epipole has no line, and no residual either.
    distances = [residual / np.maximum(np.hypot(*lines[:, :2].T), 1e-300) for lines in (lines_in_a, lines_in_b)]
    return float(np.median(np.mean(distances, axis=0)))


def corrected(
    a: MatchedView, b: MatchedView, max_degrees: float, max_distance: float, depth: float
) -> list[MatchedView]:
    """`b` at the poses that best fit the matches, as a turn and as a step, where those lie within the bounds."""
    motion, pixel = _motion(a, b), 1 / abs(b.camera[0, 0])
    rays, seen = rays_of(a.points, a.camera), rays_of(b.points, b.camera)
    fitted = [fit_motion(rays, np.zeros(len(rays)), seen, motion, 0.1 * pixel)[0]]
    essential, agree = cv2.findEssentialMat(rays[:, :2], seen[:, :2], np.eye(3), cv2.USAC_ACCURATE, 0.999, pixel, 200)
    if max_distance and essential is not None and essential.shape == (3, 3) and agree.sum() >= MIN_AGREEING:
        one, other, direction = cv2.decomposeEssentialMat(essential)
        rotation = max(one, other, key=lambda rotation: np.sum(rotation * motion[:3, :3]))
        parallax = np.median(np.hypot(*(projection(rays @ rotation.T)[0] - seen[:, :2]).T))
        for heading in (direction.ravel(), -direction.ravel()):
            # The matches give the step's direction. Its length is the track's, or what their parallax calls for.
            shift = heading * max(heading @ motion[:3, 3], parallax * depth / 2, 1e-3 * depth)
            if np.linalg.norm(shift - motion[:3, 3]) <= max_distance:
                fitted.append(np.block([[rotation, shift[:, None]], [np.eye(4)[3:]]]))
    small = (one for one in fitted if turn_degrees(one @ np.linalg.inv(motion)) <= max_degrees)
    return [replace(b, pose=a.pose @ np.linalg.inv(one)) for one in small]
