"""Probes: corners followed for a moment at a few places in a video. They cost a tenth of a whole track."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Ints, Mask
from worldatlas_eval.imaging.levelling import grey_of
from worldatlas_eval.odometry.tracking import MIN_FOLLOWED, CornerTracker

PLACES = 24
# A probe goes on to the next of these times until its corners have moved far enough to measure.
SECONDS = (0.15, 0.6, 2.0, 6.0)
ENOUGH_PIXELS = 8.0
CORNERS = 150


@dataclass(frozen=True)
class Probe:
    first: int  # frame numbers
    last: int
    before: Floats  # the pixels of the corners that were followed all the way
    after: Floats

    @property
    def flow(self) -> Floats:
        distances: Floats = np.hypot(*(self.after - self.before).T)
        return distances

    def within(self, allowed: Mask) -> "Probe | None":
        kept = np.logical_and(
            *(allowed[tuple(np.rint(points).astype(int).T[::-1])] for points in (self.before, self.after))
        )
        return Probe(self.first, self.last, self.before[kept], self.after[kept]) if kept.sum() >= MIN_FOLLOWED else None


def plan_probes(usable: Ints, fps: float, starts: Ints | None = None) -> list[list[int]]:
    """The frames that each probe may need, from among the rising frame numbers `usable`.

    `starts` are places in `usable`. Without them, the probes are spread evenly.
    """
    starts = np.unique(
        ((np.arange(PLACES) + 0.25) / PLACES * (len(usable) - 1)).astype(int) if starts is None else starts
    )
    waits = np.array(SECONDS) * fps
    wanted = usable[starts, None] + waits
    # Every frame has to be decoded, so another probe's first frame is used where its time will do.
    other = starts[np.abs(usable[starts] - wanted[..., None]).argmin(axis=2)] if len(starts) else starts[:, None]
    later = np.where(np.abs(usable[other] - wanted) <= waits / 3, other, np.searchsorted(usable, wanted - 0.5))
    rows = np.clip(later, starts[:, None] + 1, None).clip(max=len(usable) - 1)
    return [np.unique(usable[[start, *steps]]).tolist() for start, steps in zip(starts, rows, strict=True)]


def follow_probe(numbers: Sequence[int], pictures: Mapping[int, Image]) -> Probe | None:
    tracker, probe = CornerTracker(CORNERS, restock=False), None
    for number in numbers:
        tracker.add(number, grey_of(pictures[number]))
        _, before, after = tracker.sightings[0].shared_with(tracker.sightings[-1])
        if len(before) < MIN_FOLLOWED:
            break
        if number != numbers[0]:
            probe = Probe(numbers[0], number, before, after)
            # The upper quartile, because corners on overlays never move.
            if np.percentile(probe.flow, 75) >= ENOUGH_PIXELS:
                break
    return probe
