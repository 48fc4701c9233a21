"""Testing a camera track against the motion that probes saw in its video."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Ints
from worldatlas_eval.geometry.cameras import USUAL_FIELD_OF_VIEW, on_grid, pinhole
from worldatlas_eval.geometry.commands import FROM_OPENGL
from worldatlas_eval.geometry.motion import moved, projection, rays_of
from worldatlas_eval.geometry.tracks import angles_between, poses_at
from worldatlas_eval.odometry.probes import Probe

MIN_MOTION_PIXELS = 2.0
MIN_PARALLAX_PIXELS = 2.0
STILL_PIXELS = 0.7
MIN_PROBES = 3
MAX_JITTER_PIXELS = 5.0
# Real tracks leave under a tenth of the motion unexplained, and most wrong ones over a third.
MAX_TYPICAL_UNEXPLAINED = 0.17
CONTRADICTED, HOPELESS = 0.35, 0.65
MAX_CONTRADICTED_SHARE = 0.3
# A track that holds, but leaves more than this, is still wrong if another reading leaves far less.
LOOSE_FIT = 0.04
# A track that goes this far, in scene depths, cannot belong to a picture that never moves.
PLAIN_WALK = 0.1
_ESTIMATE = "Estimate the poses from this video."
_NUMBER = "Give each pose's frame number in frame_indices.npy."


@dataclass(frozen=True)
class Claim:
    """What a sidecar says the camera did. Intrinsics are on the probes' grid."""

    frames: Array  # fractions too, under another frame rate
    poses: Floats
    cameras: Floats  # (N, 3, 3)


@dataclass(frozen=True)
class ProbeFit:
    """One probe under a claim, with each corner at whatever depth suits the claim best."""

    probe: Probe
    unexplained: float | None  # the share of the motion; None if neither the picture nor the track moved
    nearness: Floats  # 1 / depth of each corner, in the track's unit
    depth_change: Floats  # each corner's depth at the end, over that at the start
    shows_depth: bool  # whether the camera went far enough for `nearness` to mean something


class Agreement:
    def __init__(self, claim: Claim, probes: Sequence[Probe]) -> None:
        self.claim, jitter = claim, _jitter(claim)
        probes = [probe for probe in probes if claim.frames[0] <= probe.first and probe.last <= claim.frames[-1]]
        ends = np.array([(probe.first, probe.last) for probe in probes], int).reshape(-1, 2)
        poses = poses_at(ends.ravel(), claim.frames, claim.poses).reshape(-1, 2, 4, 4)
        cameras = claim.cameras[np.searchsorted(claim.frames, ends).clip(max=len(claim.frames) - 1)]
        self.fits = [_fit(*row, *jitter) for row in zip(probes, poses, cameras, strict=True)]
        self._shares = np.array([fit.unexplained for fit in self.fits if fit.unexplained is not None])
        self.tested = len(self._shares)
        self.contradicted = int(np.sum(self._shares > CONTRADICTED))
        self.typical = float(np.median(self._shares)) if self.tested else 0.0
        self.mean = float(self._shares.mean()) if self.tested else 0.0

    @property
    def holds(self) -> bool:
        doubted = self.typical > MAX_TYPICAL_UNEXPLAINED or self.contradicted > MAX_CONTRADICTED_SHARE * self.tested
        return self.tested < MIN_PROBES or not doubted

    @property
    def is_hopeless(self) -> bool:
        """Video that wobbles leaves some motion unexplained under any track, but not this much."""
        return self.tested >= MIN_PROBES and bool(np.mean(self._shares > HOPELESS) > MAX_CONTRADICTED_SHARE)


def _jitter(claim: Claim) -> tuple[float, float]:
    """How far a pose typically lies from midway between its neighbours, in radians and in the track's unit."""
    if len(claim.poses) < 5:
        return 0.0, 0.0
    steps = np.linalg.inv(claim.poses[:-1]) @ claim.poses[1:]
    turns = angles_between(steps[:-1, :3, :3], steps[1:, :3, :3])
    shifts = np.linalg.norm(np.diff(claim.poses[:, :3, 3], 2, axis=0), axis=1)
    return float(np.median(turns)) / 2, float(np.median(shifts)) / 2


