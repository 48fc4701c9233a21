"""Following: how well the motion in the video carries out the command."""

import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.geometry.commands import KEY_VELOCITIES, KEYS
from worldatlas_eval.inputs.camera_path import require_followed
from worldatlas_eval.inputs.command import COMMAND, COMMANDS_AS_RUN, command_details
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.commanded import OBEDIENCE, WAY_BACK


def _explain(details: Details, settings: Settings) -> str:
    if not details["departures"]:
        return "The camera moved the way that it was told to. How far it went is not judged here."
    first = details["departures"][0]
    return f"It departed from its command at {first['from_seconds']:.0f} s, where it was told to {first['commanded']}."


@metric(
    "camera_following",
    title="Following",
    position=1,
    backend="motion_alignment",
    needs=(WAY_BACK,),
    settings=Settings,
    gated=False,
    explain=_explain,
    revision=2,
    tolerance=0.02,
)
def following(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """How much of the commanded motion the camera made, in the right order, whatever its scale and pace."""
    command = rollout[COMMAND]
    obedience, fps = rollout[OBEDIENCE], rollout[VIDEO].fps
    require_followed(rollout)
    way_back = rollout[WAY_BACK]
    seconds = obedience.path.frames / fps
    departures = [
        {
            "from_frame": int(obedience.path.frames[first]),
            "from_seconds": round(seconds[first], 2),
            "to_seconds": round(seconds[last], 2),
            "commanded": "go out and back the same way"
            if command.velocities is None
            else _in_words(obedience.balanced[first : last + 1]),
        }
        for first, last in obedience.departures(way_back)
    ]
    details = {
        "departed_at_seconds": departures[0]["from_seconds"] if departures else None,
        "departures": departures,
        "share_done": round(obedience.share_done, 3),
        "share_of_way_back": way_back and round(way_back, 3),
        "lag_seconds": round(obedience.lag * seconds[-1] / max(len(seconds) - 1, 1), 2),
        "turn_scale": obedience.turn_scale if command.knows_angles else None,
        "pose_source": obedience.path.source,
    }
    return Score(obedience.score(way_back), details | command_details(rollout[COMMANDS_AS_RUN], command.source))


def _in_words(velocities: Floats) -> str:
    along = (velocities[: max(len(velocities) // 4, 1)] @ KEY_VELOCITIES.T).sum(axis=0)
    key = KEYS[int(np.argmax(along))]
    return "come back" if along.max() <= 0 else key.replace("_", " ") if "_" in key else f"move {key}"
