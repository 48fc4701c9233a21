"""A suite's curves, pooled over each model's samples."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.registry import all_metrics
from worldatlas_eval.core.suite import Curve
from worldatlas_eval.results.aggregate import ScoreTable


@dataclass(frozen=True)
class Pooled:
    videos: int
    seconds: Floats
    mean: Floats
    band: Floats  # (2, N): the middle half of the values


def pooled(curve: Curve, tables: Mapping[str, ScoreTable]) -> dict[str, Pooled]:
    """For the models that have it. Where the gate failed, a metric that needs it has compared no revisits."""
    found = {}
    for name, table in tables.items():
        rows = zip(table.records, table.gates, table.scores(curve.metric), strict=True)
        counted = (
            one for one, gate, score in rows if score is not None and (gate or not all_metrics()[curve.metric].gated)
        )
        videos = [points for record in counted if (points := curve.points(record.metrics[curve.metric].details))]
        if videos:
            seconds, values = np.array([point for points in videos for point in points]).T
            bins = np.minimum(seconds / max(seconds.max(), 1e-9) * curve.bins, curve.bins - 1).astype(int)
            parts = [bins == number for number in np.unique(bins)]
            means = np.array([(seconds[part].mean(), values[part].mean()) for part in parts]).T
            band = np.array([np.quantile(values[part], (0.25, 0.75)) for part in parts]).T
            found[name] = Pooled(len(videos), means[0], means[1], band)
    return found
