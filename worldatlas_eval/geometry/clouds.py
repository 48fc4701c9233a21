"""Point clouds: sampling them from depth, aligning two, and scoring their overlap."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pykdtree.kdtree import KDTree

from worldatlas_eval.core.arrays import Floats, Mask
from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.geometry.cameras import back_project, transformed, turn_degrees


class TooFewPoints(UsageError):
    pass


@dataclass(frozen=True)
class Icp:
    trim_fraction: float = 0.8
    max_iterations: int = 20
    tolerance: float = 1e-5
    max_translation_ratio: float = 0.1
    max_rotation_degrees: float = 10.0
    start: Sequence[Sequence[float]] | None = None  # a 4 x 4 motion


@dataclass(frozen=True)
class Alignment:
    outcome: Literal["none", "centroid", "accepted", "rejected_translation", "rejected_rotation"]
    iterations: int = 0
    translation: float = 0.0  # of the fit, whether or not it was accepted
    rotation_degrees: float = 0.0
    motion: list[list[float]] | None = None  # that fit, 4 x 4


@dataclass(frozen=True)
class CloudScore:
    f1: float
    retention: float
    precision: float
    threshold: float
    alignment: Alignment
    observation: Floats
    revisit: Floats  # aligned
    retained: Mask  # for each observation point
    confirmed: Mask  # for each revisit point


def sample_depth(depth: Floats, camera: Floats, pose: Floats, most: int) -> tuple[Floats, Floats]:
    """World points for evenly spaced valid (not NaN) pixels, and each one's depth."""
    valid = np.flatnonzero(~np.isnan(depth))
    v, u = np.divmod(valid[spread(len(valid), most)], depth.shape[1])
    z = depth[v, u].astype(np.float64)
    return transformed(back_project(u, v, z, camera), pose), z


def diagonal(points: Floats) -> float:
    return float(np.linalg.norm(np.ptp(points, axis=0)))


def voxel_means(points: Floats, size: float) -> Floats:
    _, cell, counts = np.unique(np.floor(points / size), axis=0, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(cell.ravel(), axis) for axis in points.T]) / counts[:, None]


def rigid_fit(moving: Floats, fixed: Floats) -> Floats:
    """The least-squares rigid motion between matched points (Kabsch)."""
    moving_centre, fixed_centre = moving.mean(axis=0), fixed.mean(axis=0)
    left, _, right = np.linalg.svd((fixed - fixed_centre).T @ (moving - moving_centre))
    motion = np.eye(4)
    motion[:3, :3] = left @ np.diag([1, 1, np.sign(np.linalg.det(left @ right))]) @ right
    motion[:3, 3] = fixed_centre - motion[:3, :3] @ moving_centre
    return motion


def trimmed_icp(moving: Floats, fixed: Floats, icp: Icp, on_step: Callable[[], None]) -> tuple[Floats, Alignment]:
    """`moving` aligned to `fixed`, or as it was if that takes a motion too large to be estimator drift."""
    tree = KDTree(fixed)
    keep = max(math.ceil(icp.trim_fraction * len(moving)), 3)
    motion, previous_error, iterations = np.array(icp.start or np.eye(4), np.float64), math.inf, 0
    while iterations < icp.max_iterations:
        iterations += 1
        on_step()
        moved = transformed(moving, motion)
        distances, matches = tree.query(moved)
        nearest = np.argpartition(distances, keep - 1)[:keep]
        motion = rigid_fit(moved[nearest], fixed[matches[nearest]]) @ motion
        error = distances[nearest].mean()
        if abs(previous_error - error) <= icp.tolerance:
            break
        previous_error = error
    translation, rotation = float(np.linalg.norm(motion[:3, 3])), turn_degrees(motion)
    fit = iterations, translation, rotation, motion.round(7).tolist()
    if translation > icp.max_translation_ratio * diagonal(fixed):
        return moving, Alignment("rejected_translation", *fit)
    if rotation > icp.max_rotation_degrees:
        return moving, Alignment("rejected_rotation", *fit)
    return transformed(moving, motion), Alignment("accepted", *fit)


def harmonic_mean(one: float, other: float) -> float:
    return 2 * one * other / (one + other) if one + other else 0.0


def score_point_cloud_memory(
    observation: Floats,
    revisit: Floats,
    *,
    alignment: Literal["trimmed_icp", "none"] = "trimmed_icp",
    centroid_align: bool = False,
    icp: Icp | None = None,
    voxel_size: float = 0.0,
    distance_threshold: float | None = None,
    distance_threshold_ratio: float = 0.02,
    on_step: Callable[[], None] = lambda: None,
) -> CloudScore:
    """F1 of the observation points that the revisit retains and the revisit points that it had before."""
    clouds = []
    needed = 3 if alignment == "trimmed_icp" else 1
    for name, cloud in (("observation", observation), ("revisit", revisit)):
        points: Floats = np.asarray(cloud, np.float64)
        if points.shape[1:] != (3,):
            raise UsageError(f"The {name} cloud has shape {points.shape}, and must be (N, 3).")
        points = points[np.isfinite(points).all(axis=1)]
        points = voxel_means(points, voxel_size) if voxel_size > 0 and len(points) else points
        if len(points) < needed:
            raise TooFewPoints(f"The {name} cloud has {len(points)} finite points, and needs {needed}.")
        clouds.append(points)
    observation, revisit = clouds

    aligned = Alignment("none")
    if alignment == "trimmed_icp":
        revisit, aligned = trimmed_icp(revisit, observation, icp or Icp(), on_step)
    elif centroid_align:
        shift = observation.mean(axis=0) - revisit.mean(axis=0)
        revisit, aligned = revisit + shift, Alignment("centroid", translation=float(np.linalg.norm(shift)))

    span = diagonal(np.concatenate([observation, revisit]))
    threshold = max(distance_threshold or distance_threshold_ratio * span, 1e-6)
    retained = KDTree(revisit).query(observation, distance_upper_bound=2 * threshold)[0] < threshold
    confirmed = KDTree(observation).query(revisit, distance_upper_bound=2 * threshold)[0] < threshold
    retention, precision = float(retained.mean()), float(confirmed.mean())
    f1 = harmonic_mean(retention, precision)
    return CloudScore(f1, retention, precision, threshold, aligned, observation, revisit, retained, confirmed)
