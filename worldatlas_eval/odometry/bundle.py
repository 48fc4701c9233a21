"""Bundle adjustment in inverse depth (Civera et al. 2008), which stays well posed with little parallax."""

from collections.abc import Sequence

import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Ints
from worldatlas_eval.geometry.motion import projection, robust_weights, turn

STEPS = 25
# In pixels of error for each unit of nearness. It fixes the scale, and holds points that show no parallax.
NEARNESS_PRIOR = 0.1
LEAST_ERROR_PIXELS = 0.15
MIN_NEARNESS = 0.01


class Bundle:
    """Camera-to-world poses, and the corners they saw. Each corner lies on the ray where it was first seen."""

    def __init__(self, poses: Floats, ids: Sequence[Ints], rays: Sequence[Floats], pixel: float) -> None:
        self.poses, self._pixel = poses.copy(), pixel
        cameras = np.repeat(np.arange(len(poses)), [len(seen) for seen in ids])
        all_rays = np.concatenate(rays)
        self._ids, first, corners = np.unique(np.concatenate(ids), return_index=True, return_inverse=True)
        self._anchors, self._anchor_rays = cameras[first], all_rays[first]
        later = cameras != self._anchors[corners]
        self._cameras, self._corners, self._seen = cameras[later], corners[later], all_rays[later, :2]
        self._nearness = np.ones(len(self._ids))
        self._information: Array = np.zeros(len(self._ids))

    def nearness_from(self, camera: int, ids: Ints) -> tuple[Floats, Floats]:
        """1 / depth of these corners in one camera, and how many pixels each would move if that doubled."""
        corners = np.searchsorted(self._ids, ids)
        points, _, _ = self._in_cameras(corners, np.full(len(corners), camera))
        nearness = self._nearness[corners]
        return nearness / np.maximum(points[:, 2], 0.05), nearness * np.sqrt(self._information[corners]) / self._pixel

    def adjust(self) -> float:
        """Returns the robust cost that is left."""
        for _ in range(STEPS):
            if self._step() < self._pixel / 50:
                break
        flat, _ = projection(self._in_cameras(self._corners, self._cameras)[0])
        return float(np.log1p((np.hypot(*(self._seen - flat).T) / (LEAST_ERROR_PIXELS * self._pixel)) ** 2).mean())

    def _in_cameras(self, corners: Ints, cameras: Ints) -> tuple[Floats, Floats, Floats]:
        """Each corner in a camera's frame, times its nearness; its ray in the world; and the baseline."""
        anchors, poses = self.poses[self._anchors[corners]], self.poses[cameras]
        directions = np.einsum("nij,nj->ni", anchors[:, :3, :3], self._anchor_rays[corners])
        baselines = anchors[:, :3, 3] - poses[:, :3, 3]
        offsets = directions + self._nearness[corners, None] * baselines
        return np.einsum("nji,nj->ni", poses[:, :3, :3], offsets), directions, baselines

    def _step(self) -> float:
        """One reweighted Gauss-Newton step, with the corners eliminated by the Schur complement."""
        from scipy import sparse  # a video that only turns is spared the import

        corners, cameras, count = self._corners, self._cameras, len(self._ids)
        points, directions, baselines = self._in_cameras(corners, cameras)
        flat, derivative = projection(points)
        residuals = self._seen - flat
        weights = np.sqrt(
            robust_weights(np.hypot(*residuals.T), LEAST_ERROR_PIXELS * self._pixel) * (points[:, 2] > 0.1)
        )
        residuals = (residuals * weights[:, None]).ravel()
        by_world = (derivative @ self.poses[cameras, :3, :3].transpose(0, 2, 1)) * weights[:, None, None]
        nearness = self._nearness[corners, None]
        by_centre = by_world * nearness[..., None]
        by_anchor_turn = np.cross(directions[:, None], by_world)
        by_camera_turn = np.cross(by_world, (directions + nearness * baselines)[:, None])
        blocks = np.concatenate([by_anchor_turn, by_centre, by_camera_turn, -by_centre], axis=2)
        columns = np.hstack([6 * owner[:, None] + np.arange(6) for owner in (self._anchors[corners], cameras)])
        rows = len(residuals)
        by_poses = sparse.csr_array(
            (blocks.ravel(), columns.repeat(2, axis=0).ravel(), 12 * np.arange(rows + 1)), (rows, 6 * len(self.poses))
        )[:, 6:]  # the first pose stays
        slopes = np.einsum("nij,nj->ni", by_world, baselines).ravel()
        by_nearness = sparse.csr_array((slopes, corners.repeat(2), np.arange(rows + 1)), (rows, count))

        prior = (NEARNESS_PRIOR * self._pixel) ** 2
        self._information = np.bincount(corners.repeat(2), slopes**2, count)
        stiffness = self._information + prior
        pull = by_nearness.T @ residuals + prior * (1 - self._nearness)
        coupling = (by_poses.T @ by_nearness).toarray()
        reduced = (by_poses.T @ by_poses).toarray() - (coupling / stiffness) @ coupling.T
        reduced += 1e-4 * np.eye(len(reduced))
        step = np.linalg.solve(reduced, by_poses.T @ residuals - coupling @ (pull / stiffness))

        self._nearness = np.clip(self._nearness + (pull - step @ coupling) / stiffness, MIN_NEARNESS, 1 / MIN_NEARNESS)
        turns, shifts = step.reshape(-1, 2, 3).transpose(1, 0, 2)
        self.poses[1:, :3, :3] = np.array([turn(vector) for vector in turns]) @ self.poses[1:, :3, :3]
        self.poses[1:, :3, 3] += shifts
        return float(np.abs(step).max())
