"""The revisits that a command asks for, and which of them a video got to."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask
from worldatlas_eval.geometry.commands import between, poses_of
from worldatlas_eval.geometry.obedience import Obedience
from worldatlas_eval.geometry.tracks import angles_between
from worldatlas_eval.inputs.revisits import Findings
from worldatlas_eval.recall.search import Revisit

# As shares of the command: how far from its place a revisit may be, its first visit, and the turn between them.
REVISIT_SLACK, FIRST_VISIT_SLACK, TURN_SLACK = 0.15, 0.06, 0.02
# A camera is back once this share of its excursion is left.
BACK_WITHIN = 0.2
# Of the view that the command turns away from, this share must have left it for recall to count in full.
ENOUGH_LEFT = 0.8


class Questions:
    """Frames are known by their places in the path."""

    def __init__(self, obedience: Obedience) -> None:
        self._obedience, self.pairs = obedience, obedience.revisits
        self._near = np.abs(obedience.progress[:, None] - self.pairs[:, 1])  # (places, questions)

    @cached_property
    def among(self) -> Mask:
        """The video's places that may answer a question."""
        near: Mask = self._near.min(axis=1) <= REVISIT_SLACK * self._obedience.count
        return near

    @cached_property
    def first_visits(self) -> Mask:
        """(places, places): what each may revisit. That ends where the camera first turned back towards its view.

        Or a model that forgot could earn credit, on a second lap, for remembering what it made up.
        """
        firsts, laters = self.pairs.T
        same_view = np.abs(firsts[:, None] - firsts) <= FIRST_VISIT_SLACK * self._obedience.count
        first_return = np.where(same_view, laters, np.inf).argmin(axis=1)
        turning_points = np.maximum(self.pairs[first_return].mean(axis=1) - TURN_SLACK * self._obedience.count, firsts)
        early: Mask = self._obedience.progress <= turning_points[self._near.argmin(axis=1), None]
        return early

    def reached(self, found: Sequence[Revisit], way_back: float) -> Mask:
        """For each question: whether the camera came back there, by its track or by what it shows."""
        obedience = self._obedience
        if obedience.command.velocities is None:  # it says how far to come back, and not when
            far_enough: Mask = np.diff(self.pairs).ravel() / (obedience.count - 1) <= way_back + BACK_WITHIN
            return far_enough & (way_back > BACK_WITHIN)
        in_time = self._near <= REVISIT_SLACK * obedience.count
        reached = np.zeros(len(self.pairs), bool)
        for one in found:
            same_first = (
                np.abs(obedience.progress[one.partner] - self.pairs[:, 0]) <= FIRST_VISIT_SLACK * obedience.count
            )
            reached |= in_time[one.place] & same_first
        for number, (first, _) in enumerate(self.pairs):
            distance = obedience.path.distances_from(start := obedience.place_of(first))
            back = distance < BACK_WITHIN * np.maximum.accumulate(distance)
            reached[number] |= (back & in_time[start:, number]).any()
        return reached

    def share_of_turn_made(self, findings: Findings) -> float:
        """A model that hardly turns away has little to remember. Only a command in degrees can tell."""
        command, path = self._obedience.command, self._obedience.path
        if command.velocities is None or not command.knows_angles:
            return 1.0
        turns: Floats = poses_of(between(command.velocities, path.frames))[:, :3, :3]
        owed = min(float(angles_between(turns, turns[0]).max()) / path.view_angle, 1)
        return min(findings.share_that_left / max(ENOUGH_LEFT * owed, 1e-9), 1.0)

    def frames(self) -> Ints:
        frames: Ints = self._obedience.path.frames[self.pairs]
        return frames
