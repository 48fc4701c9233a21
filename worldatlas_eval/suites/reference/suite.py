"""How the suite's samples become a model's score, and the words for it."""

from worldatlas_eval.core.loops import completed
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.suite import Charts, Suite
from worldatlas_eval.suites.reference.analysis import ReferenceAnalysis, ReferenceSettings
from worldatlas_eval.suites.reference.curves import model_charts, sample_panel

REFERENCE = register(
    Suite(
        name="reference",
        title="Likeness",
        description="How closely generated videos match their ground truth",
        headline=("reference_ssim", "reference_dino"),
        beside=("reference_psnr", "reference_lpips", "reference_aligned"),
        note="Likeness is the mean of SSIM and DINOv2 similarity. Papers quote the columns by themselves.",
        settings=ReferenceSettings,
        analysis=ReferenceAnalysis,
        complete_sample=completed,
        reference="truth",
        panel=sample_panel,
        charts=Charts(
            title="PSNR over time",
            note="Each model's mean over its videos. The grey lines are the other models.",
            draw=model_charts,
        ),
    )
)
