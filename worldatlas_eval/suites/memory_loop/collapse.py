"""Telling a picture that fell apart from one that shows the wrong scene."""

from collections.abc import Sequence

import numpy as np

from worldatlas_eval.core.sampling import spread
from worldatlas_eval.imaging.alignment import DETAIL_SIGMAS, Visit
from worldatlas_eval.imaging.levelling import band_passed, grey_of
from worldatlas_eval.inputs.camera_path import CameraPath

FRAMES_LOOKED_AT = 40
# A frame has fallen apart with this share of the opening frames' detail, or if the camera cannot be followed there.
LEAST_DETAIL = 0.35
# A collapse holds for most of the rest of the video, and for this share of it at least.
MOSTLY, SHORTEST = 0.75, 0.1


def collapse_frame(visits: Sequence[Visit], camera: CameraPath) -> int | None:
    """The frame from which the video stays blurred, blank or shapeless."""
    places = spread(len(visits), FRAMES_LOOKED_AT)
    frames = camera.path.frames[places]
    detail = np.array([_detail(visits[place]) for place in places])
    fallen = detail < LEAST_DETAIL * np.median(detail[:3])
    for start, stop in camera.lost:
        fallen |= (frames > start) & (frames <= stop)
    for row in np.flatnonzero(fallen):
        if fallen[row:].mean() >= MOSTLY and len(fallen) - row >= max(SHORTEST * len(fallen), 2):
            return int(frames[row])
    return None


def _detail(visit: Visit) -> float:
    return float(np.abs(band_passed(grey_of(visit.picture), *DETAIL_SIGMAS))[visit.scenery].mean())
