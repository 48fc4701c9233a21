"""The camera at evenly spaced frames of a video. Those frames are known by their rows."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints
from worldatlas_eval.geometry.tracks import angles_between


@dataclass(frozen=True)
class CameraPath:
    frames: Ints
    poses: Floats
    camera: Floats  # its pixels are shares of the picture's width and height
    nearness: Floats  # (rows, cells): 1 / depth on the coarse grid
    source: str = "estimated"  # the details' `pose_source`
    lost: list[tuple[int, int]] = field(default_factory=list)  # the frames between which it could not be followed
    jumps: list[int] = field(default_factory=list)  # the first frame after each jump cut, which was taken out

    @property
    def view_angle(self) -> float:
        return float(2 * np.arctan(0.5 / np.abs(self.camera[0, 0])))

    @property
    def share_lost(self) -> float:
        return sum(stop - start for start, stop in self.lost) / (int(self.frames[-1]) + 1)

    @property
    def breaks(self) -> list[int]:
        """The first frame after each loss of tracking or jump cut."""
        return sorted([*self.jumps, *(stop for _, stop in self.lost)])

    @cached_property
    def usual_nearness(self) -> Floats:
        """For each row."""
        found: Floats = np.median(self.nearness, axis=1)
        return found

    def turns_and_shifts(self, motions: Floats, row: int | slice) -> tuple[Floats, Floats]:
        """Of motions from a row: the turn in fields of view, and the shift in depths of that row's scene."""
        turns = angles_between(motions[..., :3, :3], np.eye(3)) / self.view_angle
        return turns, np.linalg.norm(motions[..., :3, 3], axis=-1) * self.usual_nearness[row]

    @cached_property
    def travelled(self) -> Floats:
        """(2, rows): how much the camera has turned, and how far it has walked, by each row."""
        steps = self.turns_and_shifts(np.linalg.inv(self.poses[:-1]) @ self.poses[1:], slice(-1))
        return np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1)

    def seen_from(self, row: int) -> Floats:
        """Every pose in this row's axes."""
        found: Floats = np.linalg.inv(self.poses[row]) @ self.poses
        return found

    def distances_from(self, row: int) -> Floats:
        """To this row and each later one, in fields of view plus scene depths."""
        turns, shifts = self.turns_and_shifts(self.seen_from(row)[row:], row)
        return turns + shifts

    def way_back(self, row: int = 0) -> float:
        """The largest share of the way back to this view that the camera came, from its farthest until then."""
        return share_of_way_back(self.distances_from(row))


def share_of_way_back(distance: Floats) -> float:
    farthest = np.maximum.accumulate(distance)
    away = farthest >= max(farthest[-1] / 2, 1e-9)
    return float((1 - distance[away] / farthest[away]).max(initial=0))
