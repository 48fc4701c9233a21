"""Which scenery left the view and came back, from the camera's motion alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask
from worldatlas_eval.geometry.depth_maps import grid_points
from worldatlas_eval.geometry.motion import rays_of
from worldatlas_eval.geometry.tracks import angles_between

# A frame ought to be a revisit of an earlier one if it shares this much of its view, from nearly the same spot.
MIN_OVERLAP = 0.5
MAX_SHIFT = 0.25  # as a share of the scene's depth
# Less than this share of a frame leaves and comes back when a camera only sways.
MIN_RETURNED = 0.12
# A track's position is allowed to drift by this share of the way that the camera came back.
POSITION_DRIFT = 0.3
# Appearance may find a partner farther off: by these shares of the turning and the walking done in between.
SEARCH_TURN, SEARCH_WALK = 0.2, 0.6


@dataclass(frozen=True)
class Path:
    """The camera at some of a video's frames. Pixels are shares of the picture's width and height."""

    frames: Ints
    poses: Floats
    camera: Floats
    nearness: Floats  # (frames, cells): 1 / depth on the coarse grid
    cuts: Ints  # how many jump cuts come before each frame

    @property
    def view_angle(self) -> float:
        return float(2 * np.arctan(0.5 / np.abs(self.camera[0, 0])))

    def distances_from(self, place: int) -> Floats:
        """To this frame and each later one, in fields of view plus scene depths."""
        later = self.poses[place:]
        walk = np.linalg.norm(later[:, :3, 3] - later[0, :3, 3], axis=1) * np.median(self.nearness[place])
        found: Floats = angles_between(later[:, :3, :3], later[0, :3, :3]) / self.view_angle + walk
        return found

    def way_back(self, place: int = 0) -> float:
        """The largest share of the way back to this view that the camera came, from its farthest until then."""
        distance = self.distances_from(place)
        farthest = np.maximum.accumulate(distance)
        away = farthest >= max(farthest[-1] / 2, 1e-9)
        return float((1 - distance[away] / farthest[away]).max(initial=0))


@dataclass(frozen=True)
class Outlook:
    """From one frame to each earlier one."""

    overlap: Floats  # the share of this frame's scenery that the earlier one saw
    returned: Floats  # the share that it saw, and that has since been out of view
    shift: Floats

    @cached_property
    def revisited(self) -> Mask:
        return (self.overlap >= MIN_OVERLAP) & (self.shift <= MAX_SHIFT) & (self.returned >= MIN_RETURNED)


class Returns:
    """Frames are known by their places in the path."""

    def __init__(self, path: Path, min_gap_frames: float, first_visits: Mask | None = None) -> None:
        """`first_visits` says, for each frame, which others it can be a revisit of."""
        self.path, self._min_gap_frames = path, min_gap_frames
        self._first_visits = np.ones((len(path.frames),) * 2, bool) if first_visits is None else first_visits
        self._rays = rays_of(grid_points(), path.camera)
        self._centres, self._turns = path.poses[:, :3, 3], path.poses[:, :3, :3]
        self._view_angle = path.view_angle
        count, cells = len(path.frames), len(self._rays)
        # For each frame's cells: the last frame before it, and the first after it, that does not have the cell in view.
        self.last_absent, self.next_absent = np.full((count, cells), -1), np.full((count, cells), count)
        places = np.arange(count)[:, None]
        for place in range(count):
            # With the allowance for drift, or it would make a frame see what only came into view after it.
            offsets = np.vstack([self.offsets(place, path.poses[place]), self._centres[place] - self._centres[place:]])
            absent = ~self._in_view(place, path.poses[place], offsets, margin=0.01)
            self.last_absent[place] = np.where(absent & (places < place), places, -1).max(axis=0)
            self.next_absent[place] = np.where(absent & (places > place), places, count).min(axis=0)
        self._turned = np.append(0, np.cumsum(angles_between(self._turns[:-1], self._turns[1:]))) / self._view_angle

    def outlook(self, place: int, pose: Floats | None = None) -> Outlook:
        """`pose` stands in for the frame's own, where appearance has shown that the track drifted."""
        pose = self.path.poses[place] if pose is None else pose
        offsets = self.offsets(place, pose)
        seen = self._in_view(place, pose, offsets)
        returned = seen & self._fresh(place)
        return Outlook(
            seen.mean(axis=1), returned.mean(axis=1), np.linalg.norm(offsets, axis=1) * self._typical_nearness(place)
        )

    def offsets(self, place: int, pose: Floats) -> Floats:
        """From each earlier frame's centre to this one's, less as much of that as may be drift."""
        offsets = pose[:3, 3] - self._centres[:place]
        distances = np.linalg.norm(offsets, axis=1)
        way_back = np.maximum.accumulate(distances[::-1])[::-1] - distances
        found: Floats = offsets * np.clip(1 - POSITION_DRIFT * way_back / np.maximum(distances, 1e-12), 0, 1)[:, None]
        return found

    def candidates(self, place: int) -> Ints:
        """The earlier frames that this one may be a revisit of, with room for drift. The nearest come first."""
        earlier = np.arange(place)
        turn = angles_between(self._turns[:place], self._turns[place]) / self._view_angle
        walk = np.linalg.norm(self._centres[place] - self._centres[:place], axis=1) * self._typical_nearness(place)
        steps = np.linalg.norm(np.diff(self._centres[: place + 1], axis=0), axis=1) * self._typical_nearness(place)
        walked, turned = np.cumsum(steps[::-1])[::-1], self._turned[place] - self._turned[:place]
        # Across a cut, appearance would take a jump back to the start for a return.
        room = self.path.cuts[:place] == self.path.cuts[place]
        near = (turn <= 1 - MIN_OVERLAP + SEARCH_TURN * turned * room) & (
            walk <= MAX_SHIFT + (SEARCH_WALK * walked + 0.1 * turned) * room
        )
        distance = turn + walk
        came_back = distance < 0.9 * np.maximum.accumulate(distance[::-1])[::-1]
        fresh = self._fresh(place).mean(axis=1) >= MIN_RETURNED
        found: Ints = earlier[near & fresh & (came_back | (room & (walked + turned > 1.3 * distance)))]
        return found[np.argsort(distance[found], kind="stable")]

    def homography(self, place: int, earlier: int, pose: Floats) -> Floats:
        """From this frame's pixels to the earlier one's, if the scene were flat and at its typical depth."""
        motion = np.linalg.inv(self.path.poses[earlier]) @ pose
        shift = motion[:3, 3] * self._typical_nearness(place)
        shift *= min(MAX_SHIFT / max(float(np.linalg.norm(shift)), 1e-12), 1)
        found: Floats = (
            self.path.camera @ (motion[:3, :3] + np.outer(shift, (0, 0, 1))) @ np.linalg.inv(self.path.camera)
        )
        return found

    def frames_out_of_view(self, earlier: int, place: int) -> int:
        """From when the earlier frame's scenery began to leave, to when the last of this one's came back."""
        left = min(int(np.percentile(self.next_absent[earlier], 3)), place - 1)
        back = max(int(np.percentile(self.last_absent[place], 97)), left) + 1
        return int(self.path.frames[back] - self.path.frames[left])

    def _fresh(self, place: int) -> Mask:
        """(earlier frames, cells): whether the cell has been out of view since that frame, and long enough ago."""
        long_ago = self.path.frames[place] - self.path.frames[:place] >= self._min_gap_frames
        allowed = long_ago & self._first_visits[place, :place]
        fresh: Mask = (self.last_absent[place] > np.arange(place)[:, None]) & allowed[:, None]
        return fresh

    def _typical_nearness(self, place: int) -> float:
        return float(np.median(self.path.nearness[place]))

    def _in_view(self, place: int, pose: Floats, offsets: Floats, margin: float = 0.0) -> Mask:
        """(frames, cells): whether the first frames, each `offsets` short of this one's centre, see its cells."""
        to_pixels = (self.path.camera @ self._turns[: len(offsets)].transpose(0, 2, 1)).astype(np.float32)
        directions = (pose[:3, :3] @ self._rays.T).astype(np.float32)
        shifts = to_pixels @ offsets[..., None].astype(np.float32)
        u, v, z = (to_pixels @ directions + shifts * self.path.nearness[place].astype(np.float32)).transpose(1, 0, 2)
        low, high = -margin * z, (1 + margin) * z
        seen: Mask = (u > low) & (u < high) & (v > low) & (v < high)
        return seen
