from __future__ import annotations

from typing import TYPE_CHECKING

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.registry import Score, metric

if TYPE_CHECKING:
    from worldatlas_eval.core.settings import Settings
    from worldatlas_eval.rollout.analysis import RolloutAnalysis


def _samples(rollout: RolloutAnalysis) -> list[int]:
    from worldatlas_eval.core.sampling import spread

    if rollout.video.frame_count < 2:
        raise NotApplicable("too_few_frames", f"{rollout.video.path} has only one frame.")
    samples: list[int] = spread(rollout.video.frame_count, rollout.settings.protocol_frames).tolist()
    return samples


def _comparisons(rollout: RolloutAnalysis) -> list[tuple[int, int]]:
    """The first sample against those at the quarters, then against the last. No other sample counts."""
    samples = _samples(rollout)
    last = len(samples) - 1
    quarters = sorted({round(last * share) for share in (0.25, 0.5, 0.75)} - {0, last})
    return [(samples[0], samples[place]) for place in (*quarters, last)]


@metric(
    "memory_revisit_consistency",
    title="Consistency",
    position=7,
    backend="dinov2",
    experimental=False,
    needs=("video",),
    settings=(
        *("fps", "protocol_frames", "closure_weights", "mse_tau"),
        *("progress_lower", "progress_upper", "progress_gate_weight"),
    ),
    uses_dino=True,
    frames=_comparisons,
)
def revisit_consistency(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """Whether the video ends as it began, having looked different in between. It needs no poses."""
    from worldatlas_eval.imaging.appearance import clamp, mean_squared_error

    pictures, comparisons = rollout.pictures, _comparisons(rollout)
    ends = comparisons[-1:]
    (ssim,) = pictures.ssim(ends)
    mse = mean_squared_error(*map(pictures.rgb, pictures.views(ends)[0]))
    *between, alike = pictures.dino_similarity(comparisons)

    parts, weights = (alike, ssim, 1 - clamp(mse / settings.mse_tau)), settings.closure_weights
    closure = sum(part * weight for part, weight in zip(parts, weights, strict=True)) / sum(weights)
    departure = 1 - sum(between) / len(between) if between else 0.0
    progress = clamp((departure - settings.progress_lower) / (settings.progress_upper - settings.progress_lower))
    details = {
        "closure": closure,
        "dino_similarity": alike,
        "ssim": ssim,
        "mse": mse,
        "departure": departure,
        "progress": progress,
        "sampled_frames": _samples(rollout),
    }
    return Score(closure * (1 - settings.progress_gate_weight * (1 - progress)), details)
