"""Judging a return: how much of what came back is the same as at its first sighting."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from worldatlas_eval.core.arrays import Floats, Mask
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.geometry.motion import fit_turns, rays_of
from worldatlas_eval.recall import movers
from worldatlas_eval.recall.arrival import share_brought_by_camera
from worldatlas_eval.recall.comparison import Comparer, Comparison
from worldatlas_eval.recall.first_sightings import FirstSighting
from worldatlas_eval.recall.returns import Return
from worldatlas_eval.recall.routes import Anchor, sightlines_from
from worldatlas_eval.recall.sightlines import Sightlines, along_path

# Less of a frame than this is not worth a comparison.
LEAST_SHARE = 0.04
# From this score on, nothing is gained by looking for things that move.
NOTHING_LOST = 0.97
# With this many matching features the place is recognised, and only then can a change be a thing that moved in it.
RECOGNISING_MATCHES = 12
# If the farthest frame matches the sighting this well, what they share never left, whatever the path says.
STAYED_SCORE = 0.5
# A camera that stays is looked at again, at the last frame within this many fields of view plus scene depths.
LINGERING_DISTANCE = 0.08
LINGERING_SECONDS = 0.5
# The view has not lasted if it then scores the first of these against itself. Things that move leave it the second.
LASTING_SCORE = (0.1, 0.45)
# Scenery counts half when the two cameras are this share of its distance apart.
HALVING_PARALLAX = 0.2
# Between these scores, a match comes to show that the camera is on the same spot.
SAME_SPOT_SCORE = (0.55, 0.8)
# A camera that walked less than this many scene depths in all cannot have come back to another spot.
LEAST_WALK = 0.7
# Features that are this share of their extent off may explain a score below the second.
ELSEWHERE_PARALLAX, PLAINLY_SAME = 0.06, 0.7
# An anchored frame is judged unless another shows this much more of the scenery.
ANCHOR_BONUS = 0.2


@dataclass(frozen=True)
class Revisit:
    """One return of one first sighting. Arrays are over the sighting's cells."""

    first: int  # rows: the sighting
    closest: int  # the frame that is judged
    rows: tuple[int, int]  # the first and last from which it could be
    frames_away: Floats
    area: Floats  # the share of each cell that came back
    moving: Mask
    closeness: Floats  # how far each cell can be trusted, from 0 to 1
    same: Floats  # from 0 to 1
    score: float
    is_from_elsewhere: bool  # the place is recognised, and the viewpoint explains its low score
    homography: Floats | None  # from the sighting to the closest frame. None if the picture had fallen apart

    @property
    def is_debt(self) -> bool:
        """Whether it stands for scenery that was still owed when the picture fell apart or faded."""
        return self.homography is None

    @property
    def weights(self) -> Floats:
        """What was longer out of view counts for more."""
        return self.frames_away * self.area * ~self.moving * self.closeness

    @property
    def weight(self) -> float:
        return float(self.weights.mean())


