"""Revisit fidelity: DINOv2 and SSIM on the scored pairs."""

from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.inputs.pictures import PICTURES
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.curves import fidelity_chart
from worldatlas_eval.suites.memory_loop.pairs import PAIR_FRAMES, per_pair, scored_pairs
from worldatlas_eval.suites.memory_loop.panels import from_template

DINO_WEIGHT = 0.7
SSIM_WEIGHT = 0.3


def fidelity_by_pair(rollout: RolloutAnalysis) -> dict[str, list[float]]:
    dino = rollout[PICTURES].dino_similarity(rollout[PAIR_FRAMES])
    ssim = rollout[PICTURES].ssim(rollout[PAIR_FRAMES])
    scores = [DINO_WEIGHT * alike + SSIM_WEIGHT * structure for alike, structure in zip(dino, ssim, strict=True)]
    return {"score": scores, "dino_similarity": dino, "ssim": ssim}


def _explain(details: Details, settings: Settings) -> str:
    pairs = details["per_pair"]
    dino, ssim = (mean(pair[part] for pair in pairs) for part in ("dino_similarity", "ssim"))
    return f"Over {len(pairs)} pairs of frames, DINOv2 features agree to {dino:.2f} and pixels (SSIM) to {ssim:.2f}."


def _panel(page: SamplePage) -> str:
    pairs, fit = page.details["memory_revisit_fidelity"].get("per_pair"), page.details.get("memory_half_life", {})
    aligned = page.details.get("memory_aligned_fidelity", {}).get("per_pair", [])
    if not pairs or not page.details["memory_revisit_fidelity"].get("gate_passed"):
        return ""
    curve = fidelity_chart(pairs, aligned, fit, page.drawn_pairs)
    return from_template("curve", curve=curve, aligned=aligned, fit=fit, clickable=page.drawn_pairs)


@metric(
    "memory_revisit_fidelity",
    title="Fidelity",
    position=2,
    backend="pose_aligned_dino",
    experimental=False,
    needs=(PAIR_FRAMES, PICTURES),
    settings=Settings,
    explain=_explain,
    panel=_panel,
    networks=("dino",),
    frames=scored_pairs,
)
def revisit_fidelity(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """How alike a place looks when the camera comes back to it."""
    columns = fidelity_by_pair(rollout)
    return Score(sum(columns["score"]) / len(columns["score"]), {"per_pair": per_pair(rollout, **columns)})
