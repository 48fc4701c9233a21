"""How well matched points agree with the geometry that two poses predict."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.geometry.cameras import turn_degrees
from worldatlas_eval.geometry.motion import fit_motion, projection, rays_of

NO_BASELINE = 1e-6
TINY = 1e-9
# Some step fits any five matches, or any one picture that hangs elsewhere now. A fitted one must fit far more.
MIN_AGREEING, MIN_AGREEING_SHARE = 16, 0.7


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


def transfer_errors(a: MatchedView, b: MatchedView) -> Floats:
    """Symmetric, under the homography K_b R K_a^-1, for the matches that are in front of both cameras."""
    homography = b.camera @ _motion(a, b)[:3, :3] @ np.linalg.inv(a.camera)
    in_b, in_a = a.homogeneous @ homography.T, b.homogeneous @ np.linalg.inv(homography).T
    in_front = (in_a[:, 2] > TINY) & (in_b[:, 2] > TINY)
    errors: Floats = (a.miss(in_a) + b.miss(in_b))[in_front] / 2
    return errors


def turn_error(a: MatchedView, b: MatchedView, min_matches: int) -> float | None:
    return float(np.median(errors)) if len(errors := transfer_errors(a, b)) >= min_matches else None


def agreeing_share(a: MatchedView, b: MatchedView, pixels: float) -> float:
    """The share of the matches that lie within `pixels` of where the poses allow them."""
    errors = epipolar_errors(a, b) if baseline(a, b) > NO_BASELINE else transfer_errors(a, b)
    return float(np.sum(errors <= pixels) / len(a.points))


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
        epipolar=float(np.median(epipolar_errors(a, b))),
        reprojection=float(np.median(a.miss(in_a)[finite]) + np.median(b.miss(in_b)[finite])) / 2,
        share_in_front=float(np.mean(finite & (in_a[:, 2] > TINY) & (in_b[:, 2] > TINY))),
    )


def epipolar_errors(a: MatchedView, b: MatchedView) -> Floats:
    """Each match's distance from its lines in the two frames. It needs a baseline."""
    motion = _motion(a, b)
    x, y, z = motion[:3, 3] / baseline(a, b)
    # F = K_b^-T [t]x R K_a^-1
    essential = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]) @ motion[:3, :3]
    fundamental = np.linalg.inv(b.camera).T @ essential @ np.linalg.inv(a.camera)
    lines_in_b, lines_in_a = a.homogeneous @ fundamental.T, b.homogeneous @ fundamental
    residual = np.abs(np.sum(b.homogeneous * lines_in_b, axis=1))
    # A point on the epipole has no line, and no residual either.
    distances = [residual / np.maximum(np.hypot(*lines[:, :2].T), 1e-300) for lines in (lines_in_a, lines_in_b)]
    return np.asarray(np.mean(distances, axis=0), np.float64)


def corrected(
    a: MatchedView, b: MatchedView, max_degrees: float, max_distance: float, depth: float
) -> list[MatchedView]:
    """`b` at the poses that best fit the matches, as a turn and as a step, where those lie within the bounds."""
    motion, pixel = _motion(a, b), 1 / abs(b.camera[0, 0])
    rays, seen = rays_of(a.points, a.camera), rays_of(b.points, b.camera)
    fitted = [fit_motion(rays, np.zeros(len(rays)), seen, motion, 0.1 * pixel)[0]]
    essential, agree = cv2.findEssentialMat(rays[:, :2], seen[:, :2], np.eye(3), cv2.USAC_ACCURATE, 0.999, pixel, 200)
    if (
        max_distance
        and essential is not None
        and essential.shape == (3, 3)
        and agree.sum() >= max(MIN_AGREEING, MIN_AGREEING_SHARE * len(rays))
    ):
        one, other, direction = cv2.decomposeEssentialMat(essential)
        rotation = max(one, other, key=lambda rotation: np.sum(rotation * motion[:3, :3]))
        parallax = np.median(np.hypot(*(projection(rays @ rotation.T)[0] - seen[:, :2]).T))
        for heading in (direction.ravel(), -direction.ravel()):
            # The matches give the step's direction. Its length is the track's, or what their parallax calls for.
            shift = heading * max(heading @ motion[:3, 3], parallax * depth, 1e-3 * depth)
            if np.linalg.norm(shift - motion[:3, 3]) <= max_distance:
                fitted.append(np.block([[rotation, shift[:, None]], [np.eye(4)[3:]]]))
    small = (one for one in fitted if turn_degrees(one @ np.linalg.inv(motion)) <= max_degrees)
    return [replace(b, pose=a.pose @ np.linalg.inv(one)) for one in small]
