"""The analysis of one rollout."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.config import Config, load_config
from worldatlas_eval.core.errors import TRANSIENT, NotApplicable
from worldatlas_eval.core.manifest import Sample, completed
from worldatlas_eval.core.outdir import CacheFile
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.geometry.revisits import Pair
from worldatlas_eval.readers.depth import DepthSource, open_depth
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.readers.intrinsics import read_cameras
from worldatlas_eval.readers.poses import read_track
from worldatlas_eval.readers.sidecars import RolloutFiles, SidecarFinder
from worldatlas_eval.readers.track import Track
from worldatlas_eval.readers.video import Video
from worldatlas_eval.rollout.once import once
from worldatlas_eval.rollout.resources import Services
from worldatlas_eval.suites.memory_loop.journey import Journey, trace_journey

if TYPE_CHECKING:
    from worldatlas_eval.rollout.pictures import Comparison, Pictures


class RolloutAnalysis:
    """Any attribute may raise NotApplicable, with the reason that a metric which needs it should give."""

    def __init__(
        self,
        files: RolloutFiles,
        sample: Sample,
        settings: Settings,
        services: Services,
        estimate_poses: bool,
        track_file: CacheFile | None,
    ) -> None:
        self._track_file = track_file
        self.files, self.sample, self.settings, self.services = files, sample, settings, services
        self.estimates_poses = estimate_poses and not files.poses
        self._depth_errors: list[NotApplicable] = []

    @once
    def video(self) -> Video:
        return Video(Path(self.files.video), self.settings.fps, self.services.pulse)

    @once
    def pictures(self) -> "Pictures":
        from worldatlas_eval.rollout.pictures import Pictures

        return Pictures(self.video, self.settings, self.services)

    @once
    def track(self) -> Track:
        video = self.video
        if self.files.poses:
            return read_track(self.files, video, self.settings)
        if self.estimates_poses:
            from worldatlas_eval.rollout.estimated_track import estimate_track

            return estimate_track(video, self._track_file, self.services.pulse)
        raise NotApplicable(
            "missing_poses",
            f"No camera poses come with {video.path}. Add --estimate-poses to estimate them on the CPU, "
            "or run `vipe infer VIDEO --output vipe_results` in the video's folder.",
        )

    @once
    def cameras(self) -> Floats:
        """(N, 3, 3) intrinsics in video pixels, for the track's rows."""
        if self.track.cameras is not None:
            return self.track.cameras
        return read_cameras(self.files, self.track, self.video.size)

    @once
    def depth(self) -> DepthSource:
        if self.estimates_poses:
            raise NotApplicable("missing_depth", f"Poses estimated from {self.files.video} come with no dense depth.")
        source = open_depth(self.files, self.track)
        source.verify()
        return source

    def depth_views(self, rows: Sequence[int]) -> Iterator[tuple[Floats, Floats]]:
        """For rising track rows: the depth map, NaN where it is not valid, and the intrinsics on its grid."""
        source, cameras, (width, height) = self.depth, self.cameras, self.video.size
        for row, depth in zip(rows, source.maps(rows), strict=True):
            self.services.pulse()
            if (width - height) * (depth.shape[1] - depth.shape[0]) < 0:
                sizes = f"{depth.shape[1]} x {depth.shape[0]}, but {self.video.path} is {width} x {height}"
                raise invalid(source.path, f"the depth is turned on its side: it is {sizes}.")
            yield depth, on_grid(cameras[row], (width, height), (depth.shape[1], depth.shape[0]))

    @once
    def scene_depth(self) -> float | None:
        """The lower quartile of the first row that has valid depth."""
        if not self.files.depth:
            return None
        # A damaged mask or tail leaves the first row as it was, so it costs the pose metrics nothing.
        for files in dict.fromkeys([self.files, msgspec.structs.replace(self.files, mask=None)]):
            try:
                for depth in open_depth(files, self.track).maps(range(len(self.track.frames))):
                    self.services.pulse()
                    if len(valid := depth[~np.isnan(depth)]):
                        return float(np.percentile(valid, 25))
                return None
            except NotApplicable as error:
                if error.code in TRANSIENT:
                    raise
                self._depth_errors.append(error)
        return None

    @once
    def journey(self) -> Journey:
        def traced(scene_depth: float) -> Journey:
            return trace_journey(self.track, self.video.frame_count, self.video.fps, scene_depth, self.settings)

        _ = self.track
        scene_depth = self.scene_depth if self.settings.translation_floor else None
        journey = traced(scene_depth or 1.0)
        # With unreadable depth the scale is a guess. It must not fail a journey that is a loop in a smaller scene.
        if scene_depth is None and self._depth_errors and journey.gate_passed is False and traced(0).gate_passed:
            raise self._depth_errors[-1]
        return journey

    @once
    def pairs(self) -> list[Pair]:
        """The scored pairs, by rising gap."""
        if not self.journey.scored_pairs:
            raise NotApplicable(
                "too_few_frames", f"{self.video.path}: no two poses are {self.settings.min_gap_seconds:g} s apart."
            )
        return self.journey.scored_pairs

    @once
    def pair_frames(self) -> list["Comparison"]:
        return [(int(self.track.frames[pair.first]), int(self.track.frames[pair.revisit])) for pair in self.pairs]

    def per_pair(self, **columns: Sequence[Any]) -> list[dict[str, Any]]:
        """The details' `per_pair`: what identifies each scored pair, and a value from each column."""
        return [
            {
                "first_index": int(self.track.file_rows[pair.first]),
                "revisit_index": int(self.track.file_rows[pair.revisit]),
                "first_frame": first_frame,
                "revisit_frame": revisit_frame,
                "gap_seconds": pair.gap_seconds,
                "pose_distance": pair.distance,
            }
            | dict(zip(columns, values, strict=True))
            for pair, (first_frame, revisit_frame), *values in zip(
                self.pairs, self.pair_frames, *columns.values(), strict=True
            )
        ]

    def closed_loop_details(self) -> dict[str, Any]:
        """What every metric that rests on the revisits reports."""
        with suppress(NotApplicable):
            details = {
                "gate_passed": self.journey.gate_passed,
                "pair_source": self.journey.pair_source,
                "pose_source": self.track.source,
            }
            warnings = list(dict.fromkeys(error.message for error in self._depth_errors))
            return details | self.track.notes | ({"warnings": warnings} if warnings else {})
        return {"gate_passed": None, "pair_source": None, "pose_source": "estimated" if self.estimates_poses else None}


def analyze_memory_rollout(
    video: str | Path | RolloutFiles,
    settings: Settings | Config | str | Path = "default",
    *,
    sample: Sample | None = None,
    services: Services | None = None,
    estimate_poses: bool = False,
    track_file: CacheFile | None = None,
) -> RolloutAnalysis:
    """The one pass that the closed-loop metrics share. Nothing is read until it is asked for."""
    if isinstance(settings, Config | str | Path):
        settings = load_config(settings).settings
    if not isinstance(video, RolloutFiles):
        path = os.path.abspath(video)
        video = SidecarFinder(os.path.dirname(path)).files_of(path)
    sample = sample or completed(Sample(sample_id=Path(video.video).stem))
    return RolloutAnalysis(video, sample, settings, services or Services(), estimate_poses, track_file)
