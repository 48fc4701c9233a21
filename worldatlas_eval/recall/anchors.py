"""Finding a first sighting again by its picture, wherever the path thinks that the camera is."""

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.geometry.motion import TURN_AND_ADVANCE, fit_motion, rays_of
from worldatlas_eval.imaging.alignment import Match, Visit
from worldatlas_eval.imaging.levelling import band_passed, grey_of
from worldatlas_eval.recall.arrival import share_brought_by_camera
from worldatlas_eval.recall.comparison import Comparer, cells_at
from worldatlas_eval.recall.returns import find_returns, rises
from worldatlas_eval.recall.routes import Anchor, is_disputed, sightlines_from
from worldatlas_eval.recall.sightlines import MAX_SHIFT

# Frames are first compared as tiny pictures, which are shifted by up to this many pixels across and up.
TINY_SIZE, TINY_REACH = (32, 18), (10, 3)
# A later frame is worth matching if its tiny picture is this much more like the sighting than one in between.
LEAST_RISE = 0.12
MOST_TRIED = 3  # of those, and as many again of the returns that the path calls for
# A match that scores this much, on this share of the frame, shows the same view.
CONFIRMING_SCORE, CONFIRMING_SHARE = 0.5, 0.35
LEAST_ERROR = 1e-3  # radians
# A match closes a loop only if the camera went this much farther than the direct way, in views plus scene depths.
LEAST_DETOUR = 0.3
# With this many matching features, this lower score will do.
MATCHES_FROM_NEARBY, MATCHES_FROM_ELSEWHERE, RECOGNISED_SCORE = 30, 12, 0.25
MOSTLY_BROUGHT = 0.5
# A walk is straight with less turning than this for each scene depth, if it ends this share of its length ahead.
STRAIGHT_TURN, STRAIGHT_SHARE = 0.2, 0.6


class AnchorSearch:
    def __init__(self, path: CameraPath, comparer: Comparer) -> None:
        self._path, self._comparer = path, comparer
        self._tiny = np.array([_tiny(visit) for visit in comparer.visits])

    def anchors_of(self, row: int) -> list[Anchor]:
        found = filter(None, (self._anchor(row, later) for later in self._candidates(row)))
        return list(filter(self._is_made_by_camera, found))

    def _candidates(self, row: int) -> list[int]:
        """The likeliest frame of each return that the path calls for, and of each that the tiny pictures suggest."""
        likeness = self._likeness(row)
        peaks = [row + rise.peak for rise in rises(likeness[row:], LEAST_RISE)]
        peaks = sorted(peaks, key=lambda peak: -likeness[peak])[:MOST_TRIED]
        called = [one.rows for one in find_returns(sightlines_from(self._path, row))]
        likeliest = [int(rows[likeness[rows].argmax()]) for rows in called]
        return sorted({*peaks, *(likeliest[number] for number in spread(len(likeliest), MOST_TRIED))})

    def _likeness(self, row: int) -> Floats:
        """Of every tiny picture to this row's, at the best shift. What is shifted out counts as unlike."""
        across, up = TINY_REACH
        padded = np.pad(self._tiny[row], ((up, up), (across, across)))
        shifted = np.lib.stride_tricks.sliding_window_view(padded, TINY_SIZE[::-1]).reshape(-1, self._tiny[0].size)
        found: Floats = (self._tiny.reshape(len(self._tiny), -1) @ shifted.T).max(axis=1)
        return found

    def _anchor(self, row: int, later: int) -> Anchor | None:
        match, comparison = self._comparer.match(row, later), self._comparer.under_match(row, later)
        if not (match and comparison) or comparison.compared.sum() < CONFIRMING_SHARE * self._comparer.scenery.sum():
            return None
        anchor, matches = Anchor(row, later, self._pose_of(row, match)), len(match.first_points)
        turn, shift = self._path.turns_and_shifts(anchor.pose, row)
        if (self._path.travelled[:, later] - self._path.travelled[:, row]).sum() < turn + shift + LEAST_DETOUR:
            return None
        is_from_elsewhere = shift > MAX_SHIFT
        # Parallax, or a large thing that moved, lowers the score of a place that the features plainly recognise.
        is_recognised = matches >= (MATCHES_FROM_ELSEWHERE if is_from_elsewhere else MATCHES_FROM_NEARBY)
        return anchor if comparison.score() >= (RECOGNISED_SCORE if is_recognised else CONFIRMING_SCORE) else None

    def _pose_of(self, row: int, match: Match) -> Floats:
        to_pixels = self._comparer.to_pixels
        camera = to_pixels @ self._path.camera
        rays, seen = rays_of(match.revisit_points, camera), rays_of(match.first_points, camera)
        nearness = self._path.nearness[row, cells_at(rays_of(match.revisit_points, to_pixels)[:, :2])]
        # A narrow view can hardly tell a step aside from a turn, so that is taken for a turn.
        motion, _ = fit_motion(rays, nearness, seen, np.eye(4), LEAST_ERROR, free=TURN_AND_ADVANCE)
        return np.linalg.inv(motion)

    def _is_made_by_camera(self, anchor: Anchor) -> bool:
        """The path vouches for an anchor that it agrees with, if it has no break. Any other must be seen to arrive."""
        path, is_in_doubt = self._path, is_disputed(self._path, anchor)
        has_break = any(path.frames[anchor.first] < frame <= path.frames[anchor.later] for frame in path.breaks)
        if _goes_straight_on(path, anchor):
            return False  # no circuit does, so the scenery repeats, as in an endless corridor
        if has_break and is_in_doubt:
            return False  # the break is a cut
        if not has_break and not is_in_doubt:
            return True
        lines = sightlines_from(path, anchor.first, [anchor])
        back = next((one for one in find_returns(lines) if anchor.later in one.rows), None)
        if not back or not back.cells.any():
            return not is_in_doubt
        brought = share_brought_by_camera(self._comparer, lines, back.farthest, anchor.later, back.cells)
        return brought >= MOSTLY_BROUGHT


def _goes_straight_on(path: CameraPath, anchor: Anchor) -> bool:
    turned, walked = path.travelled[:, anchor.later] - path.travelled[:, anchor.first]
    rows = slice(anchor.first, anchor.later)
    steps = np.linalg.inv(path.poses[rows]) @ path.poses[1:][rows]
    ahead = abs(steps[:, 2, 3] @ path.usual_nearness[rows])
    return bool(turned < STRAIGHT_TURN * walked and ahead > STRAIGHT_SHARE * walked)


def _tiny(visit: Visit) -> Floats:
    """The picture's coarse detail at even contrast, of length 1."""
    small = cv2.resize(grey_of(visit.picture), TINY_SIZE, interpolation=cv2.INTER_AREA)
    detail = band_passed(small, 0.5, 2)
    detail = np.sign(detail) * np.sqrt(np.abs(detail))
    return np.asarray(detail / (np.linalg.norm(detail) + 1e-6), np.float32)
