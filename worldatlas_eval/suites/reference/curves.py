"""Each measure against video time."""

from pathlib import Path

import msgspec
import numpy as np
from msgspec import Raw

from worldatlas_eval.core.registry import title_of
from worldatlas_eval.core.sample_page import FILM, SamplePage
from worldatlas_eval.core.suite import Curve
from worldatlas_eval.panels.html import rendered
from worldatlas_eval.panels.svg import Plot, Point
from worldatlas_eval.suites.reference.film import curves_in, filmed_metric, moments

TIME_LABEL = "video time (s)"
POINTS = 64
_TEMPLATES = Path(__file__).with_name("templates")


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


def _plot(title: str, points: list[Point], width: int, height: int) -> Plot:
    seconds, values = np.transpose(points)
    across, up = (0, max(seconds.max(), 1)), (min(values.min(), 0), max(values.max(), 1))
    plot = Plot(f"{title} against video time", across, up, width, height)
    plot.axes(TIME_LABEL, title)
    plot.line(points, "out")
    return plot


def opening(page: SamplePage) -> str:
    if FILM not in page.pictures or not (metric := filmed_metric(page.details)):
        return ""
    shown = moments(page.details[metric]["curve"])
    plot = _plot(title_of(metric), shown, 720, 180)
    for number, (seconds, value) in enumerate(shown):
        plot.dot((seconds, value), "point", f"{value:.2f} at {seconds:.1f} s", 3, shot=number)
    return rendered(_TEMPLATES / "opening.html", page=page, timeline=plot.svg())


def sample_panel(page: SamplePage) -> str:
    whole = {name: curve for name, curve in curves_in(page.details).items() if not name.endswith("_revisits")}
    charts = {name: _plot(title_of(name), _Series(**curve).points(), 360, 220).svg() for name, curve in whole.items()}
    return rendered(_TEMPLATES / "curves.html", charts=charts) if charts else ""
