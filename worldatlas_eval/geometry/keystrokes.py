"""WorldAtlas's keystroke measures: the keys that a track amounts to, against those that were pressed."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask
from worldatlas_eval.geometry.commands import KEY_VELOCITIES, SHIFT, TURN, speeds, velocities_of
from worldatlas_eval.geometry.motion import turn
from worldatlas_eval.geometry.tracks import angles_between

# Fitted thresholds are this share of the camera's own pace under a key, and never under these speeds.
SHARE_OF_PACE = 1 / 3
LEAST_MOVING, LEAST_LOOKING = 0.01, np.radians(0.5)
MAX_SMOOTHING_SECONDS = 1.5
# With no such key pressed, this share of the intervals may be active through jitter.
STRAY_ACTIVITY = 0.05
LEAST_PATH, LEAST_ROTATION = 0.5, np.radians(10)


@dataclass(frozen=True)
class Thresholds:
    """The speeds, a second, from which a camera moves, moves along one axis, and looks."""

    moving: float = 0.06
    along_axis: float = 0.03
    looking_degrees: float = 6.0


PUBLISHED = Thresholds()


def yaw_and_pitch(forward: Floats) -> Floats:
    """(..., 2) for forward axes: positive to the right, and up."""
    x, y, z = np.moveaxis(forward, -1, 0)
    return np.stack([np.arctan2(x, z), np.arctan2(-y, np.hypot(x, z))], axis=-1)


def _averaged(values: Floats, window: int) -> Floats:
    return np.asarray(cv2.blur(values, (1, window | 1), borderType=cv2.BORDER_REFLECT), np.float64)


@dataclass(frozen=True)
class Keystrokes:
    """Over the intervals between consecutive frames."""

    poses: Floats
    rows: Ints  # each interval's first pose
    commanded: Mask  # (N, 8)
    velocities: Floats
    looks: Floats  # (N, 2) yaw and pitch
    thresholds: Floats  # of shift and turn, in one interval
    axis_threshold: float
    as_published: bool

    @property
    def found(self) -> Mask:
        """(N, 8): the keys that the motion amounts to."""
        shift = speeds(self.velocities)[:, :1]
        along = self.velocities @ KEY_VELOCITIES[:4].T
        moves = (shift > self.thresholds[0]) & (along > np.maximum(shift / 2, self.axis_threshold))
        return np.column_stack([moves, self.looks[:, [0, 0, 1, 1]] * (-1, 1, 1, -1) > self.thresholds[1]])

    def strict_accuracy(self) -> float:
        return float((self.found == self.commanded).all(axis=1).mean())

    def partial_accuracy(self) -> float:
        found = self.found
        sizes = found.sum(axis=1) + self.commanded.sum(axis=1)
        return float(np.where(sizes, 2 * (found & self.commanded).sum(axis=1) / np.maximum(sizes, 1), 1).mean())

    def trajectory_error(self, kind: int) -> tuple[float, float] | None:
        """For shifts (0) or turns (1): the normalized error, and the share of wrong activity. None if there is none."""
        speed = speeds(self.velocities)[:, kind]
        commanded, active = self.commanded[:, 4 * kind : 4 * kind + 4].any(axis=1), speed > self.thresholds[kind]
        either = commanded | active
        if not commanded.any() and active.mean() <= (0 if self.as_published else STRAY_ACTIVITY):
            return None
        changes = (self.commanded[1:] != self.commanded[:-1]).any(axis=1) | (np.diff(self.rows) > 1)
        edges = [0, *(np.flatnonzero(changes) + 1), len(self.rows)]
        at_poses = [self._errors(start, stop, kind) for start, stop in itertools.pairwise(edges)]
        error = np.concatenate([(errors[:-1] + errors[1:]) / 2 for errors in at_poses]).mean()
        scale = max(speed.sum(), (LEAST_PATH, LEAST_ROTATION)[kind])
        return min(float(error / scale), 1.0), float((commanded != active)[either].mean())

    def _errors(self, start: int, stop: int, kind: int) -> Floats:
        """From the ideal camera, at each pose of one run of a command."""
        first = self.rows[start]
        poses = np.linalg.inv(self.poses[first]) @ self.poses[first : first + stop - start + 1]
        way, shares = self.commanded[start] @ KEY_VELOCITIES, np.linspace(0, 1, len(poses))
        if kind == 0:
            end = way[SHIFT] / max(float(np.linalg.norm(way[SHIFT])), 1) * np.linalg.norm(poses[-1, :3, 3])
            distances: Floats = np.linalg.norm(poses[:, :3, 3] - np.outer(shares, end), axis=1)
            return distances
        # From end to end, a full turn is none.
        sizes = yaw_and_pitch(poses[-1, :3, 2]) if self.as_published else self.looks[start:stop].sum(axis=0)
        yaw, pitch = np.abs(sizes) * way[[4, 3]]
        whole = np.array([pitch, yaw, 0.0])
        if max(abs(yaw), abs(pitch)) <= np.pi and yaw and pitch:
            whole = cv2.Rodrigues(turn(np.array([0, yaw, 0.0])) @ turn(np.array([pitch, 0, 0.0])))[0].ravel()
        return angles_between(poses[:, :3, :3], np.array([turn(share * whole) for share in shares]))


def keystrokes(
    poses: Floats, frames: Ints, keys: Mask, fps: float, as_published: bool, stated: Thresholds = PUBLISHED
) -> Keystrokes | None:
    """`keys` has a row for each interval of the video. None if no two poses are on consecutive frames."""
    if not len(rows := np.flatnonzero(np.diff(frames) == 1)):
        return None
    commanded, velocities = keys[frames[rows]], velocities_of(poses)[rows]
    looks = yaw_and_pitch(np.einsum("nij,ni->nj", poses[rows, :3, :3], poses[rows + 1, :3, 2]))
    thresholds = np.array([stated.moving, np.radians(stated.looking_degrees)]) / fps
    if not as_published:
        thresholds = _fitted_thresholds(thresholds, velocities, commanded, fps)
        shift_window, turn_window = _windows(velocities, thresholds, fps)
        velocities = np.hstack(
            [_averaged(velocities[:, SHIFT], shift_window), _averaged(velocities[:, TURN], turn_window)]
        )
        looks = _averaged(looks, turn_window)
    axis_threshold = thresholds[0] * stated.along_axis / stated.moving
    return Keystrokes(poses, rows, commanded, velocities, looks, thresholds, axis_threshold, as_published)


def _fitted_thresholds(stated: Floats, velocities: Floats, commanded: Mask, fps: float) -> Floats:
    """The stated ones, lowered for a camera that carries out its keys about that slowly."""
    steady = speeds(_averaged(velocities, round(fps)))
    thresholds = stated.copy()
    for kind, least in enumerate((LEAST_MOVING, LEAST_LOOKING)):
        if (under_key := commanded[:, 4 * kind : 4 * kind + 4].any(axis=1)).any():
            thresholds[kind] = np.clip(
                SHARE_OF_PACE * np.median(steady[under_key, kind]), least / fps, thresholds[kind]
            )
    return thresholds


def _windows(velocities: Floats, thresholds: Floats, fps: float) -> list[int]:
    """How many intervals must be averaged for the track's jitter to stay under the thresholds. A clean one needs 1."""
    jitter = np.median(speeds(np.diff(velocities, axis=0)), axis=0) if len(velocities) > 1 else np.zeros(2)
    return [int(np.clip(3 * one, 1, max(MAX_SMOOTHING_SECONDS * fps, 1))) for one in jitter / thresholds]
