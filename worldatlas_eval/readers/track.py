"""The camera track: one type, whatever file or estimator it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints

MIN_COVERAGE = 0.9
# A pose stands for at most this share of the video, however sparse the track.
MAX_SHARE_OF_A_POSE = 0.2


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

    def coverage(self, frame_count: int) -> float:
        """The share of the video that has poses. Each stands for the frames until the next, up to the usual step."""
        steps = np.diff(self.frames, append=frame_count)
        usual = min(
            np.percentile(steps[:-1] if len(steps) > 1 else 1, 90, method="lower"), MAX_SHARE_OF_A_POSE * frame_count
        )
        return float(np.minimum(steps, max(usual, 1)).sum() / frame_count)

    @property
    def last_frame_in_file(self) -> int:
        """At the track's usual step, for the rows that lie past the end of the video."""
        step = np.median(np.diff(self.frames)) if len(self.frames) > 1 else 1
        return int(self.frames[-1] + step * (self.file_row_count - 1 - self.file_rows[-1]))

    def misses_an_end(self, frame_count: int, fps: float) -> bool:
        """By more than a second."""
        return bool(max(self.frames[0], frame_count - 1 - self.frames[-1]) > max(fps, 1))
