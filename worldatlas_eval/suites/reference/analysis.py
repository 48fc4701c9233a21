"""One pass over a rollout and its reference side by side, which serves every measure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, TypeAlias

import cv2
import numpy as np
from msgspec import Meta

from worldatlas_eval.core.arrays import Image, Ints
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.readers.frames import Frame
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.once import once
from worldatlas_eval.rollout.reference import no_revisit, reference_motion
from worldatlas_eval.rollout.revisits import KEPT_FRAMES

BATCH = 8
FEWEST_REVISIT_FRAMES = 8
# Revisits are found among spaced frames. Two that are this close have only revisits between them.
JOINED_KEPT_FRAMES = 4


@dataclass(frozen=True, kw_only=True)
class ReferenceSettings(Settings):
    sampled_frames: Annotated[int, Meta(ge=2)] | None


@dataclass
class FramePair:
    made: Frame
    truth: Frame

    @cached_property
    def rgb(self) -> tuple[Image, Image]:
        """Both at the reference's size, so that every model is judged at one size."""
        made, size = self.made.rgb(), self.truth.size
        if self.made.size != size:
            shrinks = np.prod(self.made.size) > np.prod(size)
            made = cv2.resize(made, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)
        return made, self.truth.rgb()


Compare: TypeAlias = Callable[[Sequence[FramePair]], list[float]]


@dataclass(frozen=True)
class Measure:
    start: Callable[["ReferenceAnalysis"], Compare]
    sampled: bool  # too costly for every frame


@dataclass
class _Series:
    rows: set[int] = field(default_factory=set)  # of the pairing
    values: dict[int, float] = field(default_factory=dict)
    waiting: dict[int, FramePair] = field(default_factory=dict)
    compare: Compare | None = None
    error: Exception | None = None  # one measure's failure leaves the others standing


class ReferenceAnalysis(RolloutAnalysis):
    settings: ReferenceSettings

    @once
    def revisit_rows(self) -> Ints:
        """The pairs in which the reference is back at an earlier view."""
        later = np.sort([frame for _, frame in reference_motion(self).revisits])
        theirs, spacing = self.pairing.reference_frames, max(self.reference.video.frame_count / KEPT_FRAMES, 1)
        if len(later):
            after = np.searchsorted(later, theirs).clip(max=len(later) - 1)
            before = (np.searchsorted(later, theirs, "right") - 1).clip(min=0)
            joined = (before < after) & (later[after] - later[before] <= JOINED_KEPT_FRAMES * spacing + 1)
            close = np.minimum(np.abs(later[after] - theirs), np.abs(later[before] - theirs)) <= spacing / 2
            if len(rows := np.flatnonzero(joined | close)):
                return rows
        raise no_revisit(self.reference.video.path)

    def rows(self, measure: Measure, revisits_only: bool) -> Ints:
        count = len(self.pairing.frames)
        rows = spread(count, (measure.sampled and self.settings.sampled_frames) or count)
        if not revisits_only:
            return rows
        shared = np.intersect1d(rows, revisits := self.revisit_rows)
        return (
            shared if len(shared) >= FEWEST_REVISIT_FRAMES else revisits[spread(len(revisits), FEWEST_REVISIT_FRAMES)]
        )

    def expect(self, measure: Measure, revisits_only: bool) -> None:
        """Every metric calls this before any asks for `values`."""
        rows = self.rows(measure, revisits_only).tolist()
        self._series.setdefault(measure, _Series()).rows.update(rows)

    def values(self, measure: Measure, rows: Ints) -> list[float]:
        series = self._measured[measure]
        if series.error:
            raise series.error
        return [series.values[row] for row in rows.tolist()]

    @once
    def _series(self) -> dict[Measure, _Series]:
        return {}

    @once
    def _measured(self) -> dict[Measure, _Series]:
        """Every paired frame is decoded whatever is measured, so damage costs every metric alike."""
        pairing, reference = self.pairing, self.reference.video
        row_of = {frame: row for row, frame in enumerate(pairing.frames.tolist())}
        for measure, series in self._series.items():
            try:
                series.compare = measure.start(self)
            except Exception as error:
                series.error = error
        truths: Iterator[Frame]

        def begin() -> None:
            nonlocal truths
            truths = _at(reference.all_frames(), pairing.reference_frames.tolist())

        def take(number: int, frame: Frame) -> None:
            if not (truth := next(truths, None)):
                raise invalid(reference.path, "the video is damaged: not all of its frames decode.")
            row, pair = row_of[number], FramePair(frame, truth)
            for series in self._series.values():
                if row in series.rows and not series.error:
                    series.waiting[row] = pair
                if len(series.waiting) >= BATCH or row == len(row_of) - 1:
                    _flush(series)

        self.video.play(row_of, begin, take)
        return self._series


def _at(frames: Iterator[Frame], numbers: Sequence[int]) -> Iterator[Frame]:
    """The frames with these rising numbers, which may repeat."""
    repeats = np.bincount(numbers)
    for count, frame in zip(repeats, frames, strict=False):
        yield from [frame] * count


def _flush(series: _Series) -> None:
    waiting, series.waiting = series.waiting, {}
    try:
        if waiting and series.compare:
            series.values.update(zip(waiting, series.compare(list(waiting.values())), strict=True))
    except Exception as error:
        series.error = error
