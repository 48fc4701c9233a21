"""How long a sample is meant to be. Samples of different durations are ranked apart."""

import re
from functools import lru_cache

from worldatlas_eval.core.loops import steps_of
from worldatlas_eval.core.records import Reason
from worldatlas_eval.core.registry import suite_named
from worldatlas_eval.core.sample import Sample

USUAL_SECONDS = 60.0
USUAL_DURATION = "60s"
# A model makes frames in batches, so a whole video may lack this share of its length, or this many seconds.
# Any more, and a video that is cut just before it forgets would gain by it.
MAY_LACK_SHARE, MAY_LACK_SECONDS = 0.03, 0.25
# The published rules score a video of any length. Under this share it is nearer to half the duration than to the whole.
PUBLISHED_MIN_SHARE = 0.6


def stated_seconds(sample: Sample, model: str = "") -> float | None:
    """From the manifest's `duration_bucket`, or else from the names that the suite knows."""
    return _seconds_in(sample.duration_bucket or "") or suite_named(sample.suite).named_seconds(sample, model)


@lru_cache(maxsize=64)
def _seconds_in(bucket: str) -> float | None:
    found = re.search(r"(\d{1,6}(?:\.\d+)?)[ _]?(m)?", bucket.lower())
    return float(found[1]) * (60 if found[2] else 1) if found else None


def duration_of(sample: Sample, model: str) -> str:
    """The name of the ranking that the sample belongs to. One that says nothing goes with the usual minute."""
    if seconds := stated_seconds(sample, model):
        return f"{seconds:g}s"
    return sample.duration_bucket or USUAL_DURATION


def too_short(
    sample: Sample, video: str | None, frames: int, seconds: float, model: str = "", whole_only: bool = False
) -> Reason | None:
    """Why a video of this length is no rollout of the sample, if it is not."""
    stated = stated_seconds(sample, model) or 0.0
    least = stated - max(MAY_LACK_SHARE * stated, MAY_LACK_SECONDS) if whole_only else PUBLISHED_MIN_SHARE * stated
    if seconds < least:
        return Reason(
            "short_video",
            f"{video} lasts {seconds:.1f} s, and this sample is {stated:g} s long. Generate it whole or, if the "
            "file's frame rate is wrong, add --fps.",
        )
    if frames <= len(steps := steps_of(sample)):
        return Reason("short_video", f"{video} has {frames} frames, too few to show its loop's {len(steps)} steps.")
    return None
