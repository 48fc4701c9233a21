"""Which of one frame's cells each later frame has in view. A cell is a square of the coarse grid over a frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from worldatlas_eval.core.arrays import Floats, Mask
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.geometry.depth_maps import grid_points
from worldatlas_eval.geometry.motion import rays_of

# The one meaning of "back": this much of the earlier view is in sight, from within this share of the scene's depth.
# From farther off, parallax changes the picture as much as forgetting would.
MIN_OVERLAP, MAX_SHIFT = 0.5, 0.25


@dataclass(frozen=True)
class Sightlines:
    """From one row of a path to every row."""

    path: CameraPath
    row: int
    poses: Floats  # of every row, in this row's axes
    reach: Floats | float = MAX_SHIFT  # for each row. It is more where the pictures were matched from farther off

    @cached_property
    def in_view(self) -> Mask:
        """(rows, cells)"""
        rays = rays_of(grid_points(), self.path.camera).T.astype(np.float32)
        to_pixels = (self.path.camera @ self.poses[:, :3, :3].transpose(0, 2, 1)).astype(np.float32)
        shifts = to_pixels @ self.poses[:, :3, 3:].astype(np.float32)
        u, v, z = (to_pixels @ rays - shifts * self.path.nearness[self.row].astype(np.float32)).transpose(1, 0, 2)
        seen: Mask = (u > 0) & (u < z) & (v > 0) & (v < z)
        return seen

    @cached_property
    def overlap(self) -> Floats:
        found: Floats = self.in_view.mean(axis=1)
        return found

    @cached_property
    def shift(self) -> Floats:
        return self.path.turns_and_shifts(self.poses, self.row)[1]

    @cached_property
    def distance(self) -> Floats:
        """In fields of view plus scene depths."""
        return self.path.turns_and_shifts(self.poses, self.row)[0] + self.shift

    @cached_property
    def is_near(self) -> Mask:
        return self.shift <= self.reach

    @cached_property
    def is_back(self) -> Mask:
        return self.is_near & (self.overlap >= MIN_OVERLAP)

    def baseline(self, other: int) -> float:
        return float(np.linalg.norm(self.poses[other, :3, 3]))

    def homography(self, other: int) -> Floats:
        """From this row's picture to the other's, in shares of their sides, if the scene were flat."""
        motion = np.linalg.inv(self.poses[other])
        shift = motion[:3, 3] * self.path.usual_nearness[self.row]
        flat = motion[:3, :3] + np.outer(shift, (0, 0, 1))
        found: Floats = self.path.camera @ flat @ np.linalg.inv(self.path.camera)
        return found


def along_path(path: CameraPath, row: int, only: list[int] | slice = slice(None)) -> Sightlines:
    """As the path has them, to all rows or `only` some. That is right for rows close by, and drifts over a loop."""
    return Sightlines(path, row, np.linalg.inv(path.poses[row]) @ path.poses[only])
