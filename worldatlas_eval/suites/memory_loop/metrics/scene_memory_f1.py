from __future__ import annotations

from typing import TYPE_CHECKING

from worldatlas_eval.core.registry import TRACK_SETTINGS, Score, metric
from worldatlas_eval.suites.memory_loop.metrics.scene_f1 import CLOUD_SETTINGS

if TYPE_CHECKING:
    from worldatlas_eval.core.settings import Settings
    from worldatlas_eval.rollout.analysis import RolloutAnalysis


@metric(
    "scene_memory_f1",
    title="Cloud probe",
    position=8,
    backend="point_cloud_f1",
    needs=("clouds",),
    settings=TRACK_SETTINGS + CLOUD_SETTINGS,
)
def scene_memory_f1(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """The overlap of two given clouds, or of the depth before and after the first change of action."""
    from worldatlas_eval.suites.memory_loop import legs
    from worldatlas_eval.suites.memory_loop.probe import probe_source

    source = probe_source(rollout)
    clouds = legs.leg_clouds(rollout, source) if isinstance(source, legs.Split) else source.clouds
    score = legs.compare_clouds(*clouds, rollout)
    return Score(score.f1, source.details | legs.cloud_details(score))
