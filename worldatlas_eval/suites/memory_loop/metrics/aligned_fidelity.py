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
from worldatlas_eval.imaging.alignment import Visit, compare_visits, match_visits
from worldatlas_eval.suites.memory_loop.analysis import MemoryAnalysis, scored_pairs
from worldatlas_eval.suites.memory_loop.journey import OverlapSettings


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
    needs=("video", "poses"),
    settings=AlignedSettings,
    explain=_explain,
    frames=scored_pairs,
    prepare=lambda rollout: rollout.survey.expect_screen(),
    revision=2,
    tolerance=0.01,
)
def aligned_fidelity(rollout: MemoryAnalysis, settings: AlignedSettings) -> Score:
    """How much of a revisit is the same, once it is brought into the first visit's view."""
    pairs = aligned_pairs(rollout, settings, range(len(rollout.pairs)))
    scores, shares = [one.score for one in pairs], [one.comparable_share for one in pairs]
    share, score = sum(shares) / len(shares), mean(scores)
    per_pair = rollout.per_pair(score=scores, comparable_share=shares, refined=[one.refined for one in pairs])
    details = {"comparable_share": share, "per_pair": per_pair}
    if score is None or share < settings.min_comparable_share:
        message = f"{rollout.video.path}: only {share:.0%} of the pairs' pixels can be compared."
        raise NotApplicable("too_little_overlap", message, details)
    return Score(score, details)


def aligned_pairs(rollout: MemoryAnalysis, settings: AlignedSettings, places: Sequence[int]) -> list[AlignedPair]:
    """For these places among the scored pairs."""
    survey, pictures, poses, pairs = rollout.survey, rollout.pictures, rollout.track.poses, rollout.pairs
    views, window = pictures.views(rollout.pair_frames), survey.screen.window(survey.size)
    scenery, nearness = survey.screen.inside(survey.size), 1 / (rollout.scene_depth or np.inf)
    # The track test has a camera even for a sidecar that came with none.
    cameras = (
        on_grid(rollout.cameras, rollout.video.size, survey.size)
        if rollout.estimates_poses
        else rollout.track_test.agreement.claim.cameras
    )
    cameras = np.array([[1, 0, -window[1].start], [0, 1, -window[0].start], [0, 0, 1]]) @ cameras

    def compare(place: int) -> AlignedPair:
        first, revisit = (Visit(pictures.small(view, survey.size)[window], scenery) for view in views[place])
        start, stop = pairs[place].first, pairs[place].revisit
        motion = np.linalg.inv(poses[start]) @ poses[stop]
        flat = motion[:3, :3] + np.outer(motion[:3, 3] * nearness / 2, (0, 0, 1))
        homography: Floats = cameras[start] @ flat @ np.linalg.inv(cameras[stop])
        likeness, refined = compare_visits(first, revisit, homography), False
        if (likeness.score() or 0) < 0.99 and (match := match_visits(first, revisit)):
            predicted = cv2.perspectiveTransform(match.revisit_points[None], homography)[0]
            radians = np.median(np.hypot(*(predicted - match.first_points).T)) / abs(cameras[start, 0, 0])
            if radians <= np.radians(settings.aligned_max_rotation_degrees) + settings.aligned_max_translation_ratio:
                other = compare_visits(first, revisit, match.homography)
                if refined := (other.score() or 0) > (likeness.score() or 0):
                    likeness = other
        share = float(likeness.comparable.sum() / scenery.mask.sum())
        return AlignedPair(likeness.score() if share >= settings.min_comparable_share else None, share, refined)

    return rollout.resources.map(compare, places)
