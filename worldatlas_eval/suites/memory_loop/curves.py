"""Forgetting curves: what is kept against the time between two visits."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import numpy as np
from markupsafe import Markup
from msgspec import Raw

from worldatlas_eval.core.suite import Curve
from worldatlas_eval.panels.svg import Plot, Point

GAP_LABEL, AWAY_LABEL = "time between the two visits (s)", "time out of view (s)"
# The details whose product is the score.
RECALL_FACTORS = ("share_kept", "share_tested", "share_reached", "share_of_turn_made")


class _Pair(msgspec.Struct, gc=False):
    gap_seconds: float
    score: float


class _Away(msgspec.Struct, gc=False):
    seconds: float
    recall: float


class _Details(msgspec.Struct, gc=False):
    per_pair: list[_Pair] = []
    by_time_out_of_view: list[_Away] = []


_decode = msgspec.json.Decoder(_Details).decode


def _recall_points(details: Raw) -> list[Point]:
    return [(one.seconds, one.recall) for one in _decode(details).by_time_out_of_view]


def _fidelity_points(details: Raw) -> list[Point]:
    return [(pair.gap_seconds, pair.score) for pair in _decode(details).per_pair]


CURVES = (
    Curve(
        metric="memory_recall",
        x_label=AWAY_LABEL,
        y_label="recall",
        note="How much scenery came back the same, by how long it had been out of view.",
        points=_recall_points,
        bins=8,
    ),
    Curve(
        metric="memory_revisit_fidelity",
        x_label=GAP_LABEL,
        y_label="fidelity",
        note="How alike a place looked on two visits, by the time between them, in the videos that came back.",
        points=_fidelity_points,
    ),
)


def fidelity_chart(
    pairs: Sequence[dict[str, Any]], aligned: Sequence[dict[str, Any]], fit: dict[str, Any], drawn: Collection[int]
) -> Markup:
    """A line through the scored pairs, with a dot on each that has pictures, and the fitted decay if there is one."""
    points, extra = (
        [(pair["gap_seconds"], pair["score"]) for pair in listed if pair["score"] is not None]
        for listed in (pairs, aligned)
    )
    gaps, scores = zip(*points, *extra, strict=True)
    y = max(min(math.floor(10 * min(scores) - 0.2) / 10, 0.5), 0), 1
    plot = Plot(
        "Fidelity of each pair against its gap", (10 * math.floor(0.095 * min(gaps)), 1.03 * max(gaps)), y, 460, 260
    )
    plot.axes(GAP_LABEL, "fidelity")
    if "tau_seconds" in fit:
        times = np.linspace(fit["from_gap"], points[-1][0], 24)
        fitted = fit["amplitude"] * np.exp((fit["from_gap"] - times) / fit["tau_seconds"]) + fit["floor"]
        plot.line(zip(times.tolist(), np.clip(fitted, *y).tolist(), strict=True), "back")
    plot.line(extra, "second")
    plot.line(points, "out")
    for number in drawn:
        gap, score = points[number]
        plot.dot(points[number], "point", f"{score:.3f} after {gap:.1f} s. Click to see it.", 5, pair=number)
    return plot.svg()


def recall_chart(details: dict[str, Any]) -> Markup:
    plot = Plot("Recall against time out of view", (0, details["frame_count"] / details["fps"]), (0, 1), 460, 260)
    plot.axes(AWAY_LABEL, "recall")
    points = [(point["seconds"], point["recall"]) for point in details["by_time_out_of_view"]]
    plot.line(points * (1 + (len(points) == 1)), "out")
    return plot.svg()


def timeline(recall: dict[str, Any], following: dict[str, Any], has_film: bool) -> Markup:
    """Recall over the whole video, with the moments at which things went wrong."""
    fps = recall["fps"]
    length = recall["frame_count"] / fps
    plot = Plot("Recall over the video", (0, length), (0, 1), width=720, height=180, top=34)
    for stretch in following.get("departures", ()):
        ends = stretch["from_seconds"], stretch["to_seconds"]
        plot.line([(ends[0], 0), (ends[0], 1), (ends[1], 1), (ends[1], 0)], "astray")
    plot.axes("video time (s)", "share the same")
    points = [(row["seconds"], row["score"]) for row in recall["revisits"]]
    if "share_kept" in recall and points:
        score = math.prod(recall.get(key, 1) for key in RECALL_FACTORS)
        plot.line([(0, score), (length, score)], "second")
        plot.text((0, score), f"recall {score:.2f}", "mark begin", (6, 14 if score > 0.5 else -6))
    plot.line(points, "out")
    if has_film:
        for number, (seconds, score) in enumerate(points):
            plot.dot((seconds, score), "point", f"{score:.2f} at {seconds:.1f} s", 3, shot=number)
    else:
        plot.dots(points, "points")
    marks = (
        (recall["forgetting_onset_frame"], "forgetting sets in", -6),
        (recall.get("collapse_frame"), "the picture falls apart", -20),
        (recall.get("fade_frame"), "it fades into an earlier view", 14),
    )
    for frame, words, rise in marks:
        if frame is not None:
            plot.line([(frame / fps, 0), (frame / fps, 1)], "onset")
            side = "end" if frame / fps > length / 2 else "begin"
            plot.text((frame / fps, 1), f"{words} at {frame / fps:.0f} s", f"mark {side}", (0, rise))
    if not points:
        plot.text((length / 2, 0.5), "no revisit", "mark")
    return plot.svg()
