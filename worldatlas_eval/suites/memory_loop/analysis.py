"""What the suite's metrics share beyond a rollout's inputs: the camera's journey, and the pairs to compare."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from worldatlas_eval.core.config import Config, load_config
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.loops import completed
from worldatlas_eval.core.metric import Details, Metric
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.geometry.revisits import Pair
from worldatlas_eval.readers.frames import FrameSource
from worldatlas_eval.readers.sidecars import RolloutFiles, SidecarFinder
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.once import once
from worldatlas_eval.rollout.pictures import Comparison
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.suites.memory_loop.journey import Journey, PairSettings, trace_journey


class MemoryAnalysis(RolloutAnalysis):
    settings: PairSettings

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
    def pair_frames(self) -> list[Comparison]:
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

    def shared_details(self, metric: Metric) -> Details:
        details = super().shared_details(metric)
        if "poses" not in metric.needs:
            return details
        with suppress(NotApplicable):
            self.require_sound_track()
            journey = {"gate_passed": self.journey.gate_passed, "pair_source": self.journey.pair_source}
            warnings = [*details.get("warnings", []), *dict.fromkeys(error.message for error in self._depth_errors)]
            details |= journey | {"pose_source": self.track.source} | self.track.notes
            return details | ({"warnings": warnings} if warnings else {})
        source = "estimated" if self.estimates_poses else None
        return details | {"gate_passed": None, "pair_source": None, "pose_source": source}


def scored_pairs(rollout: MemoryAnalysis) -> list[Comparison]:
    return rollout.pair_frames


def analyze_memory_rollout(
    video: str | Path | RolloutFiles,
    settings: Settings | Config | str | Path = "default",
    *,
    sample: Sample | None = None,
    resources: Resources | None = None,
    estimate_poses: bool = False,
    frames: FrameSource | None = None,
) -> MemoryAnalysis:
    """One rollout's analysis, in this process. Nothing is read until it is asked for."""
    if not isinstance(settings, Settings):
        settings = load_config(settings).settings
    if not isinstance(video, RolloutFiles):
        path = os.path.abspath(video)
        video = SidecarFinder(os.path.dirname(path)).files_of(path)
    sample = sample or completed(Sample(sample_id=Path(video.video).stem))
    return MemoryAnalysis(
        video, sample, settings, resources or Resources(), estimate_poses=estimate_poses, frames=frames
    )
