"""Charts of where the camera went, from the sketch of the track in the gate's details."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

from markupsafe import Markup

from worldatlas_eval.panels.svg import Plot, Point, equal_ranges

ARROWS = 12


class JourneyCharts:
    def __init__(self, gate: dict[str, Any], pairs: Sequence[dict[str, Any]], split: dict[str, Any]) -> None:
        self._gate, self._path, self._pairs, self._split = gate, gate["path"], pairs, split
        self._frames: list[int] = self._path["frame"]
        self._cut: int | None = split.get("peak_frame", split.get("split_frame"))
        self._cut_name = "farthest" if "peak_frame" in split else "half-way"
        self._seconds = gate["frame_count"] / gate["fps"]

    def _value(self, column: str, frame: int) -> float:
        frames, values = self._frames, self._path[column]
        after = min(bisect_left(frames, frame), len(frames) - 1)
        before = max(after - 1, 0)
        share = (frame - frames[before]) / max(frames[after] - frames[before], 1)
        return float(values[before] + share * (values[after] - values[before]))

    def _trace(self, plot: Plot, place: Callable[[int], Point], link_pairs: bool = True) -> None:
        """The two legs, the scored pairs, and the cut between the legs."""
        cut = self._frames[-1] if self._cut is None else self._cut
        ends = [(place(pair["first_frame"]), place(pair["revisit_frame"])) for pair in self._pairs]
        for both in ends if link_pairs else ():
            plot.line(both, "link")
        plot.line(map(place, [*(frame for frame in self._frames if frame < cut), cut]), "out wide")
        plot.line(map(place, [cut, *(frame for frame in self._frames if frame > cut)]), "back")
        plot.dots((end for both in ends for end in both), "ends")
        plot.dot(place(self._frames[0]), "start", "start", 4.5)
        if self._cut is not None:
            plot.dot(place(cut), "cut", self._cut_name, 5)
            plot.text(place(cut), self._cut_name, "mark", (0, -9))

    def from_above(self) -> Markup:
        # A turn on the spot must look like one, not like its jitter blown up.
        least = max(self._gate["scale"], 0.25 * (self._gate["scene_depth"] or 1.0))
        plot = Plot("The camera's path from above", *equal_ranges(self._path["right"], self._path["forward"], least))
        plot.axes("right", "forward")

        def place(frame: int) -> Point:
            return self._value("right", frame), self._value("forward", frame)

        on_the_spot = max(map(math.hypot, self._path["right"], self._path["forward"])) < least / 4
        for frame in reversed(self._frames[:: max(len(self._frames) // ARROWS, 1)]):
            # Arrows from one spot make a fan, longer on the second leg so that both legs show.
            second = self._cut is not None and frame > self._cut
            look = ("gaze back", 95) if second else ("gaze out", 65)
            plot.arrow(place(frame), self._value("heading_degrees", frame), *(look if on_the_spot else ("gaze", 17)))
        self._trace(plot, place)
        return plot.svg()

    def heading(self) -> Markup:
        """A dial on which time runs outwards, so that a turn and its way back do not cover each other."""
        plot = Plot("The camera's heading over time", *equal_ranges([0], [0], 1.6))

        def polar(degrees: float, radius: float) -> Point:
            return radius * math.sin(math.radians(degrees)) - 0.16, radius * math.cos(math.radians(degrees)) - 0.1

        for radius in (0.3, 0.65, 1.0):
            plot.line((polar(degrees, radius) for degrees in range(0, 361, 10)), "grid")
        for degrees, name in ((0, "ahead"), (90, "right"), (180, "behind"), (270, "left")):
            plot.line([polar(degrees, 0.3), polar(degrees, 1)], "grid")
            plot.text(polar(degrees, 1.2 if degrees % 180 else 1.1), name, "tick", (0, 4))
        for radius, seconds in ((0.3, 0), (1.0, self._seconds)):
            plot.text(polar(315, radius), f"{seconds:.0f} s", "tick end", (-2, -2))

        def place(frame: int) -> Point:
            return polar(self._value("heading_degrees", frame), 0.3 + 0.7 * frame / self._gate["frame_count"])

        self._trace(plot, place, link_pairs=False)
        return plot.svg()

    def distance(self, needed: float) -> Markup:
        top = 1.15 * max(*self._path["distance"], needed, 0.01)
        plot = Plot("Pose distance from the start over time", (0, self._seconds), (0, top))
        plot.axes("seconds", "distance from the start")
        plot.line([(0, needed), (self._seconds, needed)], "limit")
        plot.text((self._seconds, needed), "far enough to have left", "tick end", (-2, -5))
        if self._cut is not None:
            plot.line([(self._cut / self._gate["fps"], height) for height in (0, top)], "limit")
        self._trace(plot, lambda frame: (frame / self._gate["fps"], self._value("distance", frame)))
        return plot.svg()
