from __future__ import annotations

from typing import TYPE_CHECKING

from worldatlas_eval.core.registry import PAIR_SETTINGS, Score, metric

if TYPE_CHECKING:
    from worldatlas_eval.core.settings import Settings
    from worldatlas_eval.rollout.analysis import RolloutAnalysis

CLOUD_SETTINGS = (
    *("max_frames_per_segment", "max_points_per_frame", "max_depth_ratio", "voxel_size"),
    *("alignment", "centroid_align", "icp_trim_fraction", "icp_max_iterations", "icp_tolerance"),
    *("icp_max_translation_ratio", "icp_max_rotation_degrees", "distance_threshold", "distance_threshold_ratio"),
)


@metric(
    "memory_scene_f1",
    title="Scene F1",
    position=3,
    backend="point_cloud_f1",
    experimental=False,
    needs=("video", "poses", "depth", "intrinsics"),
    settings=PAIR_SETTINGS + CLOUD_SETTINGS,
)
def scene_f1(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """How much the geometry seen on the way back overlaps that seen on the way out."""
    from worldatlas_eval.suites.memory_loop import legs

    split = legs.revisit_split(rollout)
    score = legs.compare_clouds(*legs.leg_clouds(rollout, split), rollout)
    return Score(score.f1, split.details | legs.cloud_details(score))