def _fit(probe: Probe, poses: Floats, cameras: Floats, turn_jitter: float, shift_jitter: float) -> ProbeFit:
    motion, focal = np.linalg.inv(poses[1]) @ poses[0], abs(cameras[1, 0, 0])
    rays, seen = rays_of(probe.before, cameras[0]), rays_of(probe.after, cameras[1])[:, :2]
    turned, shift = rays @ motion[:3, :3].T, motion[:3, 3]
    # Least squares for n in (turned + n * shift).xy = seen * (turned + n * shift).z
    slope, gap = shift[:2] - seen * shift[2], seen * turned[:, 2:] - turned[:, :2]
    nearness = np.maximum(np.sum(slope * gap, axis=1) / np.maximum(np.sum(slope * slope, axis=1), 1e-30), 0)
    # No corner is many times nearer than the rest, though a short baseline would let it be.
    nearness = np.minimum(nearness, 4 * np.percentile(nearness, 75))
    points = moved(rays, nearness, motion)
    predicted, by_turning = projection(points)[0], projection(turned)[0]

    def pixels(offsets: Floats) -> float:
        return float(np.median(np.hypot(*offsets.T)) * focal)

    amount = max(float(np.median(probe.flow)), pixels(predicted - rays[:, :2]))
    excused = min(focal * (turn_jitter + shift_jitter * float(np.median(nearness))), MAX_JITTER_PIXELS)
    unexplained = min(max(pixels(predicted - seen) - excused, 0) / amount, 1) if amount >= MIN_MOTION_PIXELS else None
    far_enough = (
        pixels(predicted - by_turning) >= MIN_PARALLAX_PIXELS + excused and np.linalg.norm(shift) > 5 * shift_jitter
    )
    return ProbeFit(probe, unexplained, nearness, points[:, 2], bool(far_enough and (unexplained or 0) <= CONTRADICTED))


def with_best_camera(frames: Ints, poses: Floats, probes: Sequence[Probe], size: tuple[int, int]) -> Agreement:
    """For a track with no intrinsics: the centred camera under which it agrees best."""

    def under(degrees: float) -> Agreement:
        return Agreement(Claim(frames, poses, np.broadcast_to(pinhole(degrees, size), (len(poses), 3, 3))), probes)

    def best_of(fields_of_view: Sequence[float]) -> float:
        # A straight walk agrees under any camera, and then the usual one wins.
        return min(fields_of_view, key=lambda degrees: under(degrees).mean + 1e-4 * abs(degrees - USUAL_FIELD_OF_VIEW))

    rough = best_of(range(35, 135, 10))
    return under(best_of([rough + offset for offset in (-5, -2.5, 0, 2.5, 5)]))


Readings: TypeAlias = Iterator[tuple[str, Claim]]  # a usual mistake with its remedy, and the claim with that undone


def _other_conventions(claim: Claim) -> Readings:
    inverted = np.linalg.inv(claim.poses)
    invert, flip = "Invert them, or set `pose_convention`.", "Negate the y and z columns of each camera-to-world pose."
    yield f"The poses fit as world-to-camera. {invert}", replace(claim, poses=inverted)
    yield f"The poses fit in OpenGL's axes. {flip}", replace(claim, poses=claim.poses @ FROM_OPENGL)
    yield (
        f"The poses fit as world-to-camera in OpenGL's axes. {invert} {flip}",
        replace(claim, poses=inverted @ FROM_OPENGL),
    )


def _other_lenses(claim: Claim, size: tuple[int, int]) -> Readings:
    drawn_for = 2 * claim.cameras[0, :2, 2] + 1
    if (drawn_for > 0).all():
        words = (
            f"The intrinsics fit a frame of {drawn_for[0] / size[0]:.2g} times this size. Give them in video pixels."
        )
        yield words, replace(claim, cameras=on_grid(claim.cameras, tuple(drawn_for), size))
    for factor in np.geomspace(1 / 20, 20, 31):
        words = f"The intrinsics' focal length is too {'long' if factor < 1 else 'short'}. Give it in video pixels."
        yield words, replace(claim, cameras=claim.cameras * np.array([[factor, 1, 1], [1, factor, 1], [1, 1, 1]]))


def _at_rate(claim: Claim, rate: float) -> tuple[str, Claim]:
    words = f"The poses fit at another frame rate, {rate:.3g} frames apart. {_NUMBER}"
    return words, replace(claim, frames=claim.frames * rate)


def _with_lag(claim: Claim, lag: int) -> tuple[str, Claim]:
    start = f"a late start, at frame {lag}" if lag > 0 else f"an early start, {-lag} frames before the video"
    return f"The poses fit with {start}. {_NUMBER}", replace(claim, frames=claim.frames + lag)


