"""The times at which a first sighting left the view and came back, from the camera's motion alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask
from worldatlas_eval.recall.sightlines import Sightlines

# Less than this share of a frame leaves and comes back when a camera only sways.
LEAST_RETURN = 0.1
# With less of the sighting in view than this, a frame cannot be aligned with it.
LEAST_OVERLAP = 0.3


class Rise(NamedTuple):
    start: int  # the peak before, or 0
    valley: int
    peak: int
    stop: int  # the next valley, or the end


@dataclass(frozen=True)
class Return:
    farthest: int  # the row with least of the sighting in view
    rows: Ints  # those from which it can be compared
    frames_away: Floats  # for each cell. It is 0 for one that did not leave, or did not come back

    @property
    def cells(self) -> Mask:
        return self.frames_away > 0


def rises(values: Floats, least: float) -> Iterator[Rise]:
    """Each time that the values fall by `least` or more, and then rise by as much."""
    turns, is_falling = [0, 0], False  # peaks and valleys by turns. The last is still moving
    for place, value in enumerate(values):
        change = (value - values[turns[-1]]) * (-1 if is_falling else 1)
        if change > 0:
            turns[-1] = place
        elif change <= -least:
            turns.append(place)
            is_falling = not is_falling
    turns = [*turns[1:], len(values) - 1]
    for number in range(0, len(turns) - 3, 2):
        yield Rise(*turns[number : number + 4])


def find_returns(lines: Sightlines) -> list[Return]:
    row, frames = lines.row, lines.path.frames
    in_view = lines.in_view[row:]
    # For each row and cell that has just come into view, the frames since it was last in view.
    last_seen = np.maximum.accumulate(np.where(in_view, frames[row:, None], frames[row]), axis=0)
    comes_in = in_view[1:] & ~in_view[:-1]
    absences = np.vstack([np.zeros(in_view.shape[1]), comes_in * (frames[row:-1, None] - last_seen[:-1])])
    found = []
    for rise in rises(lines.overlap[row:], LEAST_RETURN):
        rows = row + np.arange(rise.valley + 1, rise.stop + 1)
        rows = rows[lines.is_near[rows] & (lines.overlap[rows] >= LEAST_OVERLAP)]
        if lines.is_back[rows].any():
            frames_away = absences[rise.start : rise.stop + 1].max(axis=0) * lines.in_view[rows].any(axis=0)
            found.append(Return(row + rise.valley, rows, frames_away))
    return found
