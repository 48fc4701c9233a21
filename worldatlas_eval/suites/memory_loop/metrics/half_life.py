from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.registry import PAIR_SETTINGS, Score, metric, scored_pairs
from worldatlas_eval.suites.memory_loop.metrics.revisit_fidelity import fidelity_by_pair

if TYPE_CHECKING:
    from worldatlas_eval.core.settings import Settings
    from worldatlas_eval.rollout.analysis import RolloutAnalysis

MIN_SCORE_RANGE = 0.02


@metric(
    "memory_half_life",
    title="Half-life",
    position=6,
    backend="exponential_fit",
    experimental=False,
    needs=("video", "poses"),
    settings=(*PAIR_SETTINGS, "half_life_min_points", "half_life_min_r_squared", "half_life_reference_seconds"),
    uses_dino=True,
    frames=scored_pairs,
    tolerance=0.02,
)
def half_life(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """How long fidelity takes to fall half-way to its floor."""
    import numpy as np

    from worldatlas_eval.suites.memory_loop.decay import fit_decay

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
