"""Each measure against video time, for one sample and for one model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
from markupsafe import Markup
from msgspec import Raw

from worldatlas_eval.core.records import Record
from worldatlas_eval.core.registry import title_of
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.core.words import count
from worldatlas_eval.panels.html import rendered
from worldatlas_eval.panels.svg import Plot, Point

POOLED = "reference_psnr"
POINTS = 60


class _Curve(msgspec.Struct):
    seconds: list[float] = []
    values: list[float] = []


class _Details(msgspec.Struct):
    curve: _Curve = msgspec.field(default_factory=_Curve)


def _binned(curves: Sequence[_Curve]) -> list[Point]:
    seconds, values = (np.concatenate([getattr(one, key) for one in curves]) for key in ("seconds", "values"))
    bins = np.minimum(seconds / max(seconds.max(), 1e-9) * POINTS, POINTS - 1).astype(int)
    return [(float(seconds[bins == one].mean()), float(values[bins == one].mean())) for one in np.unique(bins)]


def _chart(title: str, lines: Sequence[tuple[list[Point], str]]) -> Markup:
    seconds, values = np.concatenate([points for points, _ in lines]).T
    plot = Plot(
        f"{title} against video time",
        (0, max(seconds.max(), 1)),
        (min(values.min(), 0), max(1.05 * values.max(), 1)),
        360,
        220,
    )
    plot.axes("video time (s)", title)
    for points, style in lines:
        plot.line(points, style)
    return plot.svg()


def sample_panel(page: SamplePage) -> str:
    curves = {name: _binned([_Curve(**found["curve"])]) for name, found in page.details.items() if "curve" in found}
    charts = {
        name: _chart(title_of(name), [(points, "out")])
        for name, points in curves.items()
        if not name.endswith("_revisits")
    }
    return rendered(Path(__file__).with_name("templates") / "curves.html", charts=charts) if charts else ""


def model_charts(records: Mapping[str, Sequence[Record[Raw]]]) -> dict[str, tuple[str, str]]:
    curves = {
        name: [
            msgspec.json.decode(result.details, type=_Details).curve
            for record in listed
            if (result := record.metrics.get(POOLED)) and result.raw is not None
        ]
        for name, listed in records.items()
    }
    means = {name: _binned(listed) for name, listed in curves.items() if listed}
    others = [(points, "other") for points in means.values()]
    return {
        name: (_chart("PSNR (dB)", [*others, (points, "out")]), count(len(curves[name]), "video"))
        for name, points in means.items()
    }
