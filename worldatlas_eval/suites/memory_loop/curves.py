"""Forgetting curves: fidelity against the time between two visits."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from markupsafe import Markup
from msgspec import Raw

from worldatlas_eval.core.records import Record
from worldatlas_eval.panels.svg import Plot, Point

FIDELITY = "memory_revisit_fidelity"
BINS = 12
X_LABEL = "gap between visits (s)"


class _Pair(msgspec.Struct, gc=False):
    gap_seconds: float
    score: float


class _Pairs(msgspec.Struct):
    per_pair: list[_Pair] = msgspec.field(default_factory=list)


@dataclass(frozen=True)
class PooledCurve:
    rollouts: int
    mean: list[Point]
    band: list[Point]  # the outline of the middle half


def pooled_charts(records: Mapping[str, Sequence[Record[Raw]]]) -> dict[str, tuple[str, str]]:
    curves = _pooled_curves(records)
    counts = {name: curve.rollouts for name, curve in curves.items()}
    return {
        name: (_pooled_chart(name, curves), f"{count} rollout{'s' * (count != 1)}") for name, count in counts.items()
    }


def _pooled_curves(records: Mapping[str, Sequence[Record[Raw]]]) -> dict[str, PooledCurve]:
    rollouts = {
        name: [
            msgspec.json.decode(result.details, type=_Pairs).per_pair
            for record in listed
            if (result := record.metrics.get(FIDELITY)) and result.raw is not None
        ]
        for name, listed in records.items()
    }
    curves = {}
    for name, listed in rollouts.items():
        if points := [(pair.gap_seconds, pair.score) for pairs in listed for pair in pairs]:
            gaps, scores = np.transpose(points)
            bins = np.minimum(gaps / gaps.max() * BINS, BINS - 1).astype(int)
            groups = [(float(gaps[bins == number].mean()), scores[bins == number]) for number in np.unique(bins)]
            low, high = ([(gap, float(np.quantile(part, share))) for gap, part in groups] for share in (0.25, 0.75))
            mean = [(gap, float(part.mean())) for gap, part in groups]
            curves[name] = PooledCurve(len(listed), mean, low + high[::-1])
    return curves


def _ranges(points: Iterable[Point]) -> tuple[Point, Point]:
    gaps, scores = zip(*points, strict=True)
    return (10 * math.floor(0.095 * min(gaps)), 1.03 * max(gaps)), (
        max(min(math.floor(10 * min(scores) - 0.2) / 10, 0.5), 0),
        1,
    )


def _pooled_chart(name: str, curves: dict[str, PooledCurve]) -> Markup:
    """One model's curve, over the others in grey."""
    ranges = _ranges(point for curve in curves.values() for point in curve.band + curve.mean)
    plot = Plot(f"Forgetting curve of {name}", *ranges, width=320, height=210)
    plot.axes(X_LABEL, "fidelity")
    for other in curves.values():
        plot.line(other.mean, "other")
    plot.line(curves[name].band, "band")
    plot.line(curves[name].mean, "out")
    for point in curves[name].mean:
        plot.dot(point, "point", f"{point[1]:.3f} at {point[0]:.0f} s", 2.2)
    return plot.svg()


def sample_chart(pairs: Sequence[dict[str, Any]], aligned: Sequence[dict[str, Any]], fit: dict[str, Any]) -> Markup:
    """Each scored pair, and the fitted decay if there is one."""
    points, extra = (
        [(pair["gap_seconds"], pair["score"]) for pair in listed if pair["score"] is not None]
        for listed in (pairs, aligned)
    )
    x, y = _ranges(points + extra)
    plot = Plot("Fidelity of each pair against its gap", x, y, width=460, height=290)
    plot.axes(X_LABEL, "fidelity")
    if "tau_seconds" in fit:
        gaps = np.linspace(fit["from_gap"], points[-1][0], 40)
        fitted = fit["amplitude"] * np.exp((fit["from_gap"] - gaps) / fit["tau_seconds"]) + fit["floor"]
        plot.line(zip(gaps.tolist(), np.clip(fitted, *y).tolist(), strict=True), "back")
    for point in extra:
        plot.dot(point, "hollow", f"aligned: {point[1]:.3f} after {point[0]:.1f} s", 3)
    for number, point in enumerate(points):
        plot.dot(point, "point", f"{point[1]:.3f} after {point[0]:.1f} s", 4, pair=number)
    return plot.svg()


def recall_charts(details: dict[str, Any]) -> list[Markup]:
    """Each revisit's recall against video time, with the onset of forgetting, and against time out of view."""
    charts, length = [], details["frame_count"] / details["fps"]
    for key, curve, label in (
        ("seconds", "by_video_time", "video time (s)"),
        ("seconds_out_of_view", "by_time_out_of_view", "time out of view (s)"),
    ):
        plot = Plot(f"Recall against {label}", (0, length), (0, 1), width=460, height=240)
        plot.axes(label, "recall")
        if key == "seconds" and (onset := details["forgetting_onset_frame"]) is not None:
            plot.line([(onset / details["fps"], height) for height in (0, 1)], "limit")
            plot.text((onset / details["fps"], 1), "forgetting sets in", "tick end", (-4, 12))
        plot.line(((point["seconds"], point["recall"]) for point in details[curve]), "out")
        for row in details["revisits"]:
            plot.dot((row[key], row["score"]), "point", f"{row['score']:.2f} at frame {row['revisit_frame']}", 2.5)
        charts.append(plot.svg())
    return charts
