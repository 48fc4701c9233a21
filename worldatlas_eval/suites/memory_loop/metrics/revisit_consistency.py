"""Revisit consistency: the last frame against the first."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.core.settings import NonNegative, Positive, Settings, Share
from worldatlas_eval.imaging.appearance import clamp
from worldatlas_eval.inputs.pictures import PICTURES
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis


@dataclass(frozen=True, kw_only=True)
class ConsistencySettings(Settings):
    protocol_frames: Annotated[int, Meta(ge=2, le=1000)]
    closure_weights: tuple[NonNegative, NonNegative, NonNegative]
    mse_tau: Positive
    progress_lower: NonNegative
    progress_upper: Positive
    progress_gate_weight: Share

    def __post_init__(self) -> None:
        if not sum(self.closure_weights):
            raise ValueError("closure_weights must not all be 0")
        if self.progress_upper <= self.progress_lower:
            raise ValueError("progress_upper must be above progress_lower")


def _samples(rollout: RolloutAnalysis, settings: ConsistencySettings) -> list[int]:

    if rollout[VIDEO].frame_count < 2:
        raise NotApplicable("too_few_frames", f"{rollout[VIDEO].path} has only one frame.")
    samples: list[int] = spread(rollout[VIDEO].frame_count, settings.protocol_frames).tolist()
    return samples


def _comparisons(rollout: RolloutAnalysis, settings: ConsistencySettings) -> list[tuple[int, int]]:
    """The first sample against those at the quarters, then against the last. No other sample counts."""
    samples = _samples(rollout, settings)
    last = len(samples) - 1
    quarters = sorted({round(last * share) for share in (0.25, 0.5, 0.75)} - {0, last})
    return [(samples[0], samples[place]) for place in (*quarters, last)]


def _explain(details: Details, settings: ConsistencySettings) -> str:
    between = "changed enough" if details["progress"] >= 1 else "changed too little for full marks"
    return f"The first and last frames are {details['closure']:.2f} alike, and the view {between} in between."


@metric(
    "memory_revisit_consistency",
    title="Consistency",
    position=7,
    backend="dinov2",
    experimental=False,
    needs=(PICTURES,),
    settings=ConsistencySettings,
    explain=_explain,
    networks=("dino",),
    frames=lambda rollout: _comparisons(rollout, rollout.settings),
)
def revisit_consistency(rollout: RolloutAnalysis, settings: ConsistencySettings) -> Score:
    """Whether the video ends as it began, having looked different in between. It needs no poses."""

    pictures, comparisons = rollout[PICTURES], _comparisons(rollout, settings)
    *between, alike = pictures.dino_similarity(comparisons)
    ends = comparisons[-1:]
    (ssim,) = pictures.ssim(ends)
    mse = pictures.mean_squared_error(ends[0])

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
        "sampled_frames": _samples(rollout, settings),
    }
    return Score(closure * (1 - settings.progress_gate_weight * (1 - progress)), details)
