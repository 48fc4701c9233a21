"""The camera track: one type, whatever file or estimator it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints

MIN_COVERAGE = 0.9
# Between two poses, a stretch is a hole if it is longer than this share of the video, and than a second.
HOLE_SHARE = 0.05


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
        """The share of the video from the first pose to the last, less its holes."""
        stretches = np.diff(self.frames) - 1
        holes = stretches[stretches > max(HOLE_SHARE * frame_count, fps)].sum()
        return float((self.frames[-1] - self.frames[0] + 1 - holes) / frame_count)
