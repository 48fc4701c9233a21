"""Where the camera is, seen from an earlier frame. A path drifts, so the shortest route between the two decides."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.recall.sightlines import MAX_SHIFT, Sightlines

# A path's position is forgiven this share of the way that the camera came back. One camera sees no scale.
POSITION_DRIFT = 0.3
# A turn past something that moves reads partly as a step. So this share of a route's length is forgiven too,
# up to this many scene depths.
STRAY_SHIFT, MOST_STRAY_SHIFT = 0.1, 0.15
# A path is believed to be this far off, as shares of the turning and of the walking done on the way.
TURN_DRIFT, WALK_DRIFT = 0.2, 0.6
# And this far off in any case, in fields of view.
LEAST_TURN_DRIFT = 0.25
# An anchor that the path disputes holds for this far after it, in fields of view plus scene depths.
# It may be a second copy of the scenery, and must then not hide the real return that comes later.
DISPUTED_REACH = 1.0
# A sighting can be compared from this many scene depths farther off than its own anchor.
ANCHOR_REACH = 0.05


@dataclass(frozen=True)
class Anchor:
    """Two rows whose pictures show one view."""

    first: int
    later: int
    pose: Floats  # of the later in the first's axes, as the pictures give it


def is_disputed(path: CameraPath, anchor: Anchor) -> bool:
    """Whether the path is farther from the anchor than drift explains."""
    error = np.linalg.inv(anchor.pose) @ path.seen_from(anchor.first)[anchor.later]
    turn, shift = path.turns_and_shifts(error, anchor.first)
    turned, walked = path.travelled[:, anchor.later] - path.travelled[:, anchor.first]
    turn_unseen, walk_unseen = _unseen_motion(path, anchor)
    is_turned = turn > LEAST_TURN_DRIFT + TURN_DRIFT * turned + turn_unseen
    return bool(is_turned or shift > MAX_SHIFT + WALK_DRIFT * (walked + turned / 4) + walk_unseen)


def _unseen_motion(path: CameraPath, anchor: Anchor) -> Floats:
    """How far the camera may have turned and walked, at its top speed, while it could not be followed."""
    start, stop = path.frames[[anchor.first, anchor.later]]
    frames_lost = sum(last - first for first, last in path.lost if start < last <= stop)
    top_speeds: Floats = np.percentile(np.diff(path.travelled) / np.diff(path.frames), 95, axis=1)
    return frames_lost * top_speeds


def sightlines_from(path: CameraPath, row: int, anchors: Sequence[Anchor] = ()) -> Sightlines:
    poses, travelled = path.seen_from(row), path.travelled.sum(axis=0)
    distances = np.linalg.norm(poses[row:, :3, 3], axis=1)
    _bring_nearer(poses[row:], POSITION_DRIFT * (np.maximum.accumulate(distances) - distances))
    shortest = np.abs(travelled - travelled[row])
    reach = np.full(len(poses), MAX_SHIFT)
    for anchor in anchors:
        from_anchor = travelled - travelled[anchor.later]
        length = abs(travelled[row] - travelled[anchor.first]) + np.abs(from_anchor)
        is_shorter = (length < shortest) & (np.arange(len(poses)) > row)
        if is_disputed(path, anchor):
            is_shorter &= from_anchor <= DISPUTED_REACH
        through = path.seen_from(row)[anchor.first] @ anchor.pose @ path.seen_from(anchor.later)
        poses[is_shorter], shortest[is_shorter] = through[is_shorter], length[is_shorter]
        anchor_shift = path.turns_and_shifts(anchor.pose, anchor.first)[1]
        reach[is_shorter] = max(MAX_SHIFT, anchor_shift + ANCHOR_REACH) if anchor.first == row else MAX_SHIFT
    _bring_nearer(poses, np.minimum(STRAY_SHIFT * shortest, MOST_STRAY_SHIFT) / max(path.usual_nearness[row], 1e-9))
    return Sightlines(path, row, poses, reach)


def _bring_nearer(poses: Floats, lengths: Floats) -> None:
    distances = np.linalg.norm(poses[:, :3, 3], axis=1)
    poses[:, :3, 3] *= np.clip(1 - lengths / np.maximum(distances, 1e-12), 0, 1)[:, None]
