"""What the suite's metrics share: the camera's journey, its command, and the pairs to compare."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from worldatlas_eval.core.config import Config, load_config
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.loops import completed
from worldatlas_eval.core.metric import Details, Metric
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.geometry.commands import Command
from worldatlas_eval.geometry.obedience import Obedience
from worldatlas_eval.geometry.revisits import Pair
from worldatlas_eval.geometry.tracks import carried_on
from worldatlas_eval.readers.commands import Commands
from worldatlas_eval.readers.frames import FrameSource
from worldatlas_eval.readers.sidecars import RolloutFiles, SidecarFinder
from worldatlas_eval.readers.track import Track
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.camera_path import CameraPath, camera_path
from worldatlas_eval.rollout.estimated_track import tracking_lost
from worldatlas_eval.rollout.once import once
from worldatlas_eval.rollout.pictures import Comparison
from worldatlas_eval.rollout.reference import reference_command
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.rollout.revisits import Findings, find_revisits, kept_frames
from worldatlas_eval.rollout.track_test import stops_before_return
from worldatlas_eval.suites.memory_loop.journey import Journey, PairSettings, trace_journey
from worldatlas_eval.suites.memory_loop.questions import BACK_WITHIN, Questions

MAX_LOST_SHARE = 0.5
SURELY_BACK = 1 - BACK_WITHIN


class MemoryAnalysis(RolloutAnalysis):
    settings: PairSettings

    @once
    def journey(self) -> Journey:
        track, video = self.track, self.video

        def traced(scene_depth: float, along: Track = track) -> Journey:
            return trace_journey(along, video.frame_count, video.fps, scene_depth, self.settings, self.survey.runs_on)

        scene_depth = self.scene_depth if self.settings.translation_floor else None
        journey = traced(scene_depth or 1.0)
        # With unreadable depth the scale is a guess. It must not fail a journey that is a loop in a smaller scene.
        if scene_depth is None and self._depth_errors and journey.gate_passed is False and traced(0).gate_passed:
            raise self._depth_errors[-1]
        cut_short = self.files.poses and track.misses_an_end(video.frame_count, video.fps)
        if cut_short and self.settings.refuse_wrong_tracks and journey.gate_passed is False:
            frames, poses = carried_on(track.frames, track.poses, video.frame_count, video.fps)
            if traced(scene_depth or 1.0, replace(track, frames=frames, poses=poses)).gate_passed:
                raise stops_before_return(self.files, track, video)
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

    @once
    def commands(self) -> Commands:
        return Commands(self.files, self.sample, self.video.frame_count)

    @once
    def _own_command(self) -> Command:
        return self.commands.path()

    def require_command(self) -> None:
        """A reference stands in for one."""
        try:
            _ = self._own_command
        except NotApplicable as error:
            if error.code != "missing_actions" or not self.files.reference:
                raise
            _ = self.pairing

    @property
    def has_command(self) -> bool:
        """Raises if there is one that cannot be read."""
        try:
            self.require_command()
        except NotApplicable as error:
            if error.code != "missing_actions":
                raise
            return False
        return True

    @once
    def command(self) -> Command:
        self.require_command()
        with suppress(NotApplicable):
            return self._own_command
        return reference_command(self)

    def command_details(self, source: str | None = None) -> Details:
        source = source or (self.command.source if self.has_command else None)
        warnings = list(dict.fromkeys(self.commands.warnings))
        return {"command_source": source} | ({"warnings": warnings} if warnings else {})

    @once
    def camera(self) -> CameraPath:
        """At the kept frames."""
        return camera_path(self, kept_frames(self))

    @once
    def obedience(self) -> Obedience:
        if self.video.frame_count < 3:
            raise NotApplicable("too_few_frames", f"{self.video.path} has too few frames to carry out a command.")
        return Obedience(self.camera.path, self.command)

    @once
    def questions(self) -> Questions | None:
        """None without a command that comes back."""
        return Questions(self.obedience) if self.has_command and len(self.obedience.revisits) else None

    @once
    def findings(self) -> Findings:
        asked = self.questions if self.questions and self.command.velocities is not None else None
        return find_revisits(self, self.camera, *((asked.among, asked.first_visits) if asked else ()))

    @once
    def way_back(self) -> float | None:
        """The share of it that the camera came, on the command's longest excursion."""
        obedience = self.obedience
        if (by_track := obedience.share_of_way_back) is None or by_track >= SURELY_BACK:
            return by_track
        # One camera sees no scale, so a track can miss a return that the pictures prove.
        confirmed = [one for one in self.findings.revisits if one.pose is not None]
        return max([by_track, *(obedience.way_back_to(one.partner, one.place) for one in confirmed)])

    def require_followed(self) -> None:
        """Raises if the video's own motion is needed, and most of it is unknown."""
        share = sum(stop - start for start, stop in self.camera.lost) / self.video.frame_count
        if share > MAX_LOST_SHARE:
            raise tracking_lost(self.video, self.camera.lost[0][0], f"and for {share:.0%} of the video in all")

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
