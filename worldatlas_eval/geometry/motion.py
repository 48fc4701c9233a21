"""The rigid motion between two cameras, from points seen in both.

A point is a ray (x, y, 1) in the first camera with its nearness, 1 / depth. Nearness 0 is a point at
infinity, which tells the rotation alone.
"""

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats

MIN_DEPTH = 1e-3
MOTION_STEPS = 12
# Of a small motion's three turns and three shifts, those that a fit may use.
EVERY_WAY, TURN_AND_ADVANCE = [0, 1, 2, 3, 4, 5], [0, 1, 2, 5]
TURN_STEPS = 8  # enough to lose a moving thing that holds a third of the points


def rays_of(pixels: Floats, camera: Floats) -> Floats:
    flat = (pixels - camera[:2, 2]) / camera[(0, 1), (0, 1)]
    return np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1)


def moved(rays: Floats, nearness: Floats, motion: Floats) -> Floats:
    """Each point in the second camera's frame, times its nearness in the first."""
    return rays @ motion[:3, :3].T + nearness[..., None] * motion[:3, 3]


def projection(points: Floats) -> tuple[Floats, Floats]:
    """(x / z, y / z) of each point, and its (2, 3) derivative by the point."""
    inverse_z = 1 / np.maximum(points[:, 2:], MIN_DEPTH)
    flat = points[:, :2] * inverse_z
    derivative = np.zeros((len(points), 2, 3))
    derivative[:, 0, 0] = derivative[:, 1, 1] = inverse_z[:, 0]
    derivative[:, :, 2] = -flat * inverse_z
    return flat, derivative


def turn(rotation_vector: Floats) -> Floats:
    return np.asarray(cv2.Rodrigues(rotation_vector)[0], np.float64)


def robust_weights(errors: Floats, least_scale: float) -> Floats:
    """Cauchy weights at a scale that tightens as the fit improves, so that things which move lose their say."""
    scale = max(float(np.median(errors)), least_scale)
    weights: Floats = 1 / (1 + (errors / scale) ** 2)
    return weights


def fit_motion(
    rays: Floats, nearness: Floats, seen: Floats, start: Floats, least_scale: float, free: list[int] = EVERY_WAY
) -> tuple[Floats, Floats]:
    """The motion that takes the points to the rays `seen`, and each point's remaining error (Gauss-Newton)."""
    motion = start.copy()
    for _ in range(MOTION_STEPS):
        points = moved(rays, nearness, motion)
        inverse_z = 1 / np.maximum(points[:, 2], MIN_DEPTH)
        x, y, near = points[:, 0] * inverse_z, points[:, 1] * inverse_z, nearness * inverse_z
        residuals = seen[:, :2] - np.column_stack([x, y])
        errors = np.hypot(*residuals.T)
        # How (x, y) moves under a small motion (w, t), which takes a point p to p + w x p + nearness * t.
        none = np.zeros(len(x))
        by_motion = [[-x * y, 1 + x * x, -y, near, none, -near * x], [-1 - y * y, x * y, x, none, near, -near * y]]
        jacobian = np.array(by_motion)[:, free].transpose(2, 0, 1)
        weighted = (jacobian * robust_weights(errors, least_scale)[:, None, None]).reshape(-1, len(free))
        normal = weighted.T @ jacobian.reshape(-1, len(free)) + 1e-9 * np.eye(len(free))
        step = np.zeros(6)
        step[free] = np.linalg.solve(normal, weighted.T @ residuals.ravel())
        motion[:3] = turn(step[:3]) @ motion[:3]
        motion[:3, 3] += step[3:]
        if np.abs(step).max() < least_scale / 100:
            break
    return motion, errors


def fit_turns(rays: Floats, seen: Floats, least_scale: Floats) -> tuple[Floats, Floats]:
    """For each of several sets of (N, 3) rays, the rotation that takes them to `seen`, and its median error.

    It is Kabsch's closed form, reweighted as in `robust_weights`.
    """
    one, other = (side / np.linalg.norm(side, axis=2, keepdims=True) for side in (rays, seen))
    weights = np.ones(rays.shape[:2])
    for _ in range(TURN_STEPS):
        left, _, right = np.linalg.svd((other * weights[..., None]).transpose(0, 2, 1) @ one)
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
        rotations = left @ right
        points = one @ rotations.transpose(0, 2, 1)
        offsets = points[..., :2] / np.maximum(points[..., 2:], MIN_DEPTH) - seen[..., :2]
        errors = np.sqrt(offsets[..., 0] ** 2 + offsets[..., 1] ** 2)
        medians = np.sort(errors, axis=1)[:, errors.shape[1] // 2]
        weights = 1 / (1 + (errors / np.maximum(medians, least_scale)[:, None]) ** 2)
    return rotations, medians
