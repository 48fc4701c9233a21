"""Every key of a config's `settings`, with its range. The values are in configs/default.yaml."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Positive = Annotated[float, Meta(gt=0, le=1e12)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    fps: Annotated[float, Meta(ge=0.01, le=1000)] | None
    pose_convention: Literal["c2w", "w2c"] | None
    trajectory_time: Literal["seconds", "frames"] | None
    dino_weights: str | None
    texture_weights: str | None

    rotation_weight: NonNegative
    translation_floor: NonNegative
    min_gap_seconds: Positive
    max_pair_distance: Positive
    min_excursion_factor: Positive
    min_departure_factor: NonNegative
    max_scored_pairs: Annotated[int, Meta(ge=2, le=1000)]

    max_frames_per_segment: Annotated[int, Meta(ge=1, le=1000)]
    max_points_per_frame: Annotated[int, Meta(ge=1, le=10_000_000)]
    max_depth_ratio: Annotated[float, Meta(ge=1, le=1e12)] | None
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

    closure_model: Literal["best", "by_baseline"]
    closure_unmatched: Literal["zero", "skip"]
    closure_reference_width: Positive | None
    min_sift_matches: Annotated[int, Meta(ge=1, le=400)]
    epipolar_tau_pixels: Positive
    reprojection_tau_pixels: Positive

    lightness_tau: Positive
    chroma_tau: Positive
    texture_model: Literal["vgg19"] | None
    texture_size: Annotated[int, Meta(ge=16, le=2048)]
    gram_tau: Positive

    half_life_min_points: Annotated[int, Meta(ge=3)]
    half_life_min_r_squared: Share
    half_life_reference_seconds: Positive

    protocol_frames: Annotated[int, Meta(ge=2, le=1000)]
    closure_weights: tuple[NonNegative, NonNegative, NonNegative]
    mse_tau: Positive
    progress_lower: NonNegative
    progress_upper: Positive
    progress_gate_weight: Share

    min_comparable_share: Share
    aligned_max_rotation_degrees: Annotated[float, Meta(ge=0, le=10)]
    aligned_max_translation_ratio: Annotated[float, Meta(ge=0, le=0.5)]
    covisible_tolerance: Annotated[float, Meta(gt=0, le=1)]

    def __post_init__(self) -> None:
        if not sum(self.closure_weights):
            raise ValueError("closure_weights must not all be 0")
        if self.progress_upper <= self.progress_lower:
            raise ValueError("progress_upper must be above progress_lower")
        if self.centroid_align and self.alignment != "none":
            raise ValueError("centroid_align needs `alignment: none`")


# These describe one model's files, or where weights lie. Models may differ in them and still be ranked together.
LOCAL_KEYS = ("fps", "pose_convention", "trajectory_time", "dino_weights", "texture_weights")
