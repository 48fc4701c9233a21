"""The two legs of a rollout as point clouds."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.core.settings import NonNegative, Positive, Settings
from worldatlas_eval.geometry.clouds import CloudScore, Icp, TooFewPoints, sample_depth, score_point_cloud_memory
from worldatlas_eval.geometry.revisits import longest_episode
from worldatlas_eval.inputs.depth import DEPTH_VIEWS
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.pairs import JOURNEY

MIN_ROWS_TO_HALVE = 4


@dataclass(frozen=True, kw_only=True)
class DepthSettings(Settings):
    max_depth_ratio: Annotated[float, Meta(ge=1, le=1e12)] | None


@dataclass(frozen=True, kw_only=True)
class CloudSettings(DepthSettings):
    max_frames_per_segment: Annotated[int, Meta(ge=1, le=1000)]
    max_points_per_frame: Annotated[int, Meta(ge=1, le=10_000_000)]
    voxel_size: NonNegative
    alignment: Literal["trimmed_icp", "none"]
    centroid_align: bool
    icp_trim_fraction: Annotated[float, Meta(gt=0, le=1)]
    icp_max_iterations: Annotated[int, Meta(ge=1, le=1000)]
    icp_tolerance: NonNegative
    icp_max_translation_ratio: NonNegative
    icp_max_rotation_degrees: Annotated[float, Meta(ge=0, le=180)]
    distance_threshold: Positive | None
    distance_threshold_ratio: Positive

    def __post_init__(self) -> None:
        if self.centroid_align and self.alignment != "none":
            raise ValueError("centroid_align needs `alignment: none`")


@dataclass(frozen=True)
class Split:
    """Track rows [start, cut) are the observation, and [cut, stop) the revisit."""

    start: int
    cut: int
    stop: int
    details: dict[str, Any]

    def rows(self, most: int) -> tuple[list[int], list[int]]:
        observation = self.start + spread(self.cut - self.start, most)
        return observation.tolist(), (self.cut + spread(self.stop - self.cut, most)).tolist()


def revisit_split(rollout: RolloutAnalysis) -> Split:
    """Out and back along the longest revisit, or the track's two halves if the gate did not pass."""
    journey, track = rollout[JOURNEY], rollout[TRACK]
    if episode := longest_episode(journey.space, journey.strict_pairs):
        first, peak, last = episode
        source, scope = "longest_supported_revisit_episode", "outbound_return_point_cloud_overlap"
    elif journey.gate_passed:
        raise NotApplicable("too_few_frames", f"{rollout[VIDEO].path}: no revisit has two poses on each leg.")
    elif len(track.frames) < MIN_ROWS_TO_HALVE:
        raise NotApplicable("too_few_frames", f"{rollout[VIDEO].path}: {len(track.frames)} poses are too few to split.")
    else:
        first, peak, last = 0, len(track.frames) // 2, len(track.frames) - 1
        source, scope = "temporal_midpoint_fallback", "temporal_halves_point_cloud_overlap"
    details: dict[str, Any] = {"split_source": source, "measurement_scope": scope}
    for name, row in (("first", first), ("peak" if episode else "split", peak), ("revisit", last)):
        details |= {f"{name}_index": int(track.file_rows[row]), f"{name}_frame": int(track.frames[row])}
    return Split(first, peak, last + 1, details)


def leg_clouds(rollout: RolloutAnalysis, split: Split, settings: CloudSettings) -> tuple[Floats, Floats]:
    outbound, back = split.rows(settings.max_frames_per_segment)
    samples = [
        sample_depth(depth, camera, rollout[TRACK].poses[row], settings.max_points_per_frame)
        for row, (depth, camera) in zip(outbound + back, rollout[DEPTH_VIEWS](outbound + back), strict=True)
    ]
    legs = []
    for name, part in (("observation", samples[: len(outbound)]), ("revisit", samples[len(outbound) :])):
        points, z = (np.concatenate(column) for column in zip(*part, strict=True))
        if not len(z):
            raise NotApplicable(
                "too_few_points", f"{rollout[DEPTH_VIEWS].name}: the {name} segment has no valid depth."
            )
        legs.append((points, z))
    farthest = far_limit(np.concatenate([z for _, z in legs]), settings)
    observation, revisit = (points[z <= farthest] for points, z in legs)
    return observation, revisit


def far_limit(z: Floats, settings: DepthSettings) -> float:
    """The depth past which a point is taken for sky."""
    return settings.max_depth_ratio * float(np.percentile(z, 25)) if settings.max_depth_ratio else np.inf


def compare_clouds(
    observation: Floats,
    revisit: Floats,
    rollout: RolloutAnalysis,
    settings: CloudSettings,
    fitted: list[list[float]] | None = None,
) -> CloudScore:
    """`fitted` is the alignment's motion, if it is known."""
    icp = Icp(
        settings.icp_trim_fraction,
        0 if fitted else settings.icp_max_iterations,
        settings.icp_tolerance,
        settings.icp_max_translation_ratio,
        settings.icp_max_rotation_degrees,
        fitted,
    )
    try:
        return score_point_cloud_memory(
            observation,
            revisit,
            alignment=settings.alignment,
            centroid_align=settings.centroid_align,
            icp=icp,
            voxel_size=settings.voxel_size,
            distance_threshold=settings.distance_threshold,
            distance_threshold_ratio=settings.distance_threshold_ratio,
            on_step=rollout.resources.pulse,
        )
    except TooFewPoints as error:
        raise NotApplicable("too_few_points", f"{rollout.files.video}: {error}") from error


def cloud_details(score: CloudScore) -> dict[str, Any]:
    return {
        "retention": score.retention,
        "precision": score.precision,
        "hallucination": 1 - score.precision,
        "distance_threshold": score.threshold,
        "observation_points": len(score.observation),
        "revisit_points": len(score.revisit),
        "alignment": asdict(score.alignment),
        "backprojection_intrinsics_policy": "preserve_signed_nonzero_focal",
        "common_visibility_conditioned": False,
        "estimator_independence_verified": False,
    }


def explain_overlap(details: dict[str, Any], settings: Settings) -> str:
    lost, new = 1 - details["retention"], 1 - details["precision"]
    return f"{lost:.0%} of the first visit's points are lost, and {new:.0%} of the second's are new."
