"""Each measure as two metrics: over the whole video, and over the frames in which the reference is on a revisit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
from typing_extensions import Unpack

from worldatlas_eval.core.arrays import Ints
from worldatlas_eval.core.metric import MetricKeywords, Score
from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.inputs.pairing import PAIRING
from worldatlas_eval.inputs.streams import StreamFrame, StreamingMetric
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.reference.measures import ALIGNED_MEASURE, MAX_PSNR, MEASURES, Measure
from worldatlas_eval.suites.reference.revisit_rows import REVISIT_ROWS

MOST_CURVE_POINTS = 1000
FEWEST_REVISIT_FRAMES = 8


@dataclass(frozen=True, kw_only=True)
class ReferenceSettings(Settings):
    sampled_frames: Annotated[int, Meta(ge=2)] | None


class _MeanOverFrames(StreamingMetric):
    """One measure's mean over rows of the pairing."""

    def __init__(self, rollout: RolloutAnalysis, measure: Measure, is_sampled: bool, revisits_only: bool) -> None:
        super().__init__(rollout, rollout.settings)
        self._measure, self._pairing, self._values = measure, rollout[PAIRING], list[float]()
        count = len(self._pairing.frames)
        self._rows = spread(count, (is_sampled and self.settings.sampled_frames) or count)
        if revisits_only:
            revisits = rollout[REVISIT_ROWS]
            self._rows = np.intersect1d(self._rows, revisits)
            if len(self._rows) < FEWEST_REVISIT_FRAMES:
                self._rows = revisits[spread(len(revisits), FEWEST_REVISIT_FRAMES)]

    def frames(self) -> Ints:
        frames: Ints = self._pairing.frames[self._rows]
        return frames

    def update(self, frame: StreamFrame) -> None:
        self._values.append(self._measure(frame))

    def compute(self) -> Score:
        video, size = self.rollout[VIDEO], self.rollout[MEASURES].size
        values, frames = np.array(self._values), self.frames()
        parts = np.array_split(np.arange(len(values)), min(len(values), MOST_CURVE_POINTS))
        details = {
            "frames_compared": len(values),
            "curve": {
                "seconds": [round(frames[part].mean() / video.fps, 3) for part in parts],
                "values": [round(values[part].mean(), 4) for part in parts],
            },
            "resized_from": None if video.size == size else video.size,
            "size": size,
        }
        weights = self._pairing.weights[self._rows]
        return Score(float(np.average(values, weights=weights)), details | self._pairing.details)


def _declare(
    name: str,
    measure_of: Callable[[RolloutAnalysis], Measure],
    words: str,
    backend: str,
    is_sampled: bool = True,
    **keywords: Unpack[MetricKeywords],
) -> None:
    """A measure `is_sampled` if it is too costly for every frame."""

    def declare(revisits_only: bool) -> None:
        class Mean(_MeanOverFrames):
            def __init__(self, rollout: RolloutAnalysis, settings: ReferenceSettings) -> None:
                _ = rollout[PAIRING]  # its reasons are plainer than a measure's
                super().__init__(rollout, measure_of(rollout), is_sampled, revisits_only)

        Mean.__doc__ = words + (" Only where the reference is back at an earlier view." if revisits_only else "")
        own: MetricKeywords = {
            "title": keywords["title"] + " (revisits)" * revisits_only,
            "suite": "reference",
            "position": keywords["position"] + 10 * revisits_only,
            "needs": (PAIRING, MEASURES, *keywords.get("needs", ()), *[REVISIT_ROWS] * revisits_only),
            "settings": ReferenceSettings,
            "gated": False,
            # Which frames are revisits is our own finding.
            "experimental": revisits_only or keywords.get("experimental", False),
        }
        metric(f"reference_{name}{'_revisits' * revisits_only}", backend=backend, **keywords | own)(Mean)

    declare(revisits_only=False)
    declare(revisits_only=True)


_declare(
    "psnr",
    lambda rollout: rollout[MEASURES].psnr,
    "Peak signal-to-noise ratio against the reference, in dB.",
    "psnr",
    is_sampled=False,
    title="PSNR",
    position=30,
    normalization=Normalization(upper=MAX_PSNR),
    tolerance=0.01,
)
_declare(
    "ssim",
    lambda rollout: rollout[MEASURES].ssim,
    "Structural similarity to the reference.",
    "ssim",
    is_sampled=False,
    title="SSIM",
    position=31,
)
_declare(
    "lpips",
    lambda rollout: rollout[MEASURES].lpips,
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
    lambda rollout: rollout[MEASURES].dino,
    "Cosine similarity to the reference, as DINOv2 sees the two frames.",
    "dinov2",
    title="DINOv2",
    position=33,
    networks=("dino",),
    tolerance=0.005,
)
_declare(
    "aligned",
    lambda rollout: rollout[ALIGNED_MEASURE],
    "The share of the reference's scenery that the video shows too, allowing for a slightly different viewpoint.",
    "aligned_correlation",
    title="Aligned",
    position=34,
    needs=(ALIGNED_MEASURE,),
    experimental=True,
    tolerance=0.01,
)
