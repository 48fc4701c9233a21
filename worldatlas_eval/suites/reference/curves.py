"""Each measure against video time."""

from pathlib import Path

import msgspec
import numpy as np
from markupsafe import Markup
from msgspec import Raw

from worldatlas_eval.core.registry import title_of
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.core.suite import Curve
from worldatlas_eval.panels.html import rendered
from worldatlas_eval.panels.svg import Plot, Point

TIME_LABEL = "video time (s)"
POINTS = 64


class _Series(msgspec.Struct):
    seconds: list[float]
    values: list[float]

    def points(self) -> list[Point]:
        parts = np.array_split(np.transpose([self.seconds, self.values]), min(len(self.values), POINTS))
        return [(float(part[:, 0].mean()), float(part[:, 1].mean())) for part in parts]


class _Details(msgspec.Struct):
    curve: _Series


def _points(details: Raw) -> list[Point]:
    return msgspec.json.decode(details, type=_Details).curve.points()


CURVES = tuple(
    Curve(metric=f"reference_{name}", x_label=TIME_LABEL, y_label=label, note=note, points=_points, bins=24)
    for name, label, note in (
        ("psnr", "PSNR (dB)", "How close the pixels are to the reference's, as the video goes on."),
        ("aligned", "aligned", "How much of the reference's scenery is there, as the video goes on."),
    )
)


def _chart(title: str, points: list[Point]) -> Markup:
    seconds, values = np.transpose(points)
    plot = Plot(
        f"{title} against video time",
        (0, max(seconds.max(), 1)),
        (min(values.min(), 0), max(values.max(), 1)),
        360,
        220,
    )
    plot.axes(TIME_LABEL, title)
    plot.line(points, "out")
    return plot.svg()


def sample_panel(page: SamplePage) -> str:
    whole = {
        name: found["curve"]
        for name, found in page.details.items()
        if "curve" in found and not name.endswith("_revisits")
    }
    charts = {name: _chart(title_of(name), _Series(**curve).points()) for name, curve in whole.items()}
    return rendered(Path(__file__).with_name("templates") / "curves.html", charts=charts) if charts else ""
