"""Geometric closure: SIFT matches against the geometry that the poses predict."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.settings import Positive, Share
from worldatlas_eval.geometry import closure
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.geometry.closure import MatchedView
from worldatlas_eval.suites.memory_loop.analysis import MemoryAnalysis, scored_pairs
from worldatlas_eval.suites.memory_loop.journey import PairSettings

# A first frame with this many keypoints would have matched, had its content been remembered.
TEXTURED_KEYPOINTS = 100


@dataclass(frozen=True, kw_only=True)
class ClosureSettings(PairSettings):
    closure_model: Literal["best", "by_baseline"]
    closure_unmatched: Literal["zero", "skip"]
    closure_reference_width: Positive | None
    closure_feature_side: Annotated[int, Meta(ge=64, le=10_000)] | None
    closure_max_rotation_degrees: Annotated[float, Meta(ge=0, le=45)]
    closure_max_translation_ratio: Share
    min_sift_matches: Annotated[int, Meta(ge=1, le=400)]
    epipolar_tau_pixels: Positive
    reprojection_tau_pixels: Positive


def _explain(details: Details, settings: ClosureSettings) -> str:
    pairs = details["per_pair"]
    matched = sum(pair["matches"] >= settings.min_sift_matches for pair in pairs)
    found = f"{matched} of {len(pairs)} pairs have enough matching features to test the geometry."
    placed = sum((pair["score"] or 0) >= 0.5 for pair in pairs)
    return f"{found} In {placed}, they lie where the camera's poses put them." if matched else found


@metric(
    "memory_geometric_closure",
    title="Closure",
    position=4,
    backend="sift_epipolar",
    experimental=False,
    needs=("video", "poses", "intrinsics"),
    settings=ClosureSettings,
    explain=_explain,
    frames=scored_pairs,
    revision=2,
    tolerance=0.005,
)
def geometric_closure(rollout: MemoryAnalysis, settings: ClosureSettings) -> Score:
    """Whether revisited features are where the poses say they should be."""

    poses, cameras, pictures = rollout.track.poses, rollout.cameras, rollout.pictures
    views = pictures.views(rollout.pair_frames)
    matches = pictures.sift_matches(rollout.pair_frames, settings.closure_feature_side)
    screen, depth = rollout.screen, rollout.scene_depth or 1.0
    bounds = (settings.closure_max_rotation_degrees, settings.closure_max_translation_ratio * depth, depth)

    def scored(place: int) -> dict[str, Any]:
        pair, size, found = rollout.pairs[place], views[place][0].size, matches[place]
        row: dict[str, Any] = {"score": None, "matches": len(found.first_points), "keypoints": found.first_keypoints}
        if row["matches"] < settings.min_sift_matches:
            lost = settings.closure_unmatched == "zero" and found.first_keypoints >= TEXTURED_KEYPOINTS
            return row | {"score": 0.0 if lost else None}
        a, b = (
            MatchedView(points, poses[index], on_grid(cameras[index], rollout.video.size, size))
            for points, index in ((found.first_points, pair.first), (found.revisit_points, pair.revisit))
        )
        width = (columns := screen.window(size)[1]).stop - columns.start
        others = closure.corrected(a, b, *bounds) if any(bounds[:2]) else []
        tries = [
            _score_pair(a, one, (settings.closure_reference_width or width) / width, settings) for one in (b, *others)
        ]
        best = max(tries, key=lambda one: one["score"] or 0)
        return row | best | ({"uncorrected_score": tries[0]["score"]} if any(bounds[:2]) else {})

    rows = rollout.resources.map(scored, range(len(views)))
    scores = [row["score"] for row in rows if row["score"] is not None]
    details = {
        "pairs_left_out": len(rows) - len(scores),
        "per_pair": [pair | row for pair, row in zip(rollout.per_pair(), rows, strict=True)],
    }
    if not scores:
        message = f"{rollout.video.path}: none of the {len(rows)} pairs has {settings.min_sift_matches} usable matches."
        raise NotApplicable("too_few_matches", message, details)
    return Score(sum(scores) / len(scores), details)


def _score_pair(
    a: MatchedView, b: MatchedView, pixel_scale: float, settings: ClosureSettings
) -> dict[str, float | None]:

    def agreement(pixels: float, tau: float) -> float:
        return math.exp(-pixels * pixel_scale / tau) if math.isfinite(pixels) else 0.0

    turn = parallax = None
    if (transfer := closure.turn_error(a, b, settings.min_sift_matches)) is not None:
        turn = agreement(transfer, settings.reprojection_tau_pixels)
    if errors := closure.parallax_errors(a, b, settings.min_sift_matches):
        epipolar = agreement(errors.epipolar, settings.epipolar_tau_pixels)
        reprojection = agreement(errors.reprojection, settings.reprojection_tau_pixels)
        parallax = (epipolar + reprojection) / 2 * errors.share_in_front
    if settings.closure_model == "best":
        score: float | None = max(turn or 0.0, parallax or 0.0)
    else:
        score = turn if closure.baseline(a, b) <= closure.NO_BASELINE else parallax
    return {"score": score, "turn_score": turn, "parallax_score": parallax}
