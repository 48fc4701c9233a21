"""Scene F1: the overlap of the two legs' point clouds."""

from dataclasses import dataclass
from typing import Any

from worldatlas_eval.core.metric import Details, Drawing, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.geometry.clouds import harmonic_mean
from worldatlas_eval.suites.memory_loop import legs
from worldatlas_eval.suites.memory_loop.analysis import MemoryAnalysis
from worldatlas_eval.suites.memory_loop.cloud_pictures import cloud_pictures
from worldatlas_eval.suites.memory_loop.journey import PairSettings
from worldatlas_eval.suites.memory_loop.panels import from_template


@dataclass(frozen=True, kw_only=True)
class SceneSettings(PairSettings, legs.CloudSettings):
    pass


def _draw(rollout: Any, details: Details, export: bool) -> Drawing:
    clouds = legs.leg_clouds(rollout, legs.revisit_split(rollout), rollout.settings)
    score = legs.compare_clouds(*clouds, rollout, rollout.settings, details["alignment"].get("motion"))
    if abs(score.f1 - harmonic_mean(details["retention"], details["precision"])) > 0.002:
        return Drawing(problem="The depth or poses have changed since they were scored, so the clouds are not shown.")
    return Drawing(cloud_pictures(score, rollout.track.poses[0], as_ply=export))


@metric(
    "memory_scene_f1",
    title="Scene F1",
    position=3,
    backend="point_cloud_f1",
    experimental=False,
    needs=("video", "poses", "depth", "intrinsics"),
    settings=SceneSettings,
    explain=legs.explain_overlap,
    draw=_draw,
    panel=lambda page: from_template("clouds", page=page, scene=page.details["memory_scene_f1"]),
)
def scene_f1(rollout: MemoryAnalysis, settings: SceneSettings) -> Score:
    """How much the 3D points seen on the way back overlap those seen on the way out."""
    split = legs.revisit_split(rollout)
    score = legs.compare_clouds(*legs.leg_clouds(rollout, split, settings), rollout, settings)
    return Score(score.f1, split.details | legs.cloud_details(score))
