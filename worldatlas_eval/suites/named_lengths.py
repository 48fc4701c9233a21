"""The lengths that WorldAtlas's names for samples and models state. Both built-in suites score its samples."""

import re

from worldatlas_eval.core.sample import Sample

_POOL = re.compile(r"memory_pool_(?:([1-9]\d{0,5})s_|\d)")
LONG_SECONDS, SHORT_SECONDS = 60.0, 30.0


def named_seconds(sample: Sample, model: str) -> float | None:
    if found := _POOL.search(sample.sample_id):
        return float(found[1] or LONG_SECONDS)
    return SHORT_SECONDS if model.endswith("-30s") and not sample.duration_bucket else None
