"""What metrics share about one rollout. Each part is computed on first use, and once."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import TRANSIENT, NotApplicable, suppress_broken
from worldatlas_eval.core.metric import Details, Metric
from worldatlas_eval.core.outdir import CacheFile
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.geometry.cameras import on_grid, pinhole
from worldatlas_eval.readers.depth import DepthSource, open_depth
from worldatlas_eval.readers.frames import FrameSource
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.readers.intrinsics import read_cameras
from worldatlas_eval.readers.poses import UnknownConvention, read_track
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.readers.track import Track
from worldatlas_eval.readers.video import open_video
from worldatlas_eval.rollout.estimated_track import estimate_track
from worldatlas_eval.rollout.frame_pass import FramePass
from worldatlas_eval.rollout.once import Memo, once
from worldatlas_eval.rollout.pairing import Pairing, pair_by_time
from worldatlas_eval.rollout.pictures import Pictures
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.rollout.screen import Screen
from worldatlas_eval.rollout.survey import Survey
from worldatlas_eval.rollout.track_test import Sidecar, TrackTest, compare_with_video, probe_plan


class RolloutAnalysis:
    """Any attribute may raise NotApplicable, with the reason that a metric which needs it should give."""

    def __init__(
        self,
        files: RolloutFiles,
        sample: Sample,
        settings: Settings,
        resources: Resources,
        *,
        estimate_poses: bool = False,
        track_file: CacheFile | None = None,
        reference_file: CacheFile | None = None,
        frames: FrameSource | None = None,
    ) -> None:
        """`frames` stands in for the video file. The cache files keep an estimated track and the reference's path."""
        self.files, self.sample, self.settings, self.resources = files, sample, settings, resources
        self.estimates_poses = estimate_poses and not files.poses
        self._track_file, self._frames = track_file, frames
        self.reference_file = reference_file
        self.known_screen: Screen | None = None  # stands in for the search
        self.shared = Memo()  # for what several metrics compute alike
        self._depth_errors: list[NotApplicable] = []

    def announce(self, metric: Metric) -> None:
        """Tells the pass which small frames any metric with these needs will want."""
        if self.settings.ignore_overlays and "video" in metric.needs:
            self.survey.expect_screen()
        if "poses" in metric.needs:
            self.expect_track_test()

    def require_trust(self, metric: Metric) -> None:
        if "poses" in metric.needs:
            self.require_sound_track()

    def shared_details(self, metric: Metric) -> Details:
        """What is added to this metric's details, whether or not it can be measured."""
        details: Details = {}
        with suppress(NotApplicable):
            if "poses" in metric.needs and self.files.poses:
                details["track_test"] = self.track_test.details()
                if (fault := self.track_test.fault) and not self.settings.refuse_wrong_tracks:
                    details["warnings"] = [fault.message]
            if "intrinsics" in metric.needs and self.files.poses and self.estimates_cameras:
                details["estimated_fov_degrees"] = round(
                    np.degrees(2 * np.arctan(self.video.size[0] / 2 / self.cameras[0, 0, 0])), 1
                )
            if "video" in metric.needs and not self.screen.is_plain:
                details["screen"] = self.screen.details()
        return details

    @once
    def video(self) -> FrameSource:
        return self._frames or open_video(
            Path(self.files.video), self.settings.fps, self.resources.pulse, self.resources.threads
        )

    @once
    def reference(self) -> "RolloutAnalysis":
        """That of the video which the model should have shown. Settings for one model's files do not hold for it."""
        if not self.files.reference:
            raise NotApplicable("missing_reference", f"--reference has no video with the name of {self.files.video}.")
        settings = replace(self.settings, fps=None, fov=None, pose_convention=None, trajectory_time=None)
        return RolloutAnalysis(self.files.reference, self.sample, settings, self.resources)

    @once
    def pairing(self) -> Pairing:
        return pair_by_time(self.video, self.reference.video, self.settings.context_frames)

    @once
    def frame_pass(self) -> FramePass:
        return FramePass(self.video)

    @once
    def pictures(self) -> Pictures:
        return Pictures(self.frame_pass, lambda: self.screen, self.video.path, self.settings, self.resources)

    @once
    def survey(self) -> Survey:
        return Survey(self.video, self.frame_pass, self.settings, self.resources, self.known_screen)

    @property
    def screen(self) -> Screen:
        """What the config has the official metrics leave out."""
        return self.survey.screen if self.settings.ignore_overlays or self.settings.crop else Screen()

    @once
    def track(self) -> Track:
        """As it was read. `require_sound_track` says whether it belongs to the video."""
        video = self.video
        if self.files.poses:
            try:
                return read_track(self.files, video, self.settings)
            except UnknownConvention as unknown:
                return self._track_that_fits(unknown)
        if self.estimates_poses:
            return estimate_track(video, self.survey, self._track_file)
        raise NotApplicable(
            "missing_poses",
            f"No camera poses come with {video.path}. Add --estimate-poses to estimate them on the CPU, "
            "or run `vipe infer VIDEO --output vipe_results` in the video's folder.",
        )

    def _track_that_fits(self, unknown: UnknownConvention) -> Track:
        """The poses under the convention that explains the video's motion, if only one does."""
        fitting = []
        for convention in ("w2c", "c2w"):
            track = read_track(self.files, self.video, replace(self.settings, pose_convention=convention))
            sidecar = Sidecar(self.files, track, self._given_cameras(track, optional=True), None, None)
            if compare_with_video(sidecar, self.video, self.survey).agreement.holds:
                fitting.append(replace(track, notes=track.notes | {"pose_convention": convention}))
        # A camera that stands still fits either way, and scores the same either way.
        if len(fitting) == 1 or (fitting and not self.survey.moves):
            return fitting[0]
        raise NotApplicable(unknown.code, unknown.message)

    def _given_cameras(self, track: Track, optional: bool = False) -> Floats | None:
        """From the sidecar or `fov`. If `optional`, a broken file counts as none."""
        with suppress_broken() if optional else nullcontext():
            try:
                return track.cameras if track.cameras is not None else read_cameras(self.files, track, self.video.size)
            except NotApplicable as error:
                if error.code != "missing_intrinsics" or not (self.settings.fov or self.settings.estimate_intrinsics):
                    raise
            if self.settings.fov:
                return np.tile(pinhole(self.settings.fov, self.video.size, across=True), (len(track.frames), 1, 1))
        return None

    @once
    def estimates_cameras(self) -> bool:
        """Whether the poses came with no intrinsics, so that the track test's are used."""
        with suppress_broken():
            return self._given_cameras(self.track) is None
        return False

    @once
    def cameras(self) -> Floats:
        """(N, 3, 3) intrinsics in video pixels, for the track's rows."""
        if (given := self._given_cameras(self.track)) is not None:
            return given
        return on_grid(self.track_test.agreement.claim.cameras, self.survey.size, self.video.size)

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
        screen = self.screen
        for row, depth in zip(rows, source.maps(rows), strict=True):
            self.resources.pulse()
            if (width - height) * (depth.shape[1] - depth.shape[0]) < 0:
                sizes = f"{depth.shape[1]} x {depth.shape[0]}, but {self.video.path} is {width} x {height}"
                raise invalid(source.path, f"the depth is turned on its side: it is {sizes}.")
            if not screen.is_plain:
                depth = np.where(screen.scenery((depth.shape[1], depth.shape[0])), depth, np.nan)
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
                    self.resources.pulse()
                    if len(valid := depth[~np.isnan(depth)]):
                        return float(np.percentile(valid, 25))
                return None
            except NotApplicable as error:
                if error.code in TRANSIENT:
                    raise
                self._depth_errors.append(error)
        return None

    @once
    def sidecar(self) -> Sidecar:
        track, depth = self.track, None
        cameras = self._given_cameras(track, optional=True)
        with suppress_broken():
            # A compressed mask must be inflated from its start, which takes longer than all the rest.
            unmasked = open_depth(msgspec.structs.replace(self.files, mask=None), track)
            unmasked.verify()
            depth = unmasked
        return Sidecar(self.files, track, cameras, depth, self.scene_depth)

    def expect_track_test(self) -> bool:
        """Announces the test's frames. False if there is no sidecar that can be read."""
        with suppress_broken():
            if self.files.poses:
                self.survey.expect_usual_probes()
                self.survey.expect_probes(probe_plan(self.track, self.video))
                return True
        return False

    @once
    def track_test(self) -> TrackTest:
        self.expect_track_test()
        return compare_with_video(self.sidecar, self.video, self.survey)

    def expect_whole_track(self) -> bool:
        """A loop closes at the very end of its video, so a track that stops short cannot stand in for the motion."""
        return self.expect_track_test() and not self.track.misses_an_end(self.video.frame_count, self.video.fps)

    @property
    def has_whole_track(self) -> bool:
        return self.expect_whole_track() and not self.track_test.fault

    def require_sound_track(self) -> None:
        if self.files.poses and self.settings.refuse_wrong_tracks and (fault := self.track_test.fault):
            raise fault