class Judge:
    def __init__(self, comparer: Comparer, anchors: Sequence[Anchor], fps: float) -> None:
        self._comparer, self._anchors, self._fps = comparer, anchors, fps

    def revisit(self, sighting: FirstSighting, lines: Sightlines, back: Return) -> Revisit | None:
        """None if too little of the sighting's own scenery left and came back."""
        cells = back.cells & sighting.cells
        if self._share(cells) >= LEAST_SHARE:
            cells &= ~self._stayed(lines, back)
        if self._share(cells) < LEAST_SHARE:
            return None
        closest = self._closest(lines, back, cells)
        cells &= lines.in_view[closest]
        best = self._comparer.compare(lines, closest)
        moving = np.zeros(len(cells), bool)
        if best.score(cells) < NOTHING_LOST:
            moving = self._moving(lines, back, closest, best)
        steady, closeness = back.cells & ~moving, self._closeness(lines, closest, best)
        held = 1.0
        if (cells & steady).any():
            brought = share_brought_by_camera(self._comparer, lines, back.farthest, closest, steady)
            held = min(brought, self._share_that_lasts(lines.path, back, closest))
        score = best.score(back.frames_away * cells * steady * closeness)
        return Revisit(
            first=lines.row,
            closest=closest,
            rows=(int(back.rows[0]), int(back.rows[-1])),
            frames_away=back.frames_away * cells,
            area=self._comparer.scenery * cells,
            moving=moving & cells,
            closeness=closeness * best.share_to_go_by(cells & steady),
            same=held * best.same_by_cell,
            score=held * score,
            is_from_elsewhere=score < PLAINLY_SAME and self._is_askew(lines, closest),
            homography=best.homography,
        )

    def _share(self, cells: Mask) -> float:
        return float((self._comparer.scenery * cells).mean())

    def _stayed(self, lines: Sightlines, back: Return) -> Mask:
        comparison = self._comparer.under_match(lines.row, back.farthest)
        is_there = comparison is not None and comparison.score() >= STAYED_SCORE
        return comparison.compared > 0.5 if comparison and is_there else np.zeros(len(back.cells), bool)

    def _closest(self, lines: Sightlines, back: Return, cells: Mask) -> int:
        """The row that shows most of the cells, from nearest by. The path is surest where there is an anchor."""
        shown = lines.in_view[back.rows][:, cells].mean(axis=1)
        is_anchored = np.isin(back.rows, [one.later for one in self._anchors if one.first == lines.row])
        return int(back.rows[np.argmax(shown - lines.distance[back.rows] + ANCHOR_BONUS * is_anchored)])

    def _closeness(self, lines: Sightlines, closest: int, best: Comparison) -> Floats:
        """For each cell, how much it counts. Parallax changes near things most.

        Distant scenery matches from anywhere. So unless most of the picture does, the path says where the camera is.
        """
        doubt = np.interp(best.score(), SAME_SPOT_SCORE, (1, 0))
        baseline = max(lines.baseline(closest), doubt * sightlines_from(lines.path, lines.row).baseline(closest))
        found: Floats = 1 / (1 + (baseline * lines.path.nearness[lines.row] / HALVING_PARALLAX) ** 2)
        return found

    def _share_that_lasts(self, path: CameraPath, back: Return, closest: int) -> float:
        """Until the end of the camera's stay. Otherwise a view that is right for one frame would do."""
        distances = path.distances_from(closest)[: back.rows[-1] + 1 - closest]
        last = closest + int(np.logical_and.accumulate(distances <= LINGERING_DISTANCE).sum()) - 1
        if path.frames[last] - path.frames[closest] < LINGERING_SECONDS * self._fps:
            return 1.0
        held = self._comparer.compare(along_path(path, closest), last).score()
        return float(np.interp(held, LASTING_SCORE, (0, 1)))

    def _is_askew(self, lines: Sightlines, closest: int) -> bool:
        """Whether the camera walked to another spot: the matching features lie as no turn would put them."""
        path, match = lines.path, self._comparer.match(lines.row, closest)
        walked = path.travelled[1, closest] - path.travelled[1, lines.row]
        if not match or len(match.first_points) < RECOGNISING_MATCHES or walked < LEAST_WALK:
            return False
        camera = self._comparer.to_pixels @ path.camera
        rays, seen = (rays_of(points, camera)[None] for points in (match.revisit_points, match.first_points))
        error = fit_turns(rays, seen, np.array([1 / abs(camera[0, 0])]))[1][0]
        extent = np.median(np.linalg.norm(seen[0] - seen[0].mean(axis=0), axis=1))
        return bool(error >= ELSEWHERE_PARALLAX * extent)

    def _moving(self, lines: Sightlines, back: Return, closest: int, comparison: Comparison) -> Mask:
        """On the sighting's cells: what moves in it, or in the closest look."""
        path, comparer = lines.path, self._comparer
        match = comparer.match(lines.row, closest)
        if not match:
            return np.zeros(len(back.cells), bool)
        at_first = movers.changes_around(comparer, along_path(path, lines.row), range(back.farthest), self._fps)
        on_return = range(back.farthest + 1, len(path.frames))
        at_return = movers.changes_around(comparer, along_path(path, closest), on_return, self._fps)
        carried = (movers.carried_over(cells, comparison.homography) for cells in at_return)
        return movers.left_out(comparison, [*at_first, *carried], len(match.first_points) >= RECOGNISING_MATCHES)
