from __future__ import annotations

from typing import TYPE_CHECKING

from worldatlas_eval.core.registry import PAIR_SETTINGS, Score, metric, scored_pairs

if TYPE_CHECKING:
    from worldatlas_eval.core.settings import Settings
    from worldatlas_eval.rollout.analysis import RolloutAnalysis

DINO_WEIGHT = 0.7
SSIM_WEIGHT = 0.3


def fidelity_by_pair(rollout: RolloutAnalysis) -> dict[str, list[float]]:
    ssim = rollout.pictures.ssim(rollout.pair_frames)
    dino = rollout.pictures.dino_similarity(rollout.pair_frames)
    scores = [DINO_WEIGHT * alike + SSIM_WEIGHT * structure for alike, structure in zip(dino, ssim, strict=True)]
    return {"score": scores, "dino_similarity": dino, "ssim": ssim}


@metric(
    "memory_revisit_fidelity",
    title="Fidelity",
    position=2,
    backend="pose_aligned_dino",
    experimental=False,
    needs=("video", "poses"),
    settings=PAIR_SETTINGS,
    uses_dino=True,
    frames=scored_pairs,
)
def revisit_fidelity(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """How alike a place looks when the camera comes back to it."""
    columns = fidelity_by_pair(rollout)
    return Score(sum(columns["score"]) / len(columns["score"]), {"per_pair": rollout.per_pair(**columns)})
