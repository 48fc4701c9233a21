"""A camera track from followed corners. It never compares distant frames, so it cannot close a loop by appearance."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints
from worldatlas_eval.geometry.cameras import USUAL_FIELD_OF_VIEW, pinhole
from worldatlas_eval.geometry.depth_maps import as_shares, nearness_grid
from worldatlas_eval.geometry.motion import fit_motion, fit_turns, projection, rays_of
from worldatlas_eval.geometry.tracks import poses_at
from worldatlas_eval.odometry import strides as cutting
from worldatlas_eval.odometry.bundle import Bundle
from worldatlas_eval.odometry.follower import MAX_BRIDGED_SECONDS
from worldatlas_eval.odometry.strides import Stride
from worldatlas_eval.odometry.tracking import Sighting

MAX_STRIDES_PER_WALK = 48
MIN_PARALLAX_PIXELS = 3.0
MIN_CORNERS_FOR_SCALE = 20
# How far the corners must contradict a steady pace before they are believed.
PACE_TOLERANCE = 1.2
# A steady pace is not assumed if it would put the scene this many times nearer or farther than it was.
DEPTH_RANGE = 3.0


@dataclass(frozen=True)
class Odometry:
    frames: Ints
    poses: Floats  # camera-to-world for each of `frames`, in units of the scene's depth
    camera: Floats
    field_of_view: float | None  # None if the motion did not show it
    gaps: list[tuple[int, int]]  # the frames between which tracking was lost
    nearness: dict[int, Floats]  # by frame, where the camera walked: 1 / depth on a coarse grid


@dataclass(frozen=True)
class _Walk:
    """In a unit of its own."""

    poses: Floats
    nearness: dict[int, Floats]
    depth: float
    speed: float
    at_start: dict[int, float]  # the distance to each corner that shows parallax
    at_end: dict[int, float]


def estimate_poses(
    sightings: Sequence[Sighting],
    size: tuple[int, int],
    window: tuple[slice, slice],
    fps: float,
    each: Callable[[Any, Any], list[Any]],
) -> Odometry:
    """`window` is the part of the frame that shows scenery, over which the grids of nearness lie.

    `each` maps a function over items.
    """
    frames = np.array([sighting.frame for sighting in sightings])
    strides = cutting.cut_strides(sightings, fps)
    field_of_view = cutting.estimate_field_of_view(strides, size)
    camera = pinhole(field_of_view or USUAL_FIELD_OF_VIEW, size)
    kinds = cutting.classify(strides, camera)

    # Each sighting's pose in the frame of the one before.
    steps = np.tile(np.eye(4), (len(sightings), 1, 1))
    groups = [(kind, group) for kind, group in _groups(strides, kinds) if kind != "still"]
    gaps = [(group[0].start, group[-1].stop) for kind, group in groups if kind == "lost"]
    moves = [(kind, group) for kind, group in groups if kind != "lost"]
    scale = _Scale()
    nearness: dict[int, Floats] = {}

    def solved(move: tuple[str, list[Stride]]) -> _Walk | Floats:
        return _walk(sightings, move[1], camera, window) if move[0] == "walk" else _turn(sightings, move[1], camera)

    for (_, group), poses in zip(moves, each(solved, moves), strict=True):
        if isinstance(walk := poses, _Walk):
            poses, factor = walk.poses, scale.of_walk(walk)
            poses[:, :3, 3] *= factor
            nearness |= {frame: grid / factor for frame, grid in walk.nearness.items()}
        steps[group[0].start + 1 : group[-1].stop + 1] = np.linalg.inv(poses[:-1]) @ poses[1:]
    for start, stop in gaps:
        if frames[stop] - frames[start] > MAX_BRIDGED_SECONDS * fps:
            continue  # the camera is taken to have stood still
        steps[start + 1 : stop + 1] = _average(steps[[place for place in (start, stop + 1) if 0 < place < len(steps)]])
    poses = np.array(list(itertools.accumulate(steps, np.matmul)))
    lost = [(int(frames[start]), int(frames[stop])) for start, stop in gaps]
    return Odometry(frames, poses, camera, field_of_view, lost, nearness)


def _groups(strides: Sequence[Stride], kinds: Sequence[str]) -> Iterator[tuple[str, list[Stride]]]:
    for kind, run in itertools.groupby(zip(kinds, strides, strict=True), key=lambda both: both[0]):
        group = [stride for _, stride in run]
        parts = -(-len(group) // MAX_STRIDES_PER_WALK) if kind == "walk" else 1
        yield from (
            (kind, group[len(group) * part // parts : len(group) * (part + 1) // parts]) for part in range(parts)
        )


def _average(steps: Floats) -> Floats:
    """The motion between that before a gap and that after it: steady if it goes on, none if it reverses."""
    return poses_at(np.array([0.5]), np.arange(2), steps[[0, -1]])[0] if len(steps) else np.eye(4)


def _follow(sightings: Sequence[Sighting], stride: Stride, camera: Floats, nearness: Floats) -> Iterator[Floats]:
    """The pose of each of the stride's later sightings in the frame of its first, given its corners' nearness."""
    key = sightings[stride.start]
    motion: Floats = np.eye(4)
    for sighting in sightings[stride.start + 1 : stride.stop + 1]:
        ids, before, after = key.shared_with(sighting)
        near = nearness[np.searchsorted(key.ids, ids)]
        least = cutting.LEAST_ERROR_PIXELS / camera[0, 0]
        motion, _ = fit_motion(rays_of(before, camera), near, rays_of(after, camera), motion, least)
        yield np.linalg.inv(motion)


def _turn(sightings: Sequence[Sighting], strides: Sequence[Stride], camera: Floats) -> Floats:
    """Each stride's sightings are fitted together, on the corners that were followed through all of them."""
    poses = [np.eye(4)]
    for stride in strides:
        key, *later = sightings[stride.start : stride.stop + 1]
        ids = key.shared_with(later[-1])[0]
        seen = rays_of(np.array([one.pixels[np.searchsorted(one.ids, ids)] for one in later]), camera)
        rays = np.broadcast_to(rays_of(stride.before, camera), seen.shape)
        turns = np.tile(np.eye(4), (len(later), 1, 1))
        turns[:, :3, :3] = fit_turns(rays, seen, np.array([cutting.LEAST_ERROR_PIXELS / camera[0, 0]]))[0]
        poses += list(poses[-1] @ turns.transpose(0, 2, 1))
    return np.array(poses)


