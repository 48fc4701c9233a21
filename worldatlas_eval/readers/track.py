"""The camera track: one type, whatever file or estimator it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints

# How much of the video before the first row, or after the last, that row can stand for.
MAX_END_SHARE = 0.05


@dataclass(frozen=True)
class Track:
    """The poses that fall inside the video."""

    poses: Floats  # (N, 4, 4) float64 camera-to-world; x right, y down, z forward
    frames: Ints  # (N,) rising frame numbers
    source: str  # the details' `pose_source`
    file_rows: Ints  # (N,) each pose's row in its file, by which intrinsics and depth are indexed
    file_row_count: int
    cameras: Floats | None = None  # (N, 3, 3) in video pixels, if they came with the poses
    notes: dict[str, Any] = field(default_factory=dict)  # for the details of every metric that uses the track

    def coverage(self, frame_count: int, fps: float) -> float:
        """The share of the video that the rows stand for. A sparse but even track covers all of it."""
        steps = np.diff(self.frames)
        reach = max(float(np.median(steps)) if len(steps) else 1.0, 1.0)
        between = np.minimum(steps, max(2 * reach, fps)).sum()
        margin = max(min(reach, MAX_END_SHARE * frame_count), 1)
        ends = min(int(self.frames[0]), margin - 1) + min(frame_count - int(self.frames[-1]), margin)
        return float((between + ends) / frame_count)