def _other_timings(claim: Claim, fps: float) -> Readings:
    yield from (_at_rate(claim, rate) for rate in (2, 3, 4, 1 / 2, 1 / 3, 1 / 4, 3 / 2, 2 / 3, 5 / 4, 4 / 5))
    for seconds in (0.25, 0.5, 1, 2, 3, 4, 6, 8, 12):
        yield from (_with_lag(claim, sign * round(seconds * fps)) for sign in (1, -1))


def ends_early(frames: Ints, frame_count: int, fps: float) -> bool:
    return bool(frames[-1] < frame_count - 1 - fps / 4)


def find_fault(
    found: Agreement, size: tuple[int, int], frame_count: int, fps: float, last_frame: int, depth: float, fitted: bool
) -> str | None:
    """The likely cause and its remedy, if the track is not this video's.

    `last_frame` is that of its file, which may lie past the video's. `fitted` says that it had no intrinsics.
    """
    probes, claim = [fit.probe for fit in found.fits], found.claim
    walked = np.linalg.norm(claim.poses[:, :3, 3] - np.median(claim.poses[:, :3, 3], axis=0), axis=1)
    still = len(probes) >= MIN_PROBES and np.percentile([np.median(probe.flow) for probe in probes], 90) < STILL_PIXELS
    if still and (not found.holds or np.percentile(walked, 90) > PLAIN_WALK * depth + 3 * _jitter(claim)[1]):
        return f"The picture stands still while the track moves. They may be the commanded poses. {_ESTIMATE}"
    # Where the pace is steady, a track that starts late is contradicted only around its turns.
    early = ends_early(claim.frames, frame_count, fps)
    suspect = not found.holds or found.contradicted >= (1 if early else 2)
    if not (suspect or found.typical > LOOSE_FIT or (early and found.mean > LOOSE_FIT / 2)):
        return None

    def under(other: Claim) -> Agreement:
        refit = fitted and not found.holds and other.frames is claim.frames
        return with_best_camera(other.frames, other.poses, probes, size) if refit else Agreement(other, probes)

    to_the_end = _at_rate(claim, (frame_count - 1) / max(last_frame, 1))
    readings = [
        *(() if found.holds else _other_conventions(claim)),
        # These two end with the video. The other timings do not, which makes them less likely than wrong intrinsics.
        _with_lag(claim, frame_count - 1 - last_frame),
        to_the_end,
        *(() if fitted else _other_lenses(claim, size)),
        *(_other_timings(claim, fps) if suspect else ()),
    ]
    tried = [(words, under(other)) for words, other in readings]
    tried = [(words, other) for words, other in tried if 2 * other.tested >= found.tested] or tried
    least = min(other.mean for _, other in tried)
    # Several readings may fit, and the likelier ones come first.
    words, best = next(one for one in tried if one[1].mean <= 1.2 * least + 0.01)
    if best.holds and best.mean < found.mean / (2 if suspect else 3) and (not found.holds or not best.contradicted):
        return words
    # A rate that was changed by doubling or dropping frames leaves a jerky track, which no reading fits closely.
    if found.contradicted >= MIN_PROBES and not under(to_the_end[1]).contradicted:
        return to_the_end[0]
    return f"They may be another video's, or the commanded poses. {_ESTIMATE}" if found.is_hopeless else None


def find_depth_fault(fits: Sequence[ProbeFit], depths: Sequence[tuple[Floats, Floats]]) -> str | None:
    """`depths` are what the sidecar gives for each fit's corners, at the probe's two ends. NaN is unknown."""
    as_depth, as_disparity, ratios = [], [], []
    for fit, (before, after) in zip(fits, depths, strict=True):
        if (known := ~np.isnan(before + after) & (fit.depth_change > 0)).sum() < 10 or fit.unexplained is None:
            continue
        given, expected = np.log(after[known] / before[known]), np.log(fit.depth_change[known])
        if np.median(np.abs(expected)) >= 0.003:
            as_depth.append(np.median(np.abs(given - expected)))
            as_disparity.append(np.median(np.abs(given + expected)))
        if fit.shows_depth:
            ratios.append(np.median(before[known] * fit.nearness[known]))
    if len(as_depth) >= MIN_PROBES and np.mean(np.less(as_disparity, 0.7 * np.array(as_depth))) > 2 / 3:
        return "It grows as things come nearer, like disparity. Save the depth along z, in the poses' unit."
    if len(ratios) >= MIN_PROBES and not 1 / 3 < (ratio := np.median(ratios)) < 3:
        return f"It is about {ratio:.2g} times what the poses call for: another unit. Save it in the poses' unit."
    return None
