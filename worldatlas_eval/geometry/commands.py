"""A command: how the camera was told to move. It is never a measured track.

A velocity is the motion over one interval between frames, in the camera's own axes: a shift, then a rotation vector.
"""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask
from worldatlas_eval.geometry.motion import turn
from worldatlas_eval.geometry.tracks import angles_between

# What each key does. Looking right is a positive turn about y, which points down.
KEYS = ("forward", "back", "left", "right", "look_left", "look_right", "look_up", "look_down")
KEY_VELOCITIES = np.eye(6)[[2, 2, 0, 0, 4, 4, 3, 3]] * np.array([1, -1, -1, 1, -1, 1, 1, -1])[:, None]
SHIFT, TURN = slice(0, 3), slice(3, 6)
# Turns a camera with y up and z backward, as in OpenGL, into one with y down and z forward.
FROM_OPENGL = np.diag([1.0, -1, -1, 1])

# A commanded pose revisits an earlier one within this angle, and this share of the path's extent.
SAME_VIEW_DEGREES, SAME_SPOT = 30.0, 0.12
AWAY_FROM_SPOT = 0.25
# From within this angle of straight behind a pose, all that it sees is still in view.
BEHIND_DEGREES = 20.0


@dataclass(frozen=True)
class Command:
    source: str
    velocities: Floats | None  # (frames - 1, 6). None says only: go away, and come back the same way
    knows_angles: bool = True  # keys say which way to turn, and not how far
    revisits: Ints | None = None  # (N, 2) first and later frames, where more than the path tells them


def in_opencv_axes(poses: Floats, convention: str) -> Floats:
    """Camera-to-world with y down and z forward, from poses in a `command_convention`."""
    poses = np.linalg.inv(poses) if convention.startswith("w2c") else poses
    return poses @ FROM_OPENGL if convention.endswith("opengl") else poses


def velocities_of(poses: Floats) -> Floats:
    motions = np.linalg.inv(poses[:-1]) @ poses[1:]
    turns = [cv2.Rodrigues(np.ascontiguousarray(motion[:3, :3]))[0].ravel() for motion in motions]
    return np.column_stack([motions[:, :3, 3], np.reshape(turns, (-1, 3))])


def poses_of(velocities: Floats) -> Floats:
    """Camera-to-world, starting at the origin."""
    motions = np.tile(np.eye(4), (len(velocities), 1, 1))
    motions[:, :3, 3] = velocities[:, SHIFT]
    for motion, vector in zip(motions, velocities[:, TURN], strict=True):
        motion[:3, :3] = turn(vector)
    return np.array(list(itertools.accumulate(motions, np.matmul, initial=np.eye(4))))


def between(velocities: Floats, frames: Floats | Ints) -> Floats:
    """The velocities summed from each of these rising frames to the next. Frames may be fractions."""
    sums = np.cumsum(np.vstack([np.zeros(6), velocities]), axis=0)
    return np.diff([np.interp(frames, np.arange(len(sums)), column) for column in sums.T]).T


def speeds(velocities: Floats) -> Floats:
    """(N, 2): of the shift, and of the turn."""
    found: Floats = np.linalg.norm(velocities.reshape(-1, 2, 3), axis=2)
    return found


def usual_speeds(velocities: Floats) -> Floats:
    """Of the shift and the turn, while each is going on."""
    found = speeds(velocities)
    usual: Floats = (found**2).sum(axis=0) / np.maximum(found.sum(axis=0), 1e-12)
    return usual


def step_of_each_interval(steps: int, frame_count: int) -> Ints:
    """The intervals are shared evenly among the steps, and the earliest steps take the remainder."""
    each, left_over = divmod(frame_count - 1, steps)
    return np.repeat(np.arange(steps), each + (np.arange(steps) < left_over))


def step_velocities(steps: Floats, frame_count: int) -> Floats:
    """For a path that is given as each step's whole motion."""
    if frame_count <= len(steps):
        return between(steps, np.linspace(0, len(steps), frame_count))
    owners = step_of_each_interval(len(steps), frame_count)
    velocities: Floats = steps[owners] / np.bincount(owners)[owners, None]
    return velocities


def keys_of(velocities: Floats) -> Mask:
    """(N, 8): the keys that commanded velocities amount to."""
    least = np.maximum(usual_speeds(velocities) / 10, 1e-5)
    along = velocities @ KEY_VELOCITIES.T
    moves = along[:, :4] > np.maximum(speeds(velocities)[:, :1] / 2, least[0])
    return np.column_stack([moves, along[:, 4:] > least[1]])


def revisits_of(poses: Floats) -> Ints:
    """(N, 2): each pose that is back after being away, behind the pose of its first visit. Scale does not matter."""
    centres, turns = poses[:, :3, 3], poses[:, :3, :3]
    offsets = centres[:, None] - centres
    walk = np.linalg.norm(offsets, axis=2)
    behind = np.einsum("ijk,ik->ij", offsets, turns[:, :, 2]) > walk * np.cos(np.radians(BEHIND_DEGREES))
    walk /= max(float(walk.max()), 1e-6)
    angle = np.degrees(angles_between(turns[:, None], turns)) / SAME_VIEW_DEGREES
    near, away = (angle <= 1) & (walk <= SAME_SPOT), (angle > 1) | ((walk > AWAY_FROM_SPOT) & ~behind)
    pairs = []
    for later in range(len(poses)):
        last_away = np.flatnonzero(away[later, :later]).max(initial=0)
        if len(visits := np.flatnonzero(near[later, :last_away])):
            first_visit = visits[visits - np.arange(len(visits)) == visits[0]]
            distance = (angle + walk / SAME_SPOT)[later, first_visit]
            # A visit that turns round passes the nearest view twice, and the first time counts.
            nearest = (distance <= np.append(distance[1:], np.inf)) & (distance <= distance.min() + 0.2)
            pairs.append((first_visit[nearest.argmax()], later))
    return np.array(pairs, int).reshape(-1, 2)
