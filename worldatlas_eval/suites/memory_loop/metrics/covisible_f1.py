"""Covisible F1: each leg's surfaces against the other leg's depth maps."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.sampling import longer_side_to
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.geometry.clouds import harmonic_mean
from worldatlas_eval.geometry.covisibility import LONG_SIDE, VIEWS_PER_LEG, DepthView, judge_legs
from worldatlas_eval.geometry.depth_maps import shrunk_nearness
from worldatlas_eval.inputs.depth import DEPTH_VIEWS
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop import legs
from worldatlas_eval.suites.memory_loop.journey import OverlapSettings
from worldatlas_eval.suites.memory_loop.pairs import JOURNEY


@dataclass(frozen=True, kw_only=True)
class CovisibleSettings(OverlapSettings, legs.DepthSettings):
    covisible_tolerance: Annotated[float, Meta(gt=0, le=1)]


def _explain(details: Details, settings: CovisibleSettings) -> str:
    seen = f"The way out and the way back both had {details['comparable_share']:.0%} of the points in view."
    return f"{seen} Of those, {legs.explain_overlap(details, settings)}"


@metric(
    "memory_covisible_f1",
    title="Covisible F1",
    position=10,
    backend="depth_covisibility",
    needs=(JOURNEY, DEPTH_VIEWS),
    settings=CovisibleSettings,
    explain=_explain,
)
def covisible_f1(rollout: RolloutAnalysis, settings: CovisibleSettings) -> Score:
    """Like scene F1, but only on the surfaces that were in view both on the way out and on the way back."""

    split = legs.revisit_split(rollout)
    outbound, back = _middles(split.start, split.cut), _middles(split.cut, split.stop)
    views = _depth_views(rollout, outbound + back)
    depths = np.ravel([view.depth for view in views])
    if np.isnan(depths).all():
        raise NotApplicable("too_few_points", f"{rollout[DEPTH_VIEWS].name}: the two legs have no valid depth.")
    farthest = legs.far_limit(depths[~np.isnan(depths)], settings)
    first, second = judge_legs(views[: len(outbound)], views[len(outbound) :], settings.covisible_tolerance, farthest)

    share = min(leg.comparable / max(leg.total, 1) for leg in (first, second))
    details = split.details | {
        "measurement_scope": "surfaces_in_view_of_both_legs",
        "common_visibility_conditioned": True,
        "estimator_independence_verified": False,
        "comparable_share": share,
    }
    if not share or share < settings.min_comparable_share:
        message = f"{rollout[VIDEO].path}: only {share:.0%} of one leg's surfaces were in the other's view."
        raise NotApplicable("too_little_overlap", message, details)
    retention, precision = (leg.confirmed / leg.comparable for leg in (first, second))
    return Score(harmonic_mean(retention, precision), details | {"retention": retention, "precision": precision})


def _middles(start: int, stop: int) -> list[int]:
    """The middle row of each equal stretch. The legs' touching ends would agree whatever the model remembers."""

    count = min(VIEWS_PER_LEG, stop - start)
    return [start + int((stretch + 0.5) * (stop - start) / count) for stretch in range(count)]


def _depth_views(rollout: RolloutAnalysis, rows: list[int]) -> list[DepthView]:

    size, views = longer_side_to(rollout[VIDEO].size, LONG_SIDE), []
    for row, (depth, camera) in zip(rows, rollout[DEPTH_VIEWS](rows), strict=True):
        nearness = shrunk_nearness(depth, size)
        camera = on_grid(camera, (depth.shape[1], depth.shape[0]), size)
        views.append(DepthView(1 / np.where(nearness > 0, nearness, np.nan), camera, rollout[TRACK].poses[row]))
    return views
