"""What a rollout's frames say at a small size: where its scenery is, and how its camera moved."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from worldatlas_eval.core.arrays import Image, Ints
from worldatlas_eval.core.sampling import longer_side_to
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.imaging import alignment
from worldatlas_eval.odometry import tracking
from worldatlas_eval.odometry.agreement import STILL_PIXELS
from worldatlas_eval.odometry.following import Follower
from worldatlas_eval.odometry.probes import Probe, follow_probe, plan_probes
from worldatlas_eval.readers.frames import FrameSource
from worldatlas_eval.rollout.frame_pass import FramePass, SmallFrames
from worldatlas_eval.rollout.once import Memo, once
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.rollout.screen import Screen, find_screen

if TYPE_CHECKING:
    from worldatlas_eval.odometry.poses import Odometry

Plan = Sequence[Sequence[int]]


class Survey:
    def __init__(
        self,
        video: FrameSource,
        frame_pass: FramePass,
        settings: Settings,
        resources: Resources,
        known_screen: Screen | None,
    ) -> None:
        self._video, self._pass, self._settings, self._resources = video, frame_pass, settings, resources
        self.size = longer_side_to(video.size, alignment.LONG_SIDE)
        self.tracking_size = longer_side_to(video.size, tracking.LONG_SIDE)
        self._usual_plan = plan_probes(np.arange(video.frame_count), video.fps)
        self._follower = Follower(video.frame_count, video.fps, self.tracking_size)
        self._requests: dict[frozenset[int], SmallFrames] = {}
        self._probes = Memo()
        self._known_screen = known_screen

    def expect(self, numbers: Sequence[int] | Ints) -> SmallFrames:
        """Announces frames that will be asked for."""
        key = frozenset(map(int, numbers))
        self._pass.announce(request := self._requests.setdefault(key, SmallFrames(key, self.size)))
        return request

    def expect_probes(self, plan: Plan) -> SmallFrames:
        return self.expect([number for numbers in plan for number in numbers])

    def expect_screen(self) -> None:
        if self._settings.crop is None:
            self.expect_usual_probes()

    def expect_usual_probes(self) -> None:
        self.expect_probes(self._usual_plan)

    def expect_odometry(self) -> None:
        self.expect_screen()
        self._pass.announce(self._follower)

    def pictures(self, numbers: Sequence[int] | Ints) -> dict[int, Image]:
        self._pass.feed(request := self.expect(numbers))
        return request.pictures

    def probes(self, plan: Plan) -> list[Probe]:
        self._pass.feed(request := self.expect_probes(plan))

        def followed(numbers: Sequence[int]) -> Probe | None:
            return self._probes.get(tuple(numbers), lambda: follow_probe(numbers, request.pictures))

        return list(filter(None, self._resources.map(followed, plan)))

    @property
    def share_followed(self) -> float:
        """Of places spread over the video, those at which corners can be followed for a moment."""
        return len(self.probes(self._usual_plan)) / len(self._usual_plan)

    def runs_on(self, frame: int, later: int) -> bool:
        """Whether the picture hardly moves between the two, so that there is no cut."""
        return any(np.median(probe.flow) < max(self.size) / 10 for probe in self.probes([[frame, later]]))

    @property
    def moves(self) -> bool:
        return any(np.median(probe.flow) >= STILL_PIXELS for probe in self.probes(self._usual_plan))

    @once
    def screen(self) -> Screen:
        if self._known_screen:
            return self._known_screen
        if self._settings.crop is not None:
            return Screen(self._settings.crop, source="config")
        probes, pictures = self.probes(self._usual_plan), self.expect_probes(self._usual_plan).pictures
        spread = [pictures[numbers[0]] for numbers in self._usual_plan]
        return find_screen(spread, probes, pictures)

    @once
    def odometry(self) -> "Odometry":
        """The camera's motion, on the grid of `tracking_size`."""
        from worldatlas_eval.odometry.poses import estimate_poses  # its scipy takes 0.3 s to import

        self.expect_odometry()
        self._pass.feed(self._follower)
        scenery = self.screen.scenery(self.tracking_size)
        sightings = [sighting.within(scenery) for sighting in self._follower.sightings]
        self._follower.begin()  # lets go of its corners
        return estimate_poses(
            sightings,
            self.tracking_size,
            self.screen.window(self.tracking_size),
            self._video.fps,
            self._resources.map,
        )
