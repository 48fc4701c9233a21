"""One video's revisits, from its kept frames and its camera's path."""

from dataclasses import dataclass

import numpy as np

from worldatlas_eval.core.arrays import Mask
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.returns import Returns
from worldatlas_eval.imaging.alignment import Visit
from worldatlas_eval.inputs.camera_path import CAMERA_PATH, kept_frames
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.thumbnails import THUMBNAILS
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.recall.search import Revisit, RevisitSearch
from worldatlas_eval.rollout.analysis import RolloutAnalysis

# A video has left, or come back, once this share of one frame has.
MIN_SHARE = 0.25
# The edges of a frame cannot be compared, so a little less is seen to come back than left.
MOST_OF_IT = 0.7
# A model still has the last moment's frames before it, so matching those is not memory. A very short clip needs less.
MIN_GAP_SECONDS, MIN_GAP_SHARE = 1.0, 0.4


@dataclass(frozen=True)
class Findings:
    returns: Returns
    visits: list[Visit]
    found: list[Revisit]  # however little came back
    chance: float

    @property
    def share_that_left(self) -> float:
        return float((self.returns.next_absent < len(self.visits)).mean(axis=1).max())

    @property
    def share_that_returned(self) -> float:
        return max((one.returned for one in self.found), default=0.0)

    @property
    def outcome(self) -> str:
        left = self.share_that_left
        if self.share_that_returned >= (min(MIN_SHARE, MOST_OF_IT * left) if left >= MIN_SHARE else MIN_SHARE):
            return "returned"
        return "never_returned" if left >= MIN_SHARE else "never_left"

    @property
    def revisits(self) -> list[Revisit]:
        return self.found if self.outcome == "returned" else []


def _announce(rollout: RolloutAnalysis) -> None:
    rollout[THUMBNAILS].expect(kept_frames(rollout))


def _visits(rollout: RolloutAnalysis) -> list[Visit]:
    thumbnails, frames = rollout[THUMBNAILS], kept_frames(rollout)
    pictures, screen = thumbnails.at(frames), rollout[OVERLAYS]
    window, scenery = screen.window(thumbnails.size), screen.inside(thumbnails.size)
    return [Visit(pictures[frame][window], scenery) for frame in frames]


VISITS = register(Input(name="visits", make=_visits, needs=(THUMBNAILS, OVERLAYS), announce=_announce, checked=False))


def find_revisits(rollout: RolloutAnalysis, among: Mask | None = None, first_visits: Mask | None = None) -> Findings:
    """A command may narrow the kept frames that can be revisits, and those that they can be revisits of."""
    video, path, visits = rollout[VIDEO], rollout[CAMERA_PATH].path, rollout[VISITS]
    returns = Returns(path, min(MIN_GAP_SECONDS * video.fps, MIN_GAP_SHARE * video.frame_count), first_visits)
    places = range(len(visits)) if among is None else np.flatnonzero(among).tolist()
    return Findings(returns, visits, *RevisitSearch(returns, visits).find(rollout.resources.map, places))