def _least_rotation(stride: Stride, camera: Floats) -> Floats:
    rotation, error = stride.as_turn(camera)
    return rotation if error < stride.flow / 3 else np.eye(3)


def _essential_rotation(stride: Stride, camera: Floats) -> Floats:
    essential, _ = cv2.findEssentialMat(stride.before, stride.after, camera, cv2.USAC_ACCURATE, 0.999, 0.3)
    if essential is None or essential.shape != (3, 3):
        return np.eye(3)
    return np.asarray(max(cv2.decomposeEssentialMat(essential)[:2], key=np.trace), np.float64)


def _guess_step(stride: Stride, camera: Floats, rotation: Floats) -> Floats:
    """The stride's last pose in the frame of its first, given its rotation and a scene at depth 1."""
    flat, derivative = projection(rays_of(stride.before, camera) @ rotation.T)
    left_over = rays_of(stride.after, camera)[:, :2] - flat
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = rotation, np.linalg.lstsq(derivative.reshape(-1, 3), left_over.ravel())[0]
    return np.linalg.inv(motion)


def _walk(
    sightings: Sequence[Sighting], strides: Sequence[Stride], camera: Floats, window: tuple[slice, slice]
) -> _Walk:
    keys = [sightings[strides[0].start], *(sightings[stride.stop] for stride in strides)]
    key_rays = [rays_of(key.pixels, camera) for key in keys]
    # Walking towards a slanted wall looks much like turning while stepping sideways, so there are two starts.
    bundles = []
    for guess_rotation in (_least_rotation, _essential_rotation):
        steps = (_guess_step(stride, camera, guess_rotation(stride, camera)) for stride in strides)
        guesses = np.array(list(itertools.accumulate(steps, np.matmul, initial=np.eye(4))))
        bundles.append(Bundle(guesses, [key.ids for key in keys], key_rays, 1 / camera[0, 0]))
    bundle = min(bundles, key=Bundle.adjust)

    poses: list[Floats] = [np.eye(4)]
    for number, stride in enumerate(strides):
        between = list(_follow(sightings, stride, camera, bundle.nearness_from(number, keys[number].ids)[0]))[:-1]
        poses += [bundle.poses[number] @ pose for pose in between] + [bundle.poses[number + 1]]

    def distances(number: int) -> dict[int, float]:
        """From a keyframe's camera to each corner that shows parallax. A turn on the spot leaves them as they are."""
        nearness, parallax = bundle.nearness_from(number, keys[number].ids)
        ranges, sure = np.linalg.norm(key_rays[number], axis=1) / nearness, parallax >= MIN_PARALLAX_PIXELS
        return dict(zip(keys[number].ids[sure].tolist(), ranges[sure].tolist(), strict=True))

    speeds = np.linalg.norm(np.diff(bundle.poses[:, :3, 3], axis=0), axis=1) / np.diff([key.frame for key in keys])
    depth = float(np.percentile(1 / bundle.nearness_from(0, keys[0].ids)[0], 25))
    grids = {
        key.frame: nearness_grid(as_shares(key.pixels, window), bundle.nearness_from(number, key.ids)[0])
        for number, key in enumerate(keys)
    }
    return _Walk(np.array(poses), grids, depth, float(np.median(speeds)), distances(0), distances(len(strides)))


class _Scale:
    """One camera sees no scale, and a turn or a cut can take every known corner out of view.

    The first walk is scaled to a scene of depth 1. A later one keeps the pace of the one before, unless
    corners that both saw say otherwise.
    """

    def __init__(self) -> None:
        self._pace = 0.0
        self._distances: dict[int, float] = {}

    def of_walk(self, walk: _Walk) -> float:
        factor, speed, at_start, at_end = 1 / walk.depth, walk.speed, walk.at_start, walk.at_end
        if speed and factor / DEPTH_RANGE <= self._pace / speed <= factor * DEPTH_RANGE:
            factor = self._pace / speed
        ratios = [self._distances[corner] / at_start[corner] for corner in at_start.keys() & self._distances.keys()]
        if len(ratios) >= MIN_CORNERS_FOR_SCALE and abs(np.log(np.median(ratios) / factor)) > np.log(PACE_TOLERANCE):
            factor = float(np.median(ratios))
        if len(at_end) >= MIN_CORNERS_FOR_SCALE:  # or it was a wobble, which sets no pace
            self._pace = speed * factor
            self._distances = {corner: distance * factor for corner, distance in at_end.items()}
        return factor
