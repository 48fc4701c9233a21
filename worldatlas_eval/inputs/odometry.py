"""The camera's motion, as the video itself shows it."""

from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.sampling import longer_side_to
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.video import FRAME_PASS, VIDEO
from worldatlas_eval.odometry import tracking
from worldatlas_eval.odometry.follower import Follower
from worldatlas_eval.odometry.poses import Odometry, estimate_poses
from worldatlas_eval.rollout.analysis import RolloutAnalysis


def _follower(rollout: RolloutAnalysis) -> Follower:
    video = rollout[VIDEO]
    return Follower(video.frame_count, video.fps, longer_side_to(video.size, tracking.LONG_SIDE))


def _announce(rollout: RolloutAnalysis) -> None:
    rollout[FRAME_PASS].announce(rollout[FOLLOWER])


def _odometry(rollout: RolloutAnalysis) -> Odometry:
    rollout.announce(OVERLAYS)
    follower = rollout[FOLLOWER]
    rollout[FRAME_PASS].feed(follower)
    screen, size = rollout[OVERLAYS], follower.size
    scenery = screen.scenery(size)
    sightings = [sighting.within(scenery) for sighting in follower.sightings]
    follower.begin()  # lets go of its corners
    return estimate_poses(sightings, size, screen.window(size), rollout[VIDEO].fps, rollout.resources.map)


FOLLOWER = register(Input(name="follower", make=_follower, needs=(VIDEO,)))
ODOMETRY = register(
    Input(
        name="odometry",
        make=_odometry,
        needs=(VIDEO, FRAME_PASS, OVERLAYS, FOLLOWER),
        announce=_announce,
        estimated=True,
        checked=False,
    )
)
