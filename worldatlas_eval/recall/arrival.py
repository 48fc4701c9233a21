"""A return is made by the camera. Scenery that it brings back is right as it slides into view.

After a fade, a morph or a cut, the same scenery is wrong in the frames that lead up to the return.
"""

import numpy as np

from worldatlas_eval.core.arrays import Mask
from worldatlas_eval.recall.comparison import Comparer
from worldatlas_eval.recall.sightlines import Sightlines, along_path

# The approach is looked at from these distances, in fields of view plus scene depths. Only the first look can accuse
# the video, because only it is aligned surely enough. The others then tell how wrong the scenery was.
APPROACH_DISTANCES = (0.15, 0.35, 0.55)
# Blur and viewpoint explain a gain in score up to the first. From the second on, only the earlier score counts.
GAIN_IN_SIGHT = (0.25, 0.45)
# Nothing was changed in sight if the approach look scores this much against the closest one.
PICTURE_HELD = 0.6
# An approach look tells nothing unless this share of a frame has something to see in both looks.
LEAST_TELLING = 0.03


def share_brought_by_camera(comparer: Comparer, lines: Sightlines, farthest: int, closest: int, cells: Mask) -> float:
    """The share of the closest look's score that these cells had already on the way there from the farthest."""
    best = comparer.compare(lines, closest)
    if best.score(cells) <= GAIN_IN_SIGHT[0]:
        return 1.0

    def scores(row: int) -> tuple[float, float]:
        """In the closest look and in this row, on the cells that both have in sight."""
        approach = comparer.compare(lines, row)
        shared = cells * np.minimum(approach.compared, best.compared)
        is_telling = (shared * best.telling).mean() >= LEAST_TELLING
        return (best.score(shared), approach.score(shared)) if is_telling else (1.0, 1.0)

    from_closest = along_path(lines.path, closest)
    rows = _approach_rows(from_closest, farthest)
    after, before = scores(rows[0])
    doubt = float(np.interp(after - before, GAIN_IN_SIGHT, (0, 1)))
    if not doubt or comparer.compare(from_closest, rows[0]).score() >= PICTURE_HELD:
        return 1.0
    return 1 - doubt * (1 - min(before / max(after, 1e-9) for after, before in map(scores, rows)))


def _approach_rows(from_closest: Sightlines, farthest: int) -> list[int]:
    earlier = np.arange(from_closest.row - 1, farthest - 1, -1)
    places = np.searchsorted(np.maximum.accumulate(from_closest.distance[earlier]), APPROACH_DISTANCES)
    return list(dict.fromkeys(earlier[places.clip(max=len(earlier) - 1)].tolist()))
