"""Aligned fidelity: recall's comparison, on the gate's pairs and on all that both frames saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.registry import metric
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.imaging.alignment import Match, Visit, best_likeness
from worldatlas_eval.inputs.cameras import CAMERAS
from worldatlas_eval.inputs.pictures import PICTURES
from worldatlas_eval.inputs.scene_depth import SCENE_DEPTH
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.inputs.track_test import TRACK_TEST
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.journey import OverlapSettings
from worldatlas_eval.suites.memory_loop.pairs import PAIR_FRAMES, PAIRS, per_pair, scored_pairs


@dataclass(frozen=True, kw_only=True)
class AlignedSettings(OverlapSettings):
    aligned_max_rotation_degrees: Annotated[float, Meta(ge=0, le=45)]
    aligned_max_translation_ratio: Annotated[float, Meta(ge=0, le=0.5)]


@dataclass(frozen=True)
class AlignedPair:
    score: float | None  # None if too little can be compared
    comparable_share: float
    refined: bool  # whether matches, and not the poses, gave the alignment


def _explain(details: Details, settings: AlignedSettings) -> str:
    return f"Brought into one view, {details['comparable_share']:.0%} of each pair could be compared."


@metric(
    "memory_aligned_fidelity",
    title="Aligned fidelity",
    position=9,
    backend="aligned_correlation",
    needs=(PAIR_FRAMES, PICTURES, OVERLAYS),
    may_use=(CAMERAS,),
    settings=AlignedSettings,
    explain=_explain,
    frames=scored_pairs,
    revision=2,
    tolerance=0.01,
)
def aligned_fidelity(rollout: RolloutAnalysis, settings: AlignedSettings) -> Score:
    """How much of a revisit is the same, once it is brought into the first visit's view."""
    pairs = aligned_pairs(rollout, settings, range(len(rollout[PAIRS])))
    scores, shares = [one.score for one in pairs], [one.comparable_share for one in pairs]
    share, score = sum(shares) / len(shares), mean(scores)
    rows = per_pair(rollout, score=scores, comparable_share=shares, refined=[one.refined for one in pairs])
    details = {"comparable_share": share, "per_pair": rows}
    if score is None or share < settings.min_comparable_share:
        message = f"{rollout[VIDEO].path}: only {share:.0%} of the pairs' pixels can be compared."
        raise NotApplicable("too_little_overlap", message, details)
    return Score(score, details)


def aligned_pairs(rollout: RolloutAnalysis, settings: AlignedSettings, places: Sequence[int]) -> list[AlignedPair]:
    """For these places among the scored pairs."""
    size, screen = rollout[THUMBNAILS].size, rollout[OVERLAYS]
    pictures, poses, pairs = rollout[PICTURES], rollout[TRACK].poses, rollout[PAIRS]
    views, window = pictures.views(rollout[PAIR_FRAMES]), screen.window(size)
    scenery, nearness = screen.inside(size), 1 / (rollout[SCENE_DEPTH] or np.inf)
    # The track test has a camera even for a sidecar that came with none.
    cameras = (
        on_grid(rollout[CAMERAS], rollout[VIDEO].size, size)
        if rollout.is_estimated(TRACK)
        else rollout[TRACK_TEST].agreement.claim.cameras
    )
    cameras = np.array([[1, 0, -window[1].start], [0, 1, -window[0].start], [0, 0, 1]]) @ cameras

    def compare(place: int) -> AlignedPair:
        first, revisit = (Visit(pictures.small(view, size)[window], scenery) for view in views[place])
        start, stop = pairs[place].first, pairs[place].revisit
        motion = np.linalg.inv(poses[start]) @ poses[stop]
        flat = motion[:3, :3] + np.outer(motion[:3, 3] * nearness / 2, (0, 0, 1))
        homography: Floats = cameras[start] @ flat @ np.linalg.inv(cameras[stop])

        def is_near_poses(match: Match) -> bool:
            predicted = cv2.perspectiveTransform(match.revisit_points[None], homography)[0]
            radians = np.median(np.hypot(*(predicted - match.first_points).T)) / abs(cameras[start, 0, 0])
            allowed = np.radians(settings.aligned_max_rotation_degrees) + settings.aligned_max_translation_ratio
            return bool(radians <= allowed)

        likeness, refined = best_likeness(first, revisit, homography, is_plausible=is_near_poses)
        share = float(likeness.comparable.sum() / scenery.mask.sum())
        return AlignedPair(likeness.score() if share >= settings.min_comparable_share else None, share, refined)

    return rollout.resources.map(compare, places)
