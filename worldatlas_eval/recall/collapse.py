"""Telling a picture that fell apart from one that shows the wrong scene."""

from collections.abc import Sequence

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.imaging.alignment import DETAIL_SIGMAS, Visit
from worldatlas_eval.imaging.levelling import band_passed, grey_of
from worldatlas_eval.recall.arrival import LEAST_TELLING
from worldatlas_eval.recall.comparison import Comparer, by_cell
from worldatlas_eval.recall.first_sightings import FirstSighting
from worldatlas_eval.recall.judging import Revisit
from worldatlas_eval.recall.routes import Anchor
from worldatlas_eval.recall.sightlines import Sightlines, along_path

FRAMES_LOOKED_AT = 40
# A frame has fallen apart with this share of the opening frames' detail, if scenery in sight kept under the second.
LEAST_DETAIL, KEPT_DETAIL = 0.35, 0.7
DETAIL_FLOOR = 0.1  # of the opening frames' detail. Changes below it are noise
# Or if it has detail and cannot be followed.
# Or if scenery that stayed in sight scores less than this against itself a while before.
HOLDING_SCORE = 0.25
# That while lasts for as long as this much stays in view, from within this share of the scene's depth.
HOLDING_OVERLAP, HOLDING_SHIFT = 0.6, 0.12
MOST_WHILES = 8
# A collapse holds for most of the rest of the video, and for this share of it at least.
MOSTLY, SHORTEST = 0.75, 0.1


def collapse_row(path: CameraPath, comparer: Comparer, anchors: Sequence[Anchor]) -> int | None:
    """The row from which the video stays blurred, blank or shapeless."""
    rows = spread(len(path.frames), FRAMES_LOOKED_AT)
    detail = np.array([_detail(comparer.visits[row]) for row in rows])
    opening = float(np.median(detail[:3].mean(axis=1)))
    is_plain = detail.mean(axis=1) < LEAST_DETAIL * opening
    is_lost = np.zeros(len(rows), bool)
    for start, stop in path.lost:
        is_lost |= (path.frames[rows] > start) & (path.frames[rows] <= stop)
    has_faded = _detail_kept(path, rows, detail, opening) < KEPT_DETAIL
    fallen = np.where(is_plain, has_faded, is_lost | (rows >= _melting_from(path, comparer)))
    # A picture in which an earlier view is recognised has not fallen apart, if that view was sound itself.
    sound = [one.later for one in anchors if not fallen[: np.searchsorted(rows, one.first, "right")].any()]
    for place in np.flatnonzero(fallen & (rows > max(sound, default=0))):
        if fallen[place:].mean() >= MOSTLY and len(fallen) - place >= max(SHORTEST * len(fallen), 2):
            return int(rows[place])
    return None


def _detail(visit: Visit) -> Floats:
    """For each cell."""
    return by_cell(np.abs(band_passed(grey_of(visit.picture), *DETAIL_SIGMAS)) * visit.scenery)


def _detail_kept(path: CameraPath, rows: Ints, detail: Floats, opening: float) -> Floats:
    """By each of the rows: the share of its detail that scenery has kept while it was in sight.

    A camera that turns to a blank wall sees less detail too, but the scenery that it leaves keeps its own.
    """
    ratios = [1.0]
    for before, after, earlier, later in zip(rows, rows[1:], detail, detail[1:], strict=False):
        stays, stayed = along_path(path, before, [after]).in_view[0], along_path(path, after, [before]).in_view[0]
        # Once the picture is plain the camera cannot be followed, and what slides out of view would seem to fade.
        is_shared = stays.any() and stayed.any() and earlier.mean() >= LEAST_DETAIL * opening
        floor = DETAIL_FLOOR * opening + 1e-6
        ratios.append((later[stayed].mean() + floor) / (earlier[stays].mean() + floor) if is_shared else 1.0)
    return np.cumprod(ratios)


def _melting_from(path: CameraPath, comparer: Comparer) -> int:
    """Goes back from the end, for as long as the scenery in sight does not hold."""
    stop = len(path.frames) - 1
    since = len(path.frames)
    for _ in range(MOST_WHILES):
        lines = along_path(path, stop)
        is_in_sight = (lines.overlap >= HOLDING_OVERLAP) & (lines.shift <= HOLDING_SHIFT)
        start = min(int(np.flatnonzero(~is_in_sight[:stop]).max(initial=-1)) + 1, stop - 1)
        if start < 0:
            break
        comparison = comparer.compare(lines, start)
        # A blank wall scores 0 against itself, and does not melt.
        if comparison.score() >= HOLDING_SCORE or comparison.telling.mean() < LEAST_TELLING:
            break
        since, stop = (start + stop + 1) // 2, start
    return since


def debt_of(sighting: FirstSighting, lines: Sightlines, end: int, scenery: Floats) -> Revisit | None:
    """What the sighting owes at the row `end`, as a return in the last frame that scores 0.

    Scenery that came back before is owed anew from when it was last seen. Or falling apart would beat forgetting.
    """
    frames, last, owed = lines.path.frames, len(lines.path.frames) - 1, sighting.cells
    if not (scenery * owed).any():
        return None
    rows = slice(sighting.row, end)
    last_seen = np.where(lines.in_view[rows], frames[rows, None], frames[sighting.row]).max(axis=0)
    return Revisit(
        first=sighting.row,
        closest=last,
        rows=(end, last),
        frames_away=(frames[last] - last_seen) * owed,
        area=scenery * owed,
        moving=np.zeros(len(owed), bool),
        closeness=np.ones(len(owed)),
        same=np.zeros(len(owed)),
        score=0.0,
        is_from_elsewhere=False,
        homography=None,
    )
