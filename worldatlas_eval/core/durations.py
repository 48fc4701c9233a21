"""How long a sample is meant to be. Samples of different durations are ranked apart."""

import re
from functools import lru_cache

from worldatlas_eval.core.loops import steps_of
from worldatlas_eval.core.records import Reason
from worldatlas_eval.core.sample import Sample

USUAL_SECONDS = 60.0
USUAL_DURATION = "60s"
# A minute's frames at 16 fps may be saved at 24, which leaves two thirds. Half is the other duration.
MIN_SHARE = 0.6


def stated_seconds(sample: Sample, model: str = "") -> float | None:
    """From the manifest's `duration_bucket`, or else from WorldAtlas's names for samples and models."""
    if seconds := _seconds_in(sample.duration_bucket or ""):
        return seconds
    if found := re.search(r"memory_pool_(?:([1-9]\d{0,5})s_|\d)", sample.sample_id):
        return float(found[1] or USUAL_SECONDS)
    return 30.0 if model.endswith("-30s") and not sample.duration_bucket else None


@lru_cache(maxsize=64)
def _seconds_in(bucket: str) -> float | None:
    found = re.search(r"(\d{1,6}(?:\.\d+)?)[ _]?(m)?", bucket.lower())
    return float(found[1]) * (60 if found[2] else 1) if found else None


def duration_of(sample: Sample, model: str) -> str:
    """The name of the ranking that the sample belongs to. One that says nothing goes with the usual minute."""
    if seconds := stated_seconds(sample, model):
        return f"{seconds:g}s"
    return sample.duration_bucket or USUAL_DURATION


def too_short(sample: Sample, video: str | None, frames: int, seconds: float, model: str = "") -> Reason | None:
    """Why a video of this length is no rollout of the sample, if it is not."""
    if (stated := stated_seconds(sample, model)) and seconds < MIN_SHARE * stated:
        return Reason(
            "short_video",
            f"{video} lasts {seconds:.1f} s, and this sample is {stated:g} s long. Generate it whole or, if the "
            "file's frame rate is wrong, add --fps.",
        )
    if frames <= len(steps := steps_of(sample)):
        return Reason("short_video", f"{video} has {frames} frames, too few to show its loop's {len(steps)} steps.")
    return None
