"""Geometric closure: SIFT matches against the geometry that the poses predict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.settings import Positive, Settings, Share
from worldatlas_eval.geometry import closure
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.geometry.closure import MatchedView
from worldatlas_eval.inputs.cameras import CAMERAS
from worldatlas_eval.inputs.pictures import PICTURES
from worldatlas_eval.inputs.scene_depth import SCENE_DEPTH
from worldatlas_eval.inputs.screen import SCREEN
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.pairs import PAIR_FRAMES, PAIRS, per_pair, scored_pairs

# A first frame with this many keypoints would have matched, had its content been remembered.
TEXTURED_KEYPOINTS = 100
# A correction that leaves a pair below this has fitted chance matches.
MIN_CORRECTED_SCORE = 0.25
QUICK_FEATURES = 600
QUICK_TRIAL_EVERY = 6
# The median error is a true match's or a false one's by a hair when about half of the matches agree with the poses.
# Far from that, a quick look at small frames scores a pair as the full frames would.
PLAINLY_THERE, PLAINLY_GONE = {"score": 0.93, "agreeing_share": 0.75}, {"score": 0.01, "agreeing_share": 0.2}


@dataclass(frozen=True, kw_only=True)
class ClosureSettings(Settings):
    closure_model: Literal["best", "by_baseline"]
    closure_unmatched: Literal["zero", "skip"]
    closure_reference_width: Positive | None
    closure_quick_side: Annotated[int, Meta(ge=64, le=10_000)] | None
    closure_max_rotation_degrees: Annotated[float, Meta(ge=0, le=45)]
    closure_max_translation_ratio: Share
    min_sift_matches: Annotated[int, Meta(ge=1, le=400)]
    epipolar_tau_pixels: Positive
    reprojection_tau_pixels: Positive


def _explain(details: Details, settings: ClosureSettings) -> str:
    pairs = details["per_pair"]
    matched = sum(pair["matches"] >= settings.min_sift_matches for pair in pairs)
    placed = sum((pair["score"] or 0) >= 0.5 for pair in pairs)
    if not matched:
        return f"None of the {len(pairs)} revisits shares enough features with its first visit to be one place."
    parts = (
        (placed, "the same marks are found, where the camera's poses say they should be"),
        (matched - placed, "some marks look alike, but they do not lie where they should"),
        (len(pairs) - matched, "hardly any mark is found again"),
    )
    return " ".join(f"In {number} of {len(pairs)} revisits, {words}." for number, words in parts if number > 0)


@metric(
    "memory_geometric_closure",
    title="Closure",
    position=4,
    backend="sift_epipolar",
    experimental=False,
    needs=(PAIR_FRAMES, PICTURES, CAMERAS),
    settings=ClosureSettings,
    explain=_explain,
    frames=scored_pairs,
    revision=2,
    tolerance=0.005,
)
def geometric_closure(rollout: RolloutAnalysis, settings: ClosureSettings) -> Score:
    """Whether corners and marks that are seen again lie where the camera's poses say they should."""

    places, found = range(len(rollout[PAIRS])), {}
    if (side := settings.closure_quick_side) and side < max(rollout[VIDEO].size):
        trial = places[QUICK_TRIAL_EVERY // 2 :: QUICK_TRIAL_EVERY]
        found = _plain_pairs(rollout, settings, trial)
        if 2 * len(found) >= len(trial):
            found |= _plain_pairs(rollout, settings, [place for place in places if place not in trial])
    found |= _scored_pairs(rollout, settings, [place for place in places if place not in found], quick=False)
    rows = [found[place] for place in places]
    scores = [row["score"] for row in rows if row["score"] is not None]
    details = {
        "pairs_left_out": len(rows) - len(scores),
        "per_pair": [pair | row for pair, row in zip(per_pair(rollout), rows, strict=True)],
    }
    if not scores:
        message = (
            f"{rollout[VIDEO].path}: none of the {len(rows)} pairs has {settings.min_sift_matches} usable matches."
        )
        raise NotApplicable("too_few_matches", message, details)
    return Score(sum(scores) / len(scores), details)


def _plain_pairs(rollout: RolloutAnalysis, settings: ClosureSettings, places: Sequence[int]) -> dict[int, Details]:
    """Those of the pairs that a quick look settles."""

    def is_plain(row: Details) -> bool:
        if row.get("agreeing_share") is None or row["score"] is None:
            return False
        there = all(row[key] >= least for key, least in PLAINLY_THERE.items())
        return there or all(row[key] <= most for key, most in PLAINLY_GONE.items())

    return {place: row for place, row in _scored_pairs(rollout, settings, places, quick=True).items() if is_plain(row)}


def _scored_pairs(
    rollout: RolloutAnalysis, settings: ClosureSettings, places: Sequence[int], quick: bool
) -> dict[int, Details]:
    poses, cameras, pairs, pictures = rollout[TRACK].poses, rollout[CAMERAS], rollout[PAIRS], rollout[PICTURES]
    views, limits = (
        pictures.views(rollout[PAIR_FRAMES]),
        (settings.closure_quick_side, QUICK_FEATURES) if quick else (None, 0),
    )
    matches = dict(
        zip(places, pictures.sift_matches([rollout[PAIR_FRAMES][place] for place in places], *limits), strict=True)
    )
    screen, depth, video_size = rollout[SCREEN], rollout[SCENE_DEPTH] or 1.0, rollout[VIDEO].size
    bounds = (settings.closure_max_rotation_degrees, settings.closure_max_translation_ratio * depth, depth)

    def scored(place: int) -> Details:
        size, found = views[place][0].size, matches[place]
        row: Details = {
            "score": None,
            "matches": len(found.first_points),
            "keypoints": found.first_keypoints,
            "quick": quick,
        }
        if row["matches"] < settings.min_sift_matches:
            lost = settings.closure_unmatched == "zero" and found.first_keypoints >= TEXTURED_KEYPOINTS
            return row | {"score": 0.0 if lost else None}
        a, b = (
            MatchedView(points, poses[index], on_grid(cameras[index], video_size, size))
            for points, index in (
                (found.first_points, pairs[place].first),
                (found.revisit_points, pairs[place].revisit),
            )
        )
        width = (columns := screen.window(size)[1]).stop - columns.start
        scale = (settings.closure_reference_width or width) / width
        tries = [b, *(closure.corrected(a, b, *bounds) if any(bounds[:2]) else ())]
        scores = [_score_pair(a, one, scale, settings) for one in tries]
        agreeing = max(closure.agreeing_share(a, one, settings.epipolar_tau_pixels / scale) for one in tries)
        sound = (one for one in scores[1:] if (one["score"] or 0) >= MIN_CORRECTED_SCORE)
        best = max([scores[0], *sound], key=lambda one: one["score"] or 0)
        return row | best | {"uncorrected_score": scores[0]["score"], "agreeing_share": agreeing}

    return dict(zip(places, rollout.resources.map(scored, places), strict=True))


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
