"""Finding a video's revisits: the motion says which frames ought to be one, and appearance picks their partners."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Ints
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.geometry.depth_maps import GRID
from worldatlas_eval.geometry.motion import fit_motion, rays_of
from worldatlas_eval.geometry.returns import MIN_OVERLAP, MIN_RETURNED, Returns
from worldatlas_eval.imaging.alignment import (
    MAX_ZOOM,
    Likeness,
    Match,
    Visit,
    chance_score,
    compare_visits,
    match_visits,
)

MOST_REVISITS = 48
CANDIDATES_TRIED = 8
CHANCE_TRIALS = 8
PLAIN_CHANCE, MAX_CHANCE = 0.3, 0.6
# A frame this much like an earlier one is a revisit of it, whatever the track says.
CONFIRMING_SCORE = 0.5
PLACING_SCORE = 0.8
# Scenery counts half when the two cameras are this share of its distance apart.
HALVING_PARALLAX = 0.2


@dataclass(frozen=True)
class Revisit:
    place: int
    partner: int
    homography: Floats  # from its pixels to its partner's
    baseline: float  # the distance between the two cameras
    score: float = 0.0
    returned: float = 0.0  # the share of the frame that left the view and came back
    weight: float = 0.0  # its part in the video's score
    pose: Floats | None = None  # where its match puts it, if the match confirms the revisit


class RevisitSearch:
    def __init__(self, returns: Returns, visits: Sequence[Visit]) -> None:
        self._returns, self._visits = returns, visits
        height, width = visits[0].scenery.shape
        self._to_pixels = np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])

    def find(self, each: Callable[[Any, Any], list[Any]], among: Sequence[int]) -> tuple[list[Revisit], float]:
        """The revisits among these places, and what chance scores, which their scores are net of.

        `each` maps a function over items.
        """
        candidates = {place: self._returns.candidates(place) for place in among}
        possible = [place for place, found in candidates.items() if len(found)]
        places = [possible[row] for row in spread(len(possible), MOST_REVISITS)]
        matched = dict(
            zip(places, each(lambda place: self._by_appearance(place, candidates[place]), places), strict=True)
        )
        confirmed = [found for found in matched.values() if found and found.pose is not None]
        found = list(filter(None, each(lambda place: self._settled(place, matched[place], confirmed), places)))
        trials = each(lambda row: chance_score(self._visits[found[row].place]), spread(len(found), CHANCE_TRIALS))
        chance = min(float(np.mean(trials or 0)), MAX_CHANCE)
        # The comparison's thresholds already allow for the little that chance scores in most scenes.
        chance *= min(chance / PLAIN_CHANCE, 1)
        above_chance = (replace(one, score=max(one.score - chance, 0) / (1 - chance)) for one in found)
        return [self._counted_once(revisit, np.array([one.place for one in found])) for revisit in above_chance], chance

    def _counted_once(self, revisit: Revisit, places: Ints) -> Revisit:
        """Scenery that stays in view through several revisits shares its weight among them."""
        came, went = self._returns.last_absent[revisit.place], self._returns.next_absent[revisit.place]
        sightings = (np.searchsorted(places, went) - np.searchsorted(places, came, "right"))[came > revisit.partner]
        return replace(revisit, weight=revisit.weight * float(np.mean(1 / sightings)))

    def counted(self, revisit: Revisit) -> Floats:
        """How much each pixel counts: not at all if it never left the view, and less if parallax would change it."""
        shape, nearness = self._visits[revisit.place].scenery.shape, self._returns.path.nearness

        def as_pixels(cells: Array) -> Floats:
            return np.asarray(cv2.resize(cells.reshape(GRID[::-1]).astype(np.float32), shape[::-1]), np.float32)

        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        before = cv2.warpPerspective(as_pixels(nearness[revisit.partner]), revisit.homography, shape[::-1], flags=flags)
        parallax = revisit.baseline * np.maximum(as_pixels(nearness[revisit.place]), before)
        fresh = as_pixels(self._returns.last_absent[revisit.place] > revisit.partner) > 0.5
        return fresh / (1 + (parallax / HALVING_PARALLAX) ** 2)

    def _by_appearance(self, place: int, candidates: Ints) -> Revisit | None:
        matches: dict[int, Match | None] = {}

        def support(partner: int) -> int:
            if partner not in matches:
                matches[partner] = match_visits(self._visits[partner], self._visits[place])
            if not (match := matches[partner]):
                return 0
            return int(np.sum(self._returns.last_absent[place, self._cells(match.revisit_points)] > partner))

        in_order = np.sort(candidates)
        best = max([*candidates[:1], *in_order[spread(len(in_order), CANDIDATES_TRIED)]], key=support)
        step = len(in_order) // CANDIDATES_TRIED
        while (step := (step + 1) // 2 if step > 1 else step) and support(best):
            row = int(np.searchsorted(in_order, best))
            best, step = (
                max(in_order[np.clip([row, row - step, row + step], 0, len(in_order) - 1)], key=support),
                step - (step == 1),
            )
        if not support(best) or not (match := matches[best]):
            return None
        likeness = compare_visits(self._visits[best], self._visits[place], match.homography)
        pose = self._pose_of(int(best), match)
        baseline = float(np.linalg.norm(pose[:3, 3] - self._returns.path.poses[best, :3, 3]))
        found = self._scored(Revisit(place, int(best), match.homography, baseline), likeness)
        confirmed = found.score >= CONFIRMING_SCORE and self._same_view(place, likeness, match)
        return replace(found, pose=pose) if confirmed else found

    def _scored(self, revisit: Revisit, likeness: Likeness) -> Revisit:
        counted, area = self.counted(revisit) * likeness.comparable, self._visits[revisit.place].scenery.sum()
        returned = float(np.count_nonzero(counted) / area)
        if returned < MIN_RETURNED / 2:
            return revisit
        return replace(
            revisit, score=likeness.score(counted) or 0.0, returned=returned, weight=float(counted.sum() / area)
        )

    def _same_view(self, place: int, likeness: Likeness, match: Match) -> bool:
        zoom = np.ptp(match.first_points, axis=0).sum() / np.ptp(match.revisit_points, axis=0).sum()
        overlap = likeness.comparable.sum() / self._visits[place].scenery.sum()
        return bool(overlap >= MIN_OVERLAP and 1 / MAX_ZOOM <= zoom <= MAX_ZOOM)

    def _pose_of(self, partner: int, match: Match) -> Floats:
        path, camera = self._returns.path, self._to_pixels @ self._returns.path.camera
        first, seen = (rays_of(points, camera) for points in (match.first_points, match.revisit_points))
        nearness = path.nearness[partner, self._cells(match.first_points)]
        # The turn is fitted first, because a narrow view can hardly tell a step from one.
        turn, errors = fit_motion(first, np.zeros(len(first)), seen, np.eye(4), 1e-3)
        motion = turn if np.median(errors) * abs(camera[0, 0]) < 1 else fit_motion(first, nearness, seen, turn, 1e-3)[0]
        pose: Floats = path.poses[partner] @ np.linalg.inv(motion)
        return pose

    def _cells(self, points: Floats) -> Ints:
        columns, rows = (
            ((points + 0.5) / self._to_pixels[(0, 1), (0, 1)] * GRID).astype(int).clip(0, np.subtract(GRID, 1)).T
        )
        cells: Ints = rows * GRID[0] + columns
        return cells

    def _settled(self, place: int, matched: Revisit | None, confirmed: Sequence[Revisit]) -> Revisit | None:
        """The frame's revisit if appearance confirms one or the motion calls for one, however little of it matches."""
        if matched and matched.pose is not None:
            return matched if matched.returned >= MIN_RETURNED else None
        calls = []
        for pose, partners in self._likely_poses(place, confirmed):
            outlook = self._returns.outlook(place, pose)
            merit = outlook.overlap + outlook.returned - outlook.shift
            calls += [(merit[partner], partner, pose, outlook) for partner in partners if outlook.revisited[partner]]
        if not calls:
            return None
        _, partner, pose, outlook = max(calls, key=lambda call: call[0])
        homography = self._to_pixels @ self._returns.homography(place, partner, pose) @ np.linalg.inv(self._to_pixels)
        expected = Revisit(
            place, partner, homography, float(np.linalg.norm(self._returns.offsets(place, pose)[partner]))
        )
        expected = self._scored(expected, compare_visits(self._visits[partner], self._visits[place], homography))
        owed = float(outlook.returned[partner])

        def credit(found: Revisit) -> float:
            # A small patch that matches does not stand for all that ought to have come back.
            return found.score * min(1.5 * found.returned / owed, 1)

        best = max(expected, matched or expected, key=credit)
        weight = owed / (1 + (outlook.shift[partner] / HALVING_PARALLAX) ** 2)
        return replace(best, score=credit(best), returned=owed, weight=float(weight))

    def _likely_poses(self, place: int, confirmed: Sequence[Revisit]) -> list[tuple[Floats, range]]:
        """The frame's pose, with the earlier frames that it holds for.

        A confirmed revisit shows how far the track drifted between its two ends, and that is taken out.
        """
        poses = self._returns.path.poses
        passed = [one for one in confirmed if place > (one.partner + one.place) / 2]
        if not (nearest := min(passed, key=lambda one: abs(one.place - place), default=None)):
            return [(poses[place], range(place))]
        corrected = nearest.pose @ np.linalg.inv(poses[nearest.place]) @ poses[place]
        only_turned = np.column_stack([corrected[:, :3], poses[place, :, 3]])
        middle = (nearest.partner + nearest.place + 1) // 2
        likely = [(only_turned, range(middle)), (poses[place], range(middle, place))]
        # A match shows a turn well. It shows a position only if things both near and far agree.
        placed = nearest.score >= PLACING_SCORE and nearest.returned >= MIN_OVERLAP
        return [*likely, (corrected, range(middle))] if placed else likely
