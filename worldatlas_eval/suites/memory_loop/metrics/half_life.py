"""Half-life: an exponential through fidelity against the time between visits."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.settings import Positive, Share
from worldatlas_eval.suites.memory_loop.analysis import MemoryAnalysis, scored_pairs
from worldatlas_eval.suites.memory_loop.decay import fit_decay
from worldatlas_eval.suites.memory_loop.journey import PairSettings
from worldatlas_eval.suites.memory_loop.metrics.revisit_fidelity import fidelity_by_pair

MIN_SCORE_RANGE = 0.02


@dataclass(frozen=True, kw_only=True)
class HalfLifeSettings(PairSettings):
    half_life_min_points: Annotated[int, Meta(ge=3)]
    half_life_min_r_squared: Share
    half_life_reference_seconds: Positive


def _explain(details: Details, settings: HalfLifeSettings) -> str:
    fit = f"{details['floor']:.2f}, in {details['half_life_seconds']:.1f} s (R² {details['r_squared']:.2f})"
    return f"Fidelity falls half-way to its floor, {fit}."


@metric(
    "memory_half_life",
    title="Half-life",
    position=6,
    backend="exponential_fit",
    experimental=False,
    needs=("video", "poses"),
    settings=HalfLifeSettings,
    explain=_explain,
    networks=("dino",),
    frames=scored_pairs,
    tolerance=0.02,
)
def half_life(rollout: MemoryAnalysis, settings: HalfLifeSettings) -> Score:
    """How long fidelity takes to fall half-way to its floor."""

    scores = np.array(fidelity_by_pair(rollout)["score"])
    gaps = np.array([pair.gap_seconds for pair in rollout.pairs])
    details: dict[str, Any] = {"per_pair": rollout.per_pair(score=scores.tolist())}
    if len(gaps) < settings.half_life_min_points or not np.ptp(gaps):
        counts = f"{len(gaps)} pairs at {len(set(gaps))} gaps"
        message = f"A fit needs {settings.half_life_min_points} pairs and more than one gap; there are {counts}."
        raise NotApplicable("too_few_frames", message, details)
    across = f"across gaps of {gaps.min():.0f} to {gaps.max():.0f} s"
    if np.ptp(scores) < MIN_SCORE_RANGE:
        raise NotApplicable("no_decay", f"Fidelity is flat {across}.", details)
    if (fit := fit_decay(gaps, scores)) is None:
        raise NotApplicable("no_decay", f"Fidelity does not fall {across}.", details)
    if fit.r_squared < settings.half_life_min_r_squared:
        message = f"Fidelity follows no exponential {across}: the best has R² {fit.r_squared:.2f}."
        raise NotApplicable("no_decay", message, details)
    seconds = fit.half_life_seconds
    details = {"half_life_seconds": seconds, **asdict(fit), **details}
    return Score(min(seconds / settings.half_life_reference_seconds, 1.0), details)
