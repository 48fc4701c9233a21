"""Finding where a camera came back to a pose it had left. Memory grows with N, never with N x N."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask

BLOCK = 64
SCAN_COLUMNS = 512
SLOW_RETURN_ROWS = 1024
# Near 0, arccos turns the rounding in stored rotations into this many half-turns of error, three times over.
ANGLE_SLACK = 0.01


@dataclass(frozen=True)
class Pair:
    first: int  # pose rows
    revisit: int
    gap_seconds: float
    distance: float


class PoseSpace:
    """d(a, b) = |c_a - c_b| / scale + rotation_weight * angle(R_a, R_b) / 180 degrees."""

    def __init__(self, poses: Floats, least_scale: float, rotation_weight: float) -> None:
        self._centres = np.ascontiguousarray(poses[:, :3, 3].T)
        self._rotations = np.ascontiguousarray(poses[:, :3, :3].reshape(-1, 9))
        self.rows = np.arange(len(poses))
        self.rotation_weight = rotation_weight
        self.extent = float(np.linalg.norm(poses[:, :3, 3] - poses[0, :3, 3], axis=1).max())
        self.scale = max(self.extent, least_scale)

    def between(self, rows: Ints, columns: Ints) -> Floats:
        cosine = (self._rotations[rows] @ self._rotations[columns].T - 1) / 2
        distance: Floats = np.arccos(np.clip(cosine, -1, 1, out=cosine), out=cosine) / np.pi * self.rotation_weight
        if self.scale > 1e-6:
            distance += np.sqrt(sum((axis[rows, None] - axis[columns]) ** 2 for axis in self._centres)) / self.scale
        return distance

    def from_row(self, row: int) -> Floats:
        distance: Floats = self.between(self.rows[row : row + 1], self.rows)[0]
        distance[row] = 0
        return distance

    def peak(self, pair: Pair) -> int:
        """The row strictly inside the pair that is farthest from its first."""
        inside = self.rows[pair.first + 1 : pair.revisit]
        return int(inside[self.between(np.array([pair.first]), inside).argmax()])


def find_pairs(
    space: PoseSpace, frames: Ints, fps: float, min_gap_seconds: float, max_distance: float, min_excursion: float
) -> tuple[list[Pair], list[Pair]]:
    """The strict pairs, and every row paired with its partner, both in row order."""
    earlier = np.minimum(np.searchsorted(frames, frames - min_gap_seconds * fps + 1e-9, "right"), space.rows)
    revisits = np.flatnonzero(earlier)
    partners, distances = _partners(space, revisits, earlier[revisits])
    strict = distances <= max_distance
    strict[strict] = _left_between(space, partners[strict], revisits[strict], min_excursion)
    gaps = (frames[revisits] - frames[partners]) / fps
    pairs = list(map(Pair, partners.tolist(), revisits.tolist(), gaps.tolist(), distances.tolist()))
    return [pairs[index] for index in np.flatnonzero(strict)], pairs


def find_slow_returns(
    space: PoseSpace, frames: Ints, fps: float, min_gap_seconds: float, max_distance: float, min_excursion: float
) -> list[Pair]:
    """Strict pairs for a camera so slow that each row's nearest is the one a moment before it.

    A row's partner is here the nearest among those that the camera has since been `min_excursion` away from.
    """
    rows = space.rows[:: len(space.rows) // SLOW_RETURN_ROWS + 1]
    distances, places = space.between(rows, rows), np.arange(len(rows))
    left = np.logical_or.accumulate((distances >= min_excursion) & (places > places[:, None]), axis=1)
    allowed = left & (frames[rows] - frames[rows, None] >= min_gap_seconds * fps - 1e-9)
    partners = np.where(allowed, distances, np.inf).argmin(axis=0)
    found = distances[partners, places]
    # A partner is no first visit if the camera went on from it to a nearer pose.
    onward = np.searchsorted(frames[rows], frames[rows[partners]] + min_gap_seconds * fps).clip(max=len(rows) - 1)
    settled = allowed[onward, places] | (found <= distances[onward, places])
    return [
        Pair(
            int(rows[first]),
            int(rows[place]),
            float(frames[rows[place]] - frames[rows[first]]) / fps,
            float(found[place]),
        )
        for place, first in enumerate(partners)
        if allowed[first, place] and settled[place] and found[place] <= max_distance
    ]


def _partners(space: PoseSpace, rows: Ints, earlier: Ints) -> tuple[Ints, Floats]:
    """For each row, the nearest among the first `earlier` rows.

    A block of consecutive rows lies within a radius of its first. By the triangle inequality, most
    blocks cannot hold a nearer row than the nearest such first row, and are never looked into.
    """
    anchors = space.rows[::BLOCK]
    radii = np.array([space.between(space.rows[a : a + 1], space.rows[a : a + BLOCK]).max() for a in anchors])
    radii += ANGLE_SLACK * space.rotation_weight + 1e-9
    partners, distances = np.zeros(len(rows), np.int64), np.zeros(len(rows))
    for start in range(0, len(rows), BLOCK):
        part = slice(start, start + BLOCK)
        to_anchors = np.where(anchors < earlier[part, None], space.between(rows[part], anchors), np.inf)
        promising = (to_anchors - radii <= to_anchors.min(axis=1, keepdims=True)).any(axis=0)
        columns = np.flatnonzero(promising.repeat(BLOCK)[: earlier[part][-1]])
        distance = np.where(columns < earlier[part, None], space.between(rows[part], columns), np.inf)
        partners[part], distances[part] = columns[distance.argmin(axis=1)], distance.min(axis=1)
    return partners, distances


def _left_between(space: PoseSpace, firsts: Ints, revisits: Ints, excursion: float) -> Mask:
    """For each pair, whether a row strictly inside it is `excursion` or farther from its first."""
    left = np.zeros(len(firsts), bool)
    order = np.argsort(firsts, kind="stable")
    for start in range(0, len(order), BLOCK):
        waiting = order[start : start + BLOCK]
        column = firsts[waiting[0]] + 1
        while len(waiting := waiting[~left[waiting] & (revisits[waiting] > column)]):
            columns = space.rows[column : min(column + SCAN_COLUMNS, revisits[waiting].max())]
            inside = (columns > firsts[waiting, None]) & (columns < revisits[waiting, None])
            left[waiting] = (inside & (space.between(firsts[waiting], columns) >= excursion)).any(axis=1)
            column += SCAN_COLUMNS
    return left


def thin_by_gap(pairs: Sequence[Pair], most: int) -> list[Pair]:
    """At most `most` pairs that span the gaps: the closest of each bucket, and always both extremes."""
    ordered = sorted(pairs, key=lambda pair: pair.gap_seconds)
    if len(ordered) <= most:
        return ordered
    shortest = ordered[0].gap_seconds
    span = max(ordered[-1].gap_seconds - shortest, 1e-8)
    picks: dict[int, Pair] = {}
    for pair in ordered:
        bucket = min(int((pair.gap_seconds - shortest) / span * most), most - 1)
        if bucket not in picks or pair.distance < picks[bucket].distance:
            picks[bucket] = pair
    picks[0], picks[most - 1] = ordered[0], ordered[-1]
    return [picks[bucket] for bucket in sorted(picks)]


def longest_episode(space: PoseSpace, strict: Sequence[Pair]) -> tuple[int, int, int] | None:
    """(first, peak, revisit) of the longest strict pair whose two legs have two rows or more."""
    for pair in sorted(strict, key=lambda pair: (-pair.gap_seconds, pair.first, pair.revisit)):
        if (peak := space.peak(pair)) - pair.first >= 2:
            return pair.first, peak, pair.revisit
    return None
