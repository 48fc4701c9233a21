"""Laying a camera's motion beside its command, whatever its scale and pace.

Both are cut into pieces of equal length, so pauses and hurry drop out. Pieces that go the same way are paired in order,
as in a longest common subsequence. Frames are known by their rows in the path.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.geometry.commands import (
    SHIFT,
    TURN,
    Command,
    between,
    poses_of,
    revisits_of,
    speeds,
    usual_speeds,
    velocities_of,
)

PIECES = 128
SMOOTHING = 0.008  # of the video's length, which takes out jitter and footsteps
# Two pieces go the same way in part from the first cosine, and in full from the second.
SAME_WAY = (0.5, 0.9)
# They may lie this share of the video apart in time for nothing, and earn nothing from the second share on.
ON_TIME = (0.25, 0.65)
# Likewise for how far along their paths they lie. Or the wrong turn first would pass for running a leg late.
IN_STEP = (0.15, 0.35)
# The share of the way back that earns nothing, and the share that earns all. Tracks drift.
CAME_BACK = (0.2, 0.65)
# In radians and scene depths. Less motion than this in a whole video is not blown up to the command's size.
LEAST_MOTION = 0.15
# A command that turns less than this in all is about walking, and its turning counts for less.
FULL_TURNING = np.radians(45)
# Walking far from everything hardly shows beside turning, so either may be magnified this much against the other.
MAX_MAGNIFICATION = 5.0
LEAST_DEPARTURE = 0.06  # of the command


@dataclass(frozen=True)
class _Pieces:
    directions: Floats  # (N, 6), of length 1
    rows: Floats  # where the middle of each lies


def _pieces(velocities: Floats, length: float) -> _Pieces:
    way = np.append(0, np.cumsum(np.linalg.norm(velocities, axis=1)))
    marks = np.interp(np.linspace(0, way[-1], 2 * round(way[-1] / length) + 1), way, np.arange(len(way)))
    motions = between(velocities, marks[::2])
    return _Pieces(motions / np.maximum(np.linalg.norm(motions, axis=1, keepdims=True), 1e-12), marks[1::2])


def _smoothed(velocities: Floats) -> Floats:
    sigma = SMOOTHING * len(velocities)
    return np.asarray(cv2.GaussianBlur(velocities, (1, 0), 0, sigmaY=sigma, borderType=cv2.BORDER_REFLECT), np.float64)


def _ramp(values: Floats | float, ends: tuple[float, float]) -> Floats:
    return np.asarray(np.interp(values, ends, (0, 1)))


def _paired(credit: Floats) -> Ints:
    """(N, 2) rows and columns, both rising, whose credits have the largest sum."""
    best = np.zeros(np.add(credit.shape, 1))
    for row, credits in enumerate(credit):
        best[row + 1, 1:] = np.maximum.accumulate(np.maximum(best[row, 1:], best[row, :-1] + credits))
    pairs, (row, column) = [], credit.shape
    while row and column:
        if best[row, column] == best[row - 1, column]:
            row -= 1
        elif best[row, column] == best[row, column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            pairs.append((row, column))
    return np.array(pairs[::-1], int).reshape(-1, 2)


def _retraced(made: Floats) -> Floats:
    """The motion as far as its farthest point in the first half of the time, and the same backwards in the second."""
    farthest = 1 + int(np.linalg.norm(np.cumsum(made, axis=0), axis=1).argmax())
    outbound = between(made, np.linspace(0, farthest, len(made) + 1))
    return between(np.vstack([outbound, -outbound[::-1]]), np.arange(0, 2 * len(made) + 1, 2))


class Obedience:
    def __init__(self, path: CameraPath, command: Command) -> None:
        self.path, self.command, self.count = path, command, len(path.frames)
        made = velocities_of(path.poses)
        made[:, SHIFT] *= np.median(path.nearness)
        self.made = _smoothed(made)
        self.asked = _retraced(made) if command.velocities is None else between(command.velocities, path.frames)
        asked = _smoothed(self.asked)
        made_totals, asked_totals = speeds(self.made).sum(axis=0), speeds(asked).sum(axis=0)
        self.turn_scale = float(made_totals[1] / asked_totals[1]) if asked_totals[1] > 1e-6 else None
        if not command.knows_angles and command.velocities is not None:
            self.asked[:, TURN] *= self.turn_scale or 0
        self._is_still = asked_totals.max() < 1e-6

        # Each moment of the command counts the same, whether it walks or turns. A measured one has its own balance.
        weights = np.ones(2)
        if command.velocities is not None and command.revisits is None:
            weights = 1 / np.maximum(usual_speeds(asked), 1e-6)
            weights[1] *= min(asked_totals[1] / FULL_TURNING, 1) if command.knows_angles and asked_totals[0] else 1
        wanted = asked_totals * weights
        overall = wanted.sum() / max(made_totals.sum(), LEAST_MOTION)
        # A kind of motion that was hardly commanded keeps its size, or the video could make any amount of it.
        least = np.maximum(1 - MAX_MAGNIFICATION * wanted / max(wanted.sum(), 1e-12), 1 / MAX_MAGNIFICATION)
        gains = np.clip(wanted / np.maximum(made_totals, 1e-12), least * overall, MAX_MAGNIFICATION * overall)
        gains = gains if made_totals.sum() >= LEAST_MOTION else np.full(2, overall)
        # Magnifying one kind of motion must not make the whole longer than the command.
        self.balanced = asked * weights.repeat(3)
        length = max(float(np.linalg.norm(self.balanced, axis=1).sum()), 1e-12)
        scaled = self.made * gains.repeat(3)
        scaled *= min(length / max(float(np.linalg.norm(scaled, axis=1).sum()), 1e-12), 1)
        self._asked, self._made = _pieces(self.balanced, length / PIECES), _pieces(scaled, length / PIECES)

        lateness = np.abs(self._asked.rows[:, None] - self._made.rows) / self.count
        credit = _ramp(self._asked.directions @ self._made.directions.T, SAME_WAY) * (1 - _ramp(lateness, ON_TIME))
        offsets = np.abs(np.subtract.outer(*map(np.arange, credit.shape))) / PIECES
        credit *= 1 - _ramp(offsets, IN_STEP)
        self._pairs = _paired(credit)
        self._credits = credit[tuple(self._pairs.T)]

    @property
    def share_done(self) -> float:
        """Of the command's motion. A command to stand still is followed by not moving."""
        if self._is_still:
            return 1 - min(float(np.linalg.norm(np.cumsum(self.made, axis=0), axis=1).max()) / LEAST_MOTION, 1)
        return float(self._credits.sum() / PIECES)

    @cached_property
    def share_of_way_back(self) -> float | None:
        """On the command's longest excursion, if it has one. Scale can hide a circuit that stops half-way."""
        return self.path.way_back(self.start_of_longest_excursion) if len(self.revisits) else None

    @cached_property
    def start_of_longest_excursion(self) -> int:
        return self.row_of(self.revisits[np.diff(self.revisits).argmax(), 0])

    def score(self, way_back: float | None) -> float:
        if self.command.velocities is None and self._is_still:
            return 0.0
        return self.share_done * (1.0 if way_back is None else float(_ramp(way_back, CAME_BACK)))

    @cached_property
    def revisits(self) -> Ints:
        """(N, 2): the rows on the command's timeline of each first visit and revisit."""
        if self.command.revisits is not None:
            nearest: Ints = np.abs(self.command.revisits[..., None] - self.path.frames).argmin(axis=2)
            return nearest
        if self.command.velocities is None:
            later = np.arange(int(0.6 * self.count), self.count)
            return np.column_stack([self.count - 1 - later, later])
        return revisits_of(poses_of(self.asked))

    @cached_property
    def progress(self) -> Floats:
        """For each row of the video, the row on the command's timeline that it is carrying out."""
        asked, made = self._anchors
        found: Floats = np.interp(np.arange(self.count), made, asked)
        return found

    def row_of(self, commanded: float) -> int:
        """Where the video carries out this row of the command."""
        return round(float(np.interp(commanded, *self._anchors)))

    @cached_property
    def _anchors(self) -> tuple[Floats, Floats]:
        asked, made = self._pairs.T
        return np.append(0, self._asked.rows[asked]), np.append(0, self._made.rows[made])

    @property
    def lag(self) -> float:
        """The usual number of rows by which the video is behind its command."""
        asked, made = self._anchors
        return float(np.median(made - asked))

    def departures(self, way_back: float | None) -> list[tuple[int, int]]:
        """The stretches of the command's timeline that were not carried out, as their first and last rows."""
        if self._is_still:
            return [] if self.score(way_back) > 0.5 else [(0, self.count - 1)]
        done = np.zeros(len(self._asked.rows))
        done[self._pairs[:, 0]] = self._credits
        window = np.ones(round(LEAST_DEPARTURE * PIECES) | 1)
        missed: Mask = np.convolve(np.pad(done, len(window) // 2, "edge"), window, "valid") < len(window) / 2
        edges = np.flatnonzero(np.diff(missed, prepend=False, append=False)).reshape(-1, 2)
        rows = np.rint(self._asked.rows).astype(int)
        found = [(int(rows[start]), int(rows[stop - 1])) for start, stop in edges if stop - start >= len(window)]
        if not found and way_back is not None and way_back < CAME_BACK[1]:
            return [(int(self.revisits[0, 1]), int(self.revisits[-1, 1]))]
        return found
