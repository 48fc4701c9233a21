"""A small plotting kit. Colours come from the style sheet, so charts follow light and dark."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from markupsafe import Markup, escape

Point: TypeAlias = tuple[float, float]


def ticks(low: float, high: float, most: int = 6) -> list[float]:
    """Round values within the range."""
    rough = (high - low) / most
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [step * index for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


class Plot:
    LEFT, TOP, RIGHT, BOTTOM = 46, 14, 12, 38

    def __init__(self, label: str, x: Point, y: Point, width: int = 380, height: int = 270) -> None:
        self._label, self._x, self._y, self._width, self._height = label, x, y, width, height
        self._parts: list[str] = []

    def at(self, point: Point) -> Point:
        across, up = (
            (value - low) / (high - low) for value, (low, high) in zip(point, (self._x, self._y), strict=True)
        )
        inner_width, inner_height = self._width - self.LEFT - self.RIGHT, self._height - self.TOP - self.BOTTOM
        return round(self.LEFT + across * inner_width, 1), round(self.TOP + (1 - up) * inner_height, 1)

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
            f'<text class="axis" transform="translate(11 {middle}) rotate(-90)">{escape(y_label)}</text>'
        )

    def line(self, points: Iterable[Point], style: str) -> None:
        path = " ".join("{:g},{:g}".format(*self.at(point)) for point in points)
        self._parts.append(f'<polyline class="{style}" points="{path}"/>')

    def dot(self, point: Point, style: str, title: str = "", radius: float = 3.5, pair: int | None = None) -> None:
        x, y = self.at(point)
        link = "" if pair is None else f' data-pair="{pair}"'
        tip = f"<title>{escape(title)}</title>" if title else ""
        self._parts.append(f'<circle class="{style}" cx="{x:g}" cy="{y:g}" r="{radius:g}"{link}>{tip}</circle>')

    def arrow(self, point: Point, degrees: float, style: str, length: int) -> None:
        """Pointing `degrees` clockwise from up."""
        x, y = self.at(point)
        place = f"translate({x:g} {y:g}) rotate({degrees:.0f})"
        self._parts.append(f'<path class="{style}" transform="{place}" d="M0 0V-{length}m-3 5l3-5l3 5"/>')

    def text(self, point: Point, words: str, style: str, offset: Point = (0, 0)) -> None:
        x, y = self.at(point)
        self._parts.append(f'<text class="{style}" x="{x + offset[0]:g}" y="{y + offset[1]:g}">{escape(words)}</text>')

    def svg(self) -> Markup:
        head = f'<svg viewBox="0 0 {self._width} {self._height}" role="img" aria-label="{escape(self._label)}">'
        return Markup(head + "".join(self._parts) + "</svg>")


def equal_ranges(xs: Sequence[float], ys: Sequence[float], least_span: float) -> tuple[Point, Point]:
    """Ranges that hold the points with a margin, and give both axes of a default Plot one scale."""
    shape = (380 - Plot.LEFT - Plot.RIGHT) / (270 - Plot.TOP - Plot.BOTTOM)
    half = 0.65 * max(max(ys) - min(ys), (max(xs) - min(xs)) / shape, least_span)
    x, y = (max(xs) + min(xs)) / 2, (max(ys) + min(ys)) / 2
    return (x - half * shape, x + half * shape), (y - half, y + half)
