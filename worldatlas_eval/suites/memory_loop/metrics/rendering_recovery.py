"""Rendering recovery: mean colour, and optionally texture, on the scored pairs."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.settings import Positive, Settings
from worldatlas_eval.inputs.pictures import PICTURES
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.pairs import PAIR_FRAMES, per_pair, scored_pairs


@dataclass(frozen=True, kw_only=True)
class RenderingSettings(Settings):
    lightness_tau: Positive
    chroma_tau: Positive
    texture_model: Literal["vgg19"] | None
    texture_size: Annotated[int, Meta(ge=16, le=2048)]
    gram_tau: Positive


def _explain(details: Details, settings: RenderingSettings) -> str:
    light, colour = (mean(pair[part] for pair in details["per_pair"]) for part in ("lightness_score", "chroma_score"))
    return f"Lightness scores {light:.2f}, and colour {colour:.2f}."


@metric(
    "memory_rendering_recovery",
    title="Rendering",
    position=5,
    backend=lambda settings: "cielab_gram" if settings.texture_model else "cielab",
    experimental=False,
    needs=(PAIR_FRAMES, PICTURES),
    settings=RenderingSettings,
    explain=_explain,
    networks=lambda settings: ("vgg",) if settings.texture_model else (),
    frames=scored_pairs,
    tolerance=0.001,
)
def rendering_recovery(rollout: RolloutAnalysis, settings: RenderingSettings) -> Score:
    """Whether light and colour, and optionally texture, come back as they were."""
    shifts = rollout[PICTURES].lab_shifts(rollout[PAIR_FRAMES])
    terms = {
        "lightness_score": [math.exp(-abs(shift[0]) / settings.lightness_tau) for shift in shifts],
        "chroma_score": [math.exp(-math.hypot(*shift[1:]) / settings.chroma_tau) for shift in shifts],
    }
    if settings.texture_model:
        grams = rollout[PICTURES].features("vgg", rollout[PAIR_FRAMES])
        distances = [float(np.sum((first - revisit).astype(np.float64) ** 2)) for first, revisit in grams]
        terms["texture_score"] = [math.exp(-distance / settings.gram_tau) for distance in distances]
    scores = [sum(parts) / len(parts) for parts in zip(*terms.values(), strict=True)]
    return Score(sum(scores) / len(scores), {"per_pair": per_pair(rollout, score=scores, **terms)})
