"""The revisits that a command asks for, and which of them a video answered."""

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints, Mask
from worldatlas_eval.geometry.commands import SHIFT, between, poses_of, speeds
from worldatlas_eval.geometry.obedience import Obedience
from worldatlas_eval.geometry.tracks import angles_between
from worldatlas_eval.recall.evidence import Evidence
from worldatlas_eval.recall.returns import LEAST_RETURN

# A revisit may come this share of the command before or after its place.
REVISIT_SLACK = 0.15
# One camera sees no scale, so a camera is also back once this share of its excursion is left.
BACK_WITHIN = 0.2
# A revisit after less than this share of the commanded time away is an easier question.
LEAST_TIME_AWAY = 0.5
# Of the view that the command turns away from, this share must have left it for recall to count in full.
ENOUGH_LEFT = 0.8


class CommandedRevisits:
    """Each is a pair of rows on the command's timeline: a first visit, and its revisit."""

    def __init__(self, obedience: Obedience) -> None:
        self._obedience, self._pairs = obedience, obedience.revisits

    @property
    def are_timed(self) -> bool:
        """`out_and_back` says how far to come back, and not when."""
        return self._obedience.command.velocities is not None

    @property
    def frames(self) -> Ints:
        frames: Ints = self._obedience.path.frames[self._pairs]
        return frames

    def reached(self, evidence: Evidence, way_back: float) -> tuple[Mask, Mask]:
        """For each question: whether the camera came back there, and whether it had been away for long enough."""
        obedience = self._obedience
        if not self.are_timed:
            share_asked = np.diff(self._pairs).ravel() / (obedience.count - 1)
            far_enough: Mask = (share_asked <= way_back + BACK_WITHIN) & (way_back > BACK_WITHIN)
            return far_enough, far_enough
        commanded = self._commanded_poses()
        answers = [self._answer(first, later, evidence, commanded) for first, later in self._pairs]
        came_back, in_time = np.array(answers, bool).T
        return came_back, in_time

    def _answer(self, first: int, later: int, evidence: Evidence, commanded: Floats) -> tuple[bool, bool]:
        obedience, path = self._obedience, self._obedience.path
        start = obedience.row_of(first)
        lines = evidence.sightlines(start)
        distance = lines.distance[start:]
        farthest = np.maximum.accumulate(distance)
        is_back = (lines.is_back[start:] & (distance < farthest - LEAST_RETURN)) | (distance < BACK_WITHIN * farthest)
        is_due = np.abs(obedience.progress[start:] - later) <= REVISIT_SLACK * obedience.count
        if not (is_back & is_due).any():
            return False, False
        stop = int(np.flatnonzero(is_back & is_due)[-1]) + 1
        turns, shifts = path.turns_and_shifts(np.linalg.inv(commanded[first]) @ commanded[first : later + 1], start)
        return True, _rows_away(distance[:stop]) >= LEAST_TIME_AWAY * _rows_away(turns + shifts)

    def _commanded_poses(self) -> Floats:
        """At each row, with the command's walking scaled to the video's."""
        path, asked = self._obedience.path, self._obedience.asked.copy()
        walked = np.linalg.norm(np.diff(path.poses[:, :3, 3], axis=0), axis=1).sum()
        asked[:, SHIFT] *= walked / max(speeds(asked)[:, 0].sum(), 1e-9)
        return poses_of(asked)

    def share_of_turn_made(self, evidence: Evidence) -> float:
        """A model that hardly turns away has little to remember. Only a command in degrees can tell."""
        command, path = self._obedience.command, self._obedience.path
        if command.velocities is None or not command.knows_angles:
            return 1.0
        turns: Floats = poses_of(between(command.velocities, path.frames))[:, :3, :3]
        owed = min(float(angles_between(turns, turns[0]).max()) / path.view_angle, 1)
        return min(evidence.share_that_left / max(ENOUGH_LEFT * owed, 1e-9), 1.0)


def _rows_away(distance: Floats) -> int:
    """The longest stretch in which the camera is over half as far off as it gets. Idling at the start is no absence."""
    edges = np.flatnonzero(np.diff(distance > distance.max() / 2, prepend=False, append=False))
    return int(np.diff(edges)[::2].max(initial=0))
