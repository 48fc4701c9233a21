"""Finding a fade into an earlier view.

Before a real return, the earlier view is all there, but off to one side. Before a faded one it is in its place
already, and only faint.
"""

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image
from worldatlas_eval.imaging.alignment import DETAIL_SIGMAS
from worldatlas_eval.imaging.levelling import band_passed, grey_of
from worldatlas_eval.recall.comparison import Comparer
from worldatlas_eval.recall.routes import Anchor

# The picture is judged in tiles, so that a thing which moves aside cannot pass for a fade.
TILES = (8, 5)
# Only tiles that correlate this well at the anchor are used, and there must be this many.
SAME_TILE, FEWEST_TILES = 0.7, 10
# A view is faint between these shares of its correlation at the anchor, and gone below the third.
FAINT_BELOW, FAINT_ABOVE, GONE_BELOW = 0.7, 0.25, 0.08
# It is in its place in a tile if moving it by this many pixels fits worse. This share of the tiles must agree.
NUDGE_PIXELS, MOSTLY = 2, 0.55
# Where a fade begins it is too faint for most tiles to agree. Chance gives a fifth.
STILL_THERE = 0.4


def fade_before(anchor: Anchor, comparer: Comparer) -> int | None:
    """The row at which a fade into the anchor's view begins, if that is how the view came back."""
    match = comparer.match(anchor.first, anchor.later)
    assert match
    earlier = comparer.visits[anchor.first].picture
    ghost = _detail(cv2.warpPerspective(earlier, match.homography, earlier.shape[1::-1]))
    ghost *= comparer.visits[anchor.later].scenery
    nudges = [(0, 0), (NUDGE_PIXELS, 0), (-NUDGE_PIXELS, 0), (0, NUDGE_PIXELS), (0, -NUDGE_PIXELS)]
    ghosts = [np.roll(ghost, nudge, axis=(0, 1)) for nudge in nudges]
    at_anchor = _correlations(_detail(comparer.visits[anchor.later].picture), ghosts[:1])[0]
    tiles = at_anchor >= SAME_TILE
    if tiles.sum() < FEWEST_TILES:
        return None

    def look_at(row: int) -> tuple[float, float]:
        """How strong the view is there, and in what share of the tiles it is in its place."""
        found = _correlations(_detail(comparer.visits[row].picture), ghosts)[:, tiles]
        return float(np.median(found[0] / at_anchor[tiles])), float(np.mean(found.argmax(axis=0) == 0))

    start, weakest = None, 1.0
    for row in range(anchor.later - 1, anchor.first, -1):
        strength, in_place = look_at(row)
        if start is None and strength >= FAINT_BELOW:
            continue
        if start is None and (strength < FAINT_ABOVE or in_place < MOSTLY):
            return None
        if strength < GONE_BELOW or in_place < STILL_THERE or strength > weakest + GONE_BELOW:
            break
        start, weakest = row, min(weakest, strength)
    return start


def _detail(picture: Image) -> Floats:
    return band_passed(grey_of(picture), *DETAIL_SIGMAS)


def _correlations(detail: Floats, ghosts: list[Floats]) -> Floats:
    """(ghosts, tiles)"""

    def by_tile(plane: Floats) -> Floats:
        return np.asarray(cv2.resize(plane, TILES, interpolation=cv2.INTER_AREA).ravel(), np.float64)

    energy = by_tile(detail * detail)
    return np.array([by_tile(detail * one) / np.sqrt(energy * by_tile(one * one) + 1e-6) for one in ghosts])
