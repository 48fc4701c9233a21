"""What the track alone says: whether the camera left and came back, and which frames to compare."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from worldatlas_eval.core.settings import NonNegative, Positive, Settings, Share
from worldatlas_eval.geometry.revisits import Pair, PoseSpace, find_pairs, find_slow_returns, thin_by_gap
from worldatlas_eval.geometry.tracks import find_jumps, without_jumps
from worldatlas_eval.readers.track import MIN_COVERAGE, Track


@dataclass(frozen=True, kw_only=True)
class PairSettings(Settings):
    rotation_weight: NonNegative
    translation_floor: NonNegative
    min_gap_seconds: Positive
    max_pair_distance: Positive
    min_excursion_factor: Positive
    min_departure_factor: NonNegative
    max_scored_pairs: Annotated[int, Meta(ge=2, le=1000)]
    accept_slow_returns: bool
    accept_jump_cuts: bool


@dataclass(frozen=True, kw_only=True)
class OverlapSettings(Settings):
    """For the metrics that compare only what both visits saw."""

    min_comparable_share: Share


@dataclass(frozen=True)
class Journey:
    space: PoseSpace
    strict_pairs: list[Pair]
    scored_pairs: list[Pair]  # by rising gap
    departure: float  # the largest distance from the first pose
    departed: bool
    jumps: list[int]  # the first frame after each jump cut that was taken out
    coverage: float  # the share of the video that the track stands for

    @property
    def returned(self) -> bool:
        return bool(self.strict_pairs)

    @property
    def gate_passed(self) -> bool | None:
        """None where the camera may have come back in the part of the video that has no poses."""
        if self.departed and self.returned:
            return True
        return False if self.coverage >= MIN_COVERAGE else None

    @property
    def pair_source(self) -> str:
        return "pose_revisit" if self.returned else "nearest_pose_fallback"


def trace_journey(
    track: Track,
    frame_count: int,
    fps: float,
    scene_depth: float,
    settings: PairSettings,
    runs_on: Callable[[int, int], bool] = lambda frame, later: False,
) -> Journey:
    """`runs_on` says whether the picture goes from one frame to a later one with no cut."""
    space = as_given = PoseSpace(track.poses, settings.translation_floor * scene_depth, settings.rotation_weight)
    near, jumps = settings.max_pair_distance, []
    if not settings.accept_jump_cuts and (cuts := find_jumps(track.frames, track.poses, space.scale, near)).any():
        space = PoseSpace(
            without_jumps(track.poses, cuts), settings.translation_floor * scene_depth, settings.rotation_weight
        )
        jumps = track.frames[1:][cuts].tolist()
    rule = (space, track.frames, fps, settings.min_gap_seconds, near, settings.min_excursion_factor * near)
    strict, nearest = find_pairs(*rule)
    if not strict and settings.accept_slow_returns:
        strict = find_slow_returns(*rule)
    # A jump in the track alone is an estimator's slip. If the picture jumps too, the joined track shows another place.
    if strict and jumps and not all(map(runs_on, track.frames[:-1][cuts].tolist(), jumps)):
        strict = [one for one in strict if as_given.between(np.array([one.first]), np.array([one.revisit])) <= near]
    departure = float(space.from_row(0).max())
    return Journey(
        space,
        strict,
        thin_by_gap(strict or nearest, settings.max_scored_pairs),
        departure,
        departed=departure >= settings.min_departure_factor * near,
        jumps=jumps,
        coverage=track.coverage(frame_count),
    )
