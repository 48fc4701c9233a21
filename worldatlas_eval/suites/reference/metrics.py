"""Each measure as two metrics: over the whole video, and over the frames in which the reference is on a revisit."""

from typing import Unpack

import numpy as np

from worldatlas_eval.core.metric import MetricKeywords, Score
from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.registry import metric
from worldatlas_eval.suites.reference import measures
from worldatlas_eval.suites.reference.analysis import Measure, ReferenceAnalysis, ReferenceSettings

MOST_CURVE_POINTS = 1000


def _score(rollout: ReferenceAnalysis, measure: Measure, revisits_only: bool) -> Score:
    rows, video, reference = rollout.rows(measure, revisits_only), rollout.video, rollout.reference.video
    values, frames = np.array(rollout.values(measure, rows)), rollout.pairing.frames[rows]
    parts = np.array_split(np.arange(len(rows)), min(len(rows), MOST_CURVE_POINTS))
    details = {
        "frames_compared": len(rows),
        "curve": {
            "seconds": [round(frames[part].mean() / video.fps, 3) for part in parts],
            "values": [round(values[part].mean(), 4) for part in parts],
        },
        "resized_from": None if video.size == reference.size else video.size,
        "size": reference.size,
    }
    return Score(float(values.mean()), details | rollout.pairing.details)


def _declare(name: str, measure: Measure, words: str, backend: str, **keywords: Unpack[MetricKeywords]) -> None:
    for revisits_only in (False, True):
        _declare_one(name, measure, revisits_only, words, backend, keywords)


def _declare_one(
    name: str, measure: Measure, revisits_only: bool, words: str, backend: str, keywords: MetricKeywords
) -> None:
    def compute(rollout: ReferenceAnalysis, settings: ReferenceSettings) -> Score:
        return _score(rollout, measure, revisits_only)

    compute.__doc__ = words + (" Only where the reference is back at an earlier view." if revisits_only else "")
    own: MetricKeywords = {
        "title": keywords["title"] + " (revisits)" * revisits_only,
        "suite": "reference",
        "position": keywords["position"] + 10 * revisits_only,
        "needs": ("video", "reference"),
        "settings": ReferenceSettings,
        "gated": False,
        # Which frames are revisits is our own finding.
        "experimental": revisits_only or keywords.get("experimental", False),
        "prepare": lambda rollout: rollout.expect(measure, revisits_only),
        "check": lambda rollout: rollout.pairing,
    }
    metric(f"reference_{name}{'_revisits' * revisits_only}", backend=backend, **keywords | own)(compute)


_declare(
    "psnr",
    measures.PSNR,
    "Peak signal-to-noise ratio against the reference, in dB.",
    "psnr",
    title="PSNR",
    position=30,
    normalization=Normalization(upper=measures.MAX_PSNR),
    tolerance=0.01,
)
_declare("ssim", measures.SSIM, "Structural similarity to the reference.", "ssim", title="SSIM", position=31)
_declare(
    "lpips",
    measures.LPIPS,
    "Learned perceptual distance from the reference. Lower is better.",
    "lpips_alex",
    title="LPIPS",
    position=32,
    normalization=Normalization(higher_is_better=False),
    networks=("lpips",),
    package="lpips",
)
_declare(
    "dino",
    measures.DINO,
    "Cosine similarity to the reference, as DINOv2 sees the two frames.",
    "dinov2",
    title="DINOv2",
    position=33,
    networks=("dino",),
    tolerance=0.005,
)
_declare(
    "aligned",
    measures.ALIGNED,
    "The share of the reference's scenery that the video shows too, allowing for a slightly different viewpoint.",
    "aligned_correlation",
    title="Aligned",
    position=34,
    experimental=True,
    tolerance=0.01,
)
