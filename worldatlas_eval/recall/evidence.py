"""What one video's revisits add up to: how much was kept, and how much that proves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.odometry.follower import MAX_BRIDGED_SECONDS
from worldatlas_eval.recall.judging import Revisit
from worldatlas_eval.recall.returns import LEAST_RETURN
from worldatlas_eval.recall.routes import Anchor, sightlines_from
from worldatlas_eval.recall.sightlines import Sightlines

# As shares of a frame. Up to the first, what came back proves nothing, and from the second on it counts in full.
ENOUGH_BACK = (0.11, 0.2)
# Likewise for what is left of that without the things that move.
ENOUGH_STEADY = (0.01, 0.05)
# Likewise for its time out of view, as shares of the video's length. A model still has the last moments before it.
ENOUGH_TIME = (0.14, 0.26)
# A video is credited with the time out of view that this share of a frame reached.
TIMED_SHARE = 0.12
# A camera has left once this share of a first sighting is out of view.
LEFT_FROM = 0.25
# With less of a full test than this, what could not be judged decides.
HALF_TESTED = 0.5
MOSTLY_LOST = 0.5


class _Cells(NamedTuple):
    """Every cell that came back, the longest away first. Areas are shares of a frame."""

    frames_away: Floats
    area: Floats
    steady_area: Floats

    def reached_by(self, areas: Floats, share: float) -> float:
        """The frames away that this share of a frame reached, or half of the areas if they are small."""
        summed = np.cumsum(areas)
        return float(self.frames_away[np.argmax(summed >= min(share, summed[-1] / 2))])


@dataclass(frozen=True)
class Evidence:
    path: CameraPath
    fps: float
    sightings: list[int]  # the rows of the first sightings
    anchors: list[Anchor]
    found: list[Revisit]  # in the order of the video, with scores net of chance
    collapse: int | None  # the row from which the picture has fallen apart
    fade: int | None  # the row from which it fades into an earlier view
    chance: float
    is_blank: bool  # whether it opens with nothing to follow or to remember

    def sightlines(self, row: int) -> Sightlines:
        return sightlines_from(self.path, row, self.anchors)

    @cached_property
    def revisits(self) -> list[Revisit]:
        """Those that count: all but the ones that cannot be judged."""
        return [one for one in self.found if one.weight and not (one.is_from_elsewhere or self._is_a_guess(one))]

    def _is_a_guess(self, revisit: Revisit) -> bool:
        """Whether the camera was lost for long on the way, and no anchor shows where it went meanwhile."""
        frames = self.path.frames
        anchored = [frames[[one.first, one.later]] for one in self.anchors]
        return not revisit.is_debt and any(
            frames[revisit.first] < stop <= frames[revisit.closest]
            and not any(first < stop <= later for first, later in anchored)
            for stop in self._ends_of_long_losses
        )

    @cached_property
    def _ends_of_long_losses(self) -> list[int]:
        return [stop for start, stop in self.path.lost if stop - start > MAX_BRIDGED_SECONDS * self.fps]

    @property
    def share_kept(self) -> float:
        """Of the scenery that came back, or that was owed when the picture fell apart."""
        scores, weights = [one.score for one in self.revisits], [one.weight for one in self.revisits]
        return float(np.average(scores, weights=weights)) if weights else 0.0

    @property
    def share_not_judged(self) -> float:
        """Of the weight of all returns."""
        judged, total = (sum(one.weight for one in listed) for listed in (self.revisits, self.found))
        return 1 - judged / total if total else 0.0

    @cached_property
    def _cells(self) -> _Cells:
        """A cell that came back several times counts once, by its longest absence. Or glances would add up."""
        longest: dict[int, Floats] = {}
        for one in (one for one in self.revisits if not one.is_debt):
            own = np.array([one.frames_away, one.area, one.area * ~one.moving])
            before = longest.setdefault(one.first, own)
            longest[one.first] = np.where(own[0] > before[0], own, before)
        columns = np.hstack([np.zeros((3, 1)), *longest.values()])
        frames_away, area, steady_area = columns[:, np.argsort(-columns[0], kind="stable")]
        cells_in_a_frame = self.path.nearness.shape[1]
        return _Cells(frames_away, area / cells_in_a_frame, steady_area / cells_in_a_frame)

    @cached_property
    def share_that_left(self) -> float:
        """The most of any first sighting."""
        return max(float(1 - self.sightlines(row).overlap[row:].min()) for row in self.sightings)

    @property
    def share_that_returned(self) -> float:
        """Of a frame, and at most a whole one."""
        return min(float(self._cells.area.sum()), 1.0)

    @property
    def share_moving(self) -> float:
        """Of what came back."""
        return float(1 - self._cells.steady_area.sum() / self._cells.area.sum()) if self._cells.area.any() else 0.0

    @property
    def seconds_out_of_view(self) -> float:
        """What enough of the picture reached, and also enough of what does not move."""
        cells = self._cells
        reached = min(cells.reached_by(cells.area, TIMED_SHARE), cells.reached_by(cells.steady_area, ENOUGH_STEADY[1]))
        return reached / self.fps

    @property
    def area_tested(self) -> float:
        """From 0 to 1: whether enough came back."""
        steady = np.interp(self._cells.steady_area.sum(), ENOUGH_STEADY, (0, 1))
        return float(min(np.interp(self.share_that_returned, ENOUGH_BACK, (0, 1)), steady))

    def time_tested(self, laps: int = 1) -> float:
        """From 0 to 1: whether it was away for long enough, for a video of this length."""
        share_of_video = self.seconds_out_of_view * self.fps / max(self.path.frames[-1], 1)
        # Cells at the rim can seem to miss a lap, because not every frame is looked at.
        return float(np.interp(min(share_of_video, 1 / laps), ENOUGH_TIME, (0, 1)))

    @property
    def is_thin(self) -> bool:
        """Whether it makes under half of a full test."""
        return self.area_tested * self.time_tested() < HALF_TESTED

    @property
    def outcome(self) -> Literal["returned", "backed_away", "never_returned", "never_left"]:
        if self.area_tested:
            return "returned"
        lines = self.sightlines(0)
        farthest = int(lines.shift.argmax())
        has_backed_away = not lines.is_near[farthest] and lines.overlap[: farthest + 1].min() > 1 - LEAST_RETURN
        if has_backed_away and lines.is_back[farthest:].any():
            return "backed_away"
        return "never_returned" if self.share_that_left >= LEFT_FROM else "never_left"

    @property
    def unknown(self) -> Literal["lost", "elsewhere"] | None:
        """Why the video cannot be judged, if it cannot. One that fell apart, or that faded, always can."""
        lost = self.path.lost
        if self.is_blank:
            return None
        # What could never be followed may be too fast, and need not have fallen apart.
        if lost and lost[0][0] == 0 and self.path.share_lost > MOSTLY_LOST:
            return "lost"
        if self.collapse is not None or self.fade is not None:
            return None
        judged = sum(one.weight for one in self.revisits)
        guessed = sum(one.weight for one in self.found if self._is_a_guess(one))
        askew = sum(one.weight for one in self.found if one.is_from_elsewhere)
        if guessed + askew > judged:
            return "lost" if guessed > askew else "elsewhere"
        return "lost" if self.is_thin and self._ends_of_long_losses else None
