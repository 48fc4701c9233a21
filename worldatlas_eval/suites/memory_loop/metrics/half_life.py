"""Half-life: an exponential through fidelity against the time between visits."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.settings import Positive, Share
from worldatlas_eval.inputs.cameras import CAMERAS
from worldatlas_eval.inputs.pictures import PICTURES
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.decay import Decay, fit_decay
from worldatlas_eval.suites.memory_loop.metrics.aligned_fidelity import AlignedSettings, aligned_pairs
from worldatlas_eval.suites.memory_loop.metrics.revisit_fidelity import fidelity_by_pair
from worldatlas_eval.suites.memory_loop.pairs import PAIR_FRAMES, PAIRS, per_pair, scored_pairs

MIN_SCORE_RANGE = 0.02
PAIRS_AT_EACH_END = 3
LOST_BELOW = 0.2
MIN_ALIGNED_FALL = 0.1
# bfloat16 moves a pair's fidelity by about this much, and a score may move by TOLERANCE between machines.
ROUNDING, TOLERANCE = 0.0005, 0.02
# The published rule accepts fits that rounding moves further, by up to 0.026 as far as measured.
VERIFY_TOLERANCE = 0.04


@dataclass(frozen=True, kw_only=True)
class HalfLifeSettings(AlignedSettings):
    half_life_min_points: Annotated[int, Meta(ge=3)]
    half_life_min_r_squared: Share
    half_life_reference_seconds: Positive
    half_life_confirmed: bool


def _explain(details: Details, settings: HalfLifeSettings) -> str:
    return f"Fidelity falls half-way to {details['floor']:.2f} in {details['half_life_seconds']:.1f} s."


@metric(
    "memory_half_life",
    title="Half-life",
    position=6,
    backend="exponential_fit",
    experimental=False,
    needs=(PAIR_FRAMES, PICTURES),
    may_use=(OVERLAYS, CAMERAS),
    settings=HalfLifeSettings,
    explain=_explain,
    networks=("dino",),
    frames=scored_pairs,
    revision=2,
    tolerance=VERIFY_TOLERANCE,
)
def half_life(rollout: RolloutAnalysis, settings: HalfLifeSettings) -> Score:
    """How long fidelity takes to make half of its fall, as a share of a minute."""

    scores = np.array(fidelity_by_pair(rollout)["score"])
    gaps = np.array([pair.gap_seconds for pair in rollout[PAIRS]])
    details: dict[str, Any] = {"per_pair": per_pair(rollout, score=scores.tolist())}
    if len(gaps) < settings.half_life_min_points or not np.ptp(gaps):
        counts = f"{len(gaps)} pairs at {len(set(gaps))} gaps"
        message = f"A fit needs {settings.half_life_min_points} pairs and more than one gap; there are {counts}."
        raise NotApplicable("too_few_frames", message, details)
    across = f"across gaps of {gaps.min():.0f} to {gaps.max():.0f} s"
    if settings.half_life_confirmed:
        _require_aligned_fall(rollout, settings, across, details)
    if np.ptp(scores) < MIN_SCORE_RANGE:
        raise NotApplicable("no_decay", f"Fidelity stays at {scores.mean():.2f} {across}.", details)
    if (fit := fit_decay(gaps, scores)) is None:
        raise NotApplicable("no_decay", f"Fidelity is about {scores.mean():.2f} {across}, with no fall.", details)
    if fit.r_squared < settings.half_life_min_r_squared:
        message = f"Fidelity follows no exponential {across}: the best has R² {fit.r_squared:.2f}."
        raise NotApplicable("no_decay", message, details)
    if settings.half_life_confirmed and not _is_firm(gaps, scores, _score_of(fit, settings), settings):
        message = f"Fidelity falls too unevenly {across} to give a half-life: rounding alone would change it."
        raise NotApplicable("no_decay", message, details)
    details = {"half_life_seconds": fit.half_life_seconds, **asdict(fit), **details}
    return Score(_score_of(fit, settings), details)


def _score_of(fit: Decay, settings: HalfLifeSettings) -> float:
    return min(fit.half_life_seconds / settings.half_life_reference_seconds, 1.0)


def _require_aligned_fall(rollout: RolloutAnalysis, settings: HalfLifeSettings, across: str, details: Details) -> None:
    """Fidelity also falls with a change of viewpoint, and wanders about its floor once the scene is lost."""
    places = range(len(rollout[PAIRS]))
    ends = aligned_pairs(rollout, settings, [*places[:PAIRS_AT_EACH_END], *places[-PAIRS_AT_EACH_END:]])
    early, late = (mean(one.score for one in part) for part in (ends[:PAIRS_AT_EACH_END], ends[PAIRS_AT_EACH_END:]))
    details |= {"aligned_at_shortest_gaps": early, "aligned_at_longest_gaps": late}
    if early is not None and early < LOST_BELOW:
        message = f"The scene was already lost by the first revisit, after {rollout[PAIRS][0].gap_seconds:.0f} s."
        raise NotApplicable("no_decay", message, details)
    if early is None or late is None or early - late < MIN_ALIGNED_FALL:
        raise NotApplicable("no_decay", f"The last revisits are no worse than the first, {across}.", details)


def _is_firm(gaps: Floats, scores: Floats, score: float, settings: HalfLifeSettings) -> bool:
    noises = np.random.default_rng(0).normal(0, ROUNDING, (16, len(scores)))
    refits = (fit_decay(gaps, scores + noise) for noise in noises)
    return all(fit and abs(_score_of(fit, settings) - score) <= TOLERANCE for fit in refits)
