"""How the suite's samples become a model's score, and the words for it."""

from worldatlas_eval.core.loops import completed
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.suites.reference.analysis import ReferenceAnalysis, ReferenceSettings
from worldatlas_eval.suites.reference.curves import CURVES, sample_panel

REFERENCE = register(
    Suite(
        name="reference",
        title="Likeness",
        description="How closely generated videos match their ground truth",
        headline=("reference_ssim", "reference_dino"),
        beside=("reference_psnr", "reference_lpips", "reference_aligned"),
        note="The mean of SSIM and DINOv2 similarity. It only sets the order: papers quote the metrics one by one.",
        settings=ReferenceSettings,
        analysis=ReferenceAnalysis,
        complete_sample=completed,
        reference="truth",
        panel=sample_panel,
        curves=CURVES,
        leading=("reference_psnr", "reference_ssim", "reference_lpips", "reference_dino", "reference_aligned"),
    )
)
