"""Each revisit beside its first visit, with what was lost tinted red, and what moved blue."""

from collections.abc import Mapping

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image, Mask
from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.sample_page import Shot, shot_size
from worldatlas_eval.geometry.depth_maps import GRID
from worldatlas_eval.imaging.levelling import grey_of
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.video import FRAME_PASS, VIDEO
from worldatlas_eval.recall.comparison import to_pixels_of
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.frame_pass import SmallFrames
from worldatlas_eval.suites.memory_loop.recall_details import MOVING, NOT_JUDGED

LOST_TINT, MOVING_TINT, MOST_TINT = (255, 30, 30), (40, 110, 255), 0.42


def shots(rollout: RolloutAnalysis, details: Mapping[str, Details]) -> list[Shot]:
    """A video with no revisit gives its first and last frames."""
    recall, video, thumbnails = details.get("memory_recall", {}), rollout[VIDEO], rollout[THUMBNAILS]
    rows = recall.get("revisits") or [{"first_frame": 0, "revisit_frame": video.frame_count - 1}]
    numbers = sorted({row[end] for row in rows for end in ("first_frame", "revisit_frame")})
    size = shot_size(video.size)
    rollout[FRAME_PASS].announce(shown := SmallFrames(numbers, size))
    screen = rollout[OVERLAYS]
    rollout[FRAME_PASS].feed(shown)
    window = screen.window(size)
    working_pixels = to_pixels_of(screen.inside(thumbnails.size).mask)
    ignored = ~screen.scenery(size)

    def shot(row: Details) -> Shot:
        first, later = row["first_frame"], row["revisit_frame"]
        before, after = (_greyed(shown.pictures[frame], ignored) for frame in (first, later))
        if row.get("homography") and "cells" in row:
            after = after.copy()
            after[window] = _marked(after[window], row, working_pixels)
        words = "last frame: no revisit"
        if "score" in row:
            shown_again = f"revisit, {later / video.fps:.1f} s: {row['score']:.0%} the same"
            words = shown_again if row["homography"] else "last frame: still owed, and so lost"
        return Shot(
            before,
            after,
            f"first {'visit' if 'score' in row else 'frame'}, {first / video.fps:.1f} s",
            words,
            later / video.frame_count,
        )

    return rollout.resources.map(shot, rows)


def _greyed(picture: Image, ignored: Mask) -> Image:
    return np.where(ignored[..., None], grey_of(picture)[..., None] // 3 + 85, picture) if ignored.any() else picture


def _marked(picture: Image, revisit: Details, working_pixels: Floats) -> Image:
    """With the stored cells drawn on it, so that it shows just what was scored."""
    cells = np.array(list(revisit["cells"])).reshape(GRID[::-1])
    lost = 1 - np.where(np.isin(cells, (NOT_JUDGED, MOVING)), "9", cells).astype(np.float32) / 9
    in_shares = np.linalg.inv(working_pixels) @ np.reshape(revisit["homography"], (3, 3)) @ working_pixels
    to_cells = to_pixels_of(cells) @ in_shares @ np.linalg.inv(to_pixels_of(picture[..., 0]))
    for plane, tint in ((lost, LOST_TINT), (cells == MOVING, MOVING_TINT)):
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        share = MOST_TINT * cv2.warpPerspective(plane.astype(np.float32), to_cells, picture.shape[1::-1], flags=flags)
        picture = cv2.blendLinear(np.ascontiguousarray(picture), np.full_like(picture, tint), 1 - share, share)
    return picture
