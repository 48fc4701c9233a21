"""Geometric closure: SIFT matches against the geometry that the poses predict."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.settings import Positive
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
    min_sift_matches: Annotated[int, Meta(ge=1, le=400)]
    epipolar_tau_pixels: Positive
    reprojection_tau_pixels: Positive


def _explain(details: Details, settings: ClosureSettings) -> str:
    pairs = details["per_pair"]
    matched = sum(pair["matches"] >= settings.min_sift_matches for pair in pairs)
    return f"{matched} of {len(pairs)} pairs have enough matching features to test the geometry."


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
    tolerance=0.005,
)
def geometric_closure(rollout: MemoryAnalysis, settings: ClosureSettings) -> Score:
    """Whether revisited features are where the poses say they should be."""

    poses, cameras, pictures = rollout.track.poses, rollout.cameras, rollout.pictures
    views, matches = pictures.views(rollout.pair_frames), pictures.sift_matches(rollout.pair_frames)
    rows: list[dict[str, Any]] = []
    for pair, (view, _), found in zip(rollout.pairs, views, matches, strict=True):
        row: dict[str, Any] = {"score": None, "matches": len(found.first_points), "keypoints": found.first_keypoints}
        if row["matches"] >= settings.min_sift_matches:
            a, b = (
                MatchedView(points, poses[index], on_grid(cameras[index], rollout.video.size, view.size))
                for points, index in ((found.first_points, pair.first), (found.revisit_points, pair.revisit))
            )
            row |= _score_pair(a, b, (settings.closure_reference_width or view.size[0]) / view.size[0], settings)
        elif settings.closure_unmatched == "zero" and found.first_keypoints >= TEXTURED_KEYPOINTS:
            row["score"] = 0.0
        rows.append(row)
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
