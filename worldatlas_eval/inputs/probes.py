"""Corners followed for a moment at a few places in the video."""

from collections.abc import Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np

from worldatlas_eval.core.arrays import Image
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.odometry.agreement import STILL_PIXELS
from worldatlas_eval.odometry.probes import Probe, follow_probe, plan_probes
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.memo import Memo

# For each probe, the frames that it may need.
Plan: TypeAlias = Sequence[Sequence[int]]
# A picture that moves by less than this share of its longer side has run on, with no cut.
RUNS_ON_WITHIN = 0.1


class Probes:
    def __init__(self, rollout: RolloutAnalysis) -> None:
        video = rollout[VIDEO]
        self.usual_plan = plan_probes(np.arange(video.frame_count), video.fps)
        self._thumbnails, self._resources = rollout[THUMBNAILS], rollout.resources
        self._followed = Memo()

    def expect(self, plan: Plan) -> None:
        self._thumbnails.expect(chain(*plan))

    def pictures(self, plan: Plan) -> dict[int, Image]:
        return self._thumbnails.at(chain(*plan))

    def follow(self, plan: Plan) -> list[Probe]:
        """Those of the plan's probes that could be followed."""
        pictures = self.pictures(plan)

        def followed(numbers: Sequence[int]) -> Probe | None:
            return self._followed.get(tuple(numbers), lambda: follow_probe(numbers, pictures))

        return list(filter(None, self._resources.map(followed, plan)))

    @property
    def share_followed(self) -> float:
        return len(self.follow(self.usual_plan)) / len(self.usual_plan)

    @property
    def show_motion(self) -> bool:
        return any(np.median(probe.flow) >= STILL_PIXELS for probe in self.follow(self.usual_plan))

    def runs_on(self, frame: int, later: int) -> bool:
        """Whether the picture hardly moves between the two, so that there is no cut."""
        reach = RUNS_ON_WITHIN * max(self._thumbnails.size)
        return any(np.median(probe.flow) < reach for probe in self.follow([[frame, later]]))


def _announce(rollout: RolloutAnalysis) -> None:
    rollout[PROBES].expect(rollout[PROBES].usual_plan)


PROBES: Input[Probes] = register(Input(name="probes", make=Probes, needs=(VIDEO, THUMBNAILS), announce=_announce))
