"""Aligned fidelity."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.sampling import longer_side_to
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.geometry.depth_maps import shrunk_nearness
from worldatlas_eval.imaging import alignment
from worldatlas_eval.imaging.alignment import AlignedScore
from worldatlas_eval.suites.memory_loop.analysis import MemoryAnalysis, scored_pairs
from worldatlas_eval.suites.memory_loop.journey import OverlapSettings

# As a share of the scene's depth. Below it, a rotation alone brings two views together.
LITTLE_BASELINE = 0.05


@dataclass(frozen=True, kw_only=True)
class AlignedSettings(OverlapSettings):
    aligned_max_rotation_degrees: Annotated[float, Meta(ge=0, le=10)]
    aligned_max_translation_ratio: Annotated[float, Meta(ge=0, le=0.5)]


def _explain(details: Details, settings: AlignedSettings) -> str:
    return f"Brought into one view, {details['comparable_share']:.0%} of each pair could be compared."


@metric(
    "memory_aligned_fidelity",
    title="Aligned fidelity",
    position=9,
    backend="warped_ssim",
    needs=("video", "poses", "intrinsics", "depth if any"),
    settings=AlignedSettings,
    explain=_explain,
    frames=scored_pairs,
    tolerance=0.005,
)
def aligned_fidelity(rollout: MemoryAnalysis, settings: AlignedSettings) -> Score:
    """How alike a revisit looks once it is brought into the first visit's view."""
    results = _aligned_pairs(rollout, settings)
    shares = [result.comparable_share for result in results]
    scores = [result.score if result.comparable_share >= settings.min_comparable_share else None for result in results]
    share, counted = sum(shares) / len(shares), [score for score in scores if score is not None]
    details = {
        "comparable_share": share,
        "warp": "depth" if rollout.files.depth else "rotation",
        "per_pair": rollout.per_pair(score=scores, comparable_share=shares, refined=[one.refined for one in results]),
    }
    if not counted or share < settings.min_comparable_share:
        advice = "" if rollout.files.depth else " Without depth, only views from nearly one spot can be aligned."
        message = f"{rollout.video.path}: only {share:.0%} of the pairs' pixels can be compared.{advice}"
        raise NotApplicable("too_little_overlap", message, details)
    return Score(sum(counted) / len(counted), details)


def _aligned_pairs(rollout: MemoryAnalysis, settings: AlignedSettings) -> list[AlignedScore]:

    poses, cameras, pictures = rollout.track.poses, rollout.cameras, rollout.pictures
    size = longer_side_to(rollout.video.size, alignment.LONG_SIDE)
    rows = sorted({row for pair in rollout.pairs for row in (pair.first, pair.revisit)})
    nearness = dict.fromkeys(rows, np.zeros(size[::-1], np.float32))
    if rollout.files.depth:
        maps = rollout.depth_views(rows)
        nearness = {row: shrunk_nearness(depth, size) for row, (depth, _) in zip(rows, maps, strict=True)}
    scene_depth = rollout.scene_depth or 1.0
    bounds = alignment.Bounds(
        settings.aligned_max_rotation_degrees, settings.aligned_max_translation_ratio * scene_depth
    )
    views = pictures.views(rollout.pair_frames)

    def compare(place: int) -> AlignedScore:
        ends = rollout.pairs[place].first, rollout.pairs[place].revisit
        first, revisit = (
            alignment.Visit(
                cv2.resize(pictures.rgb(view), size, interpolation=cv2.INTER_AREA),
                on_grid(cameras[row], rollout.video.size, size),
                nearness[row],
            )
            for row, view in zip(ends, views[place], strict=True)
        )
        motion = np.linalg.inv(poses[ends[1]]) @ poses[ends[0]]
        little_baseline = bool(np.linalg.norm(motion[:3, 3]) <= LITTLE_BASELINE * scene_depth)
        return alignment.aligned_score(first, revisit, motion, bounds, little_baseline)

    return rollout.resources.map(compare, range(len(views)))
