"""A small plotting kit. Colours come from the style sheet, so charts follow light and dark."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import TypeAlias

from markupsafe import Markup

Point: TypeAlias = tuple[float, float]


def ticks(low: float, high: float, most: int = 6) -> list[float]:
    """Round values within the range."""
    rough = (high - low) / most
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [step * index for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


class Plot:
    LEFT, TOP, RIGHT, BOTTOM = 46, 14, 12, 38

    def __init__(self, label: str, x: Point, y: Point, width: int = 380, height: int = 270, top: int = TOP) -> None:
        self._label, self._x, self._y, self._width, self._height = label, x, y, width, height
        self._across, self._up = (
            (width - self.LEFT - self.RIGHT) / (x[1] - x[0]),
            (height - top - self.BOTTOM) / (y[1] - y[0]),
        )
        self._left, self._bottom = self.LEFT - x[0] * self._across, height - self.BOTTOM + y[0] * self._up
        self._parts: list[str] = []

    def at(self, point: Point) -> Point:
        return self._left + point[0] * self._across, self._bottom - point[1] * self._up

    def _listed(self, points: Iterable[Point], pattern: str) -> str:
        """A nightly report places millions of points, so this calls nothing for each."""
        left, across, bottom, up = self._left, self._across, self._bottom, self._up
        return "".join([pattern % (left + x * across, bottom - y * up) for x, y in points])

    def axes(self, x_label: str, y_label: str) -> None:
        (left, right), (bottom, top) = self._x, self._y
        for x in ticks(left, right):
            self.line([(x, bottom), (x, top)], "grid")
            self.text((x, bottom), f"{x:g}", "tick", (0, 15))
        for y in ticks(bottom, top, 5):
            self.line([(left, y), (right, y)], "grid")
            self.text((left, y), f"{y:g}", "tick end", (-6, 4))
        self.text(((left + right) / 2, bottom), x_label, "axis", (0, 32))
        middle = self.at((left, (bottom + top) / 2))[1]
        self._parts.append(
            f'<text class="axis" transform="translate(11 {middle:.1f}) rotate(-90)">{escape(y_label)}</text>'
        )

    def line(self, points: Iterable[Point], style: str) -> None:
        self._parts.append(f'<polyline class="{style}" points="{self._listed(points, "%.1f,%.1f ")}"/>')

    def dots(self, points: Iterable[Point], style: str) -> None:
        """Many plain dots as one element. Their size is the style's stroke width."""
        self._parts.append(f'<path class="{style}" d="{self._listed(points, "M%.1f %.1fh0")}"/>')

    def dot(self, point: Point, style: str, title: str = "", radius: float = 3.5, **data: int) -> None:
        x, y = self.at(point)
        more = "".join(f' data-{key}="{value}"' for key, value in data.items())
        tip = f"<title>{escape(title)}</title>" if title else ""
        self._parts.append(f'<circle class="{style}" cx="{x:.1f}" cy="{y:.1f}" r="{radius:g}"{more}>{tip}</circle>')

    def arrow(self, point: Point, degrees: float, style: str, length: int) -> None:
        """Pointing `degrees` clockwise from up."""
        x, y = self.at(point)
        place = f"translate({x:.1f} {y:.1f}) rotate({degrees:.0f})"
        self._parts.append(f'<path class="{style}" transform="{place}" d="M0 0V-{length}m-3 5l3-5l3 5"/>')

    def text(self, point: Point, words: str, style: str, offset: Point = (0, 0)) -> None:
        x, y = self.at(point)
        self._parts.append(
            f'<text class="{style}" x="{x + offset[0]:.1f}" y="{y + offset[1]:.1f}">{escape(words)}</text>'
        )

    def svg(self) -> Markup:
        head = f'<svg viewBox="0 0 {self._width} {self._height}" role="img" aria-label="{escape(self._label)}">'
        return Markup(head + "".join(self._parts) + "</svg>")


def equal_ranges(xs: Sequence[float], ys: Sequence[float], least_span: float) -> tuple[Point, Point]:
    """Ranges that hold the points with a margin, and give both axes of a default Plot one scale."""
    shape = (380 - Plot.LEFT - Plot.RIGHT) / (270 - Plot.TOP - Plot.BOTTOM)
    half = 0.65 * max(max(ys) - min(ys), (max(xs) - min(xs)) / shape, least_span)
    x, y = (max(xs) + min(xs)) / 2, (max(ys) + min(ys)) / 2
    return (x - half * shape, x + half * shape), (y - half, y + half)
