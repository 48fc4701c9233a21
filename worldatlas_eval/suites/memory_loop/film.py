"""Each revisit beside its first visit, with what was lost tinted."""

from collections.abc import Mapping

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Image, Mask
from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.sample_page import Shot, shot_size
from worldatlas_eval.imaging.alignment import Visit, compare_visits
from worldatlas_eval.imaging.levelling import grey_of
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.video import FRAME_PASS, VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.frame_pass import SmallFrames

TINT, MOST_TINT = (255, 30, 30), 0.42
# A revisit that scores this much has nothing to tint.
NOTHING_LOST = 0.995


def shots(rollout: RolloutAnalysis, details: Mapping[str, Details]) -> list[Shot]:
    """A video with no revisit gives its first and last frames."""
    recall, video, thumbnails = details.get("memory_recall", {}), rollout[VIDEO], rollout[THUMBNAILS]
    rows = recall.get("revisits") or [{"first_frame": 0, "revisit_frame": video.frame_count - 1}]
    numbers = sorted({row[end] for row in rows for end in ("first_frame", "revisit_frame")})
    size = shot_size(video.size)
    rollout[FRAME_PASS].announce(shown := SmallFrames(numbers, size))
    thumbnails.expect(numbers)
    screen = rollout[OVERLAYS]
    small, window, scenery = thumbnails.at(numbers), screen.window(thumbnails.size), screen.inside(thumbnails.size)
    rollout[FRAME_PASS].feed(shown)
    ignored = ~screen.scenery(size)

    def shot(row: Details) -> Shot:
        first, later = row["first_frame"], row["revisit_frame"]
        before, after = (_greyed(shown.pictures[frame], ignored) for frame in (first, later))
        if "homography" in row and row["score"] < NOTHING_LOST:
            visits = (Visit(small[frame][window], scenery) for frame in (first, later))
            likeness = compare_visits(next(visits), next(visits), np.reshape(row["homography"], (3, 3)))
            lost = np.zeros(thumbnails.size[::-1], np.float32)
            lost[window] = (1 - likeness.same) * likeness.weight * likeness.comparable
            after = _tinted(after, cv2.resize(lost, size))
        words = (
            f"revisit, {later / video.fps:.1f} s: recall {row['score']:.2f}"
            if "score" in row
            else "last frame: no revisit"
        )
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


def _tinted(picture: Image, lost: Image) -> Image:
    share = MOST_TINT * lost
    return cv2.blendLinear(picture, np.full_like(picture, TINT), 1 - share, share)
