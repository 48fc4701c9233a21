"""How the suite's samples become a model's score, and the words for it."""

from worldatlas_eval.core.loops import completed
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.suites.named_lengths import named_seconds
from worldatlas_eval.suites.reference.curves import CURVES, opening, sample_panel
from worldatlas_eval.suites.reference.film import filmed_metric, shots

REFERENCE = register(
    Suite(
        name="reference",
        title="Likeness",
        description="How closely generated videos match their ground truth",
        headline=("reference_ssim", "reference_dino"),
        beside=("reference_psnr", "reference_lpips", "reference_aligned"),
        note="The mean of SSIM and DINOv2 similarity. It only sets the order: papers quote the metrics one by one.",
        complete_sample=completed,
        named_seconds=named_seconds,
        reference="truth",
        film=shots,
        has_film=lambda details: bool(filmed_metric(details)),
        film_legend="The ground truth is above each model's frame.",
        opening=opening,
        panel=sample_panel,
        curves=CURVES,
        leading=("reference_psnr", "reference_ssim", "reference_lpips", "reference_dino", "reference_aligned"),
    )
)
