from __future__ import annotations

import math
from typing import TYPE_CHECKING

from worldatlas_eval.core.registry import PAIR_SETTINGS, Score, metric, scored_pairs

if TYPE_CHECKING:
    from worldatlas_eval.core.settings import Settings
    from worldatlas_eval.rollout.analysis import RolloutAnalysis


@metric(
    "memory_rendering_recovery",
    title="Rendering",
    position=5,
    backend="cielab",
    texture_backend="cielab_gram",
    experimental=False,
    needs=("video", "poses"),
    settings=(*PAIR_SETTINGS, "lightness_tau", "chroma_tau", "texture_model", "texture_size", "gram_tau"),
    frames=scored_pairs,
    tolerance=0.001,
)
def rendering_recovery(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """Whether light and colour, and optionally texture, come back as they were."""
    shifts = rollout.pictures.lab_shifts(rollout.pair_frames)
    terms = {
        "lightness_score": [math.exp(-abs(shift[0]) / settings.lightness_tau) for shift in shifts],
        "chroma_score": [math.exp(-math.hypot(*shift[1:]) / settings.chroma_tau) for shift in shifts],
    }
    if settings.texture_model:
        distances = rollout.pictures.gram_distances(rollout.pair_frames)
        terms["texture_score"] = [math.exp(-distance / settings.gram_tau) for distance in distances]
    scores = [sum(parts) / len(parts) for parts in zip(*terms.values(), strict=True)]
    return Score(sum(scores) / len(scores), {"per_pair": rollout.per_pair(score=scores, **terms)})
