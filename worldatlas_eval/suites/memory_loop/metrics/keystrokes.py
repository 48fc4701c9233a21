"""WorldAtlas's four keystroke metrics: whether the camera did, frame by frame, what the keys said."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.registry import metric, register
from worldatlas_eval.core.settings import Positive, Settings
from worldatlas_eval.geometry.keystrokes import Keystrokes, Thresholds, keystrokes
from worldatlas_eval.geometry.tracks import poses_at
from worldatlas_eval.inputs.camera_path import CAMERA_PATH, require_followed
from worldatlas_eval.inputs.command import COMMAND_FILES, COMMANDS_AS_RUN, command_details
from worldatlas_eval.inputs.odometry import ODOMETRY
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.inputs.track_test import has_whole_track, require_sound_track
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis

# The published thresholds are in metres, and a video's own motion is in scene depths.
USUAL_DEPTH_METRES = 3.0


@dataclass(frozen=True, kw_only=True)
class KeystrokeSettings(Settings):
    keystroke_rules: Literal["published", "fitted"]
    keystroke_moving_speed: Positive
    keystroke_axis_speed: Positive
    keystroke_looking_degrees: Positive


def _is_published(rollout: RolloutAnalysis) -> bool:
    return bool(rollout.settings.keystroke_rules == "published")


def _require_keys(rollout: RolloutAnalysis) -> None:
    rollout[COMMAND_FILES].keys(_is_published(rollout))
    if _is_published(rollout) and not rollout.is_estimated(TRACK):
        _ = rollout[TRACK]


def _announce(rollout: RolloutAnalysis) -> None:
    _require_keys(rollout)
    rollout.announce(TRACK if _is_published(rollout) else CAMERA_PATH)


def _measure(rollout: RolloutAnalysis) -> tuple[Keystrokes, Details]:
    video, published = rollout[VIDEO], _is_published(rollout)
    _require_keys(rollout)
    commands = rollout[COMMAND_FILES if published else COMMANDS_AS_RUN]
    keys, command_source = commands.keys(published)
    if published or has_whole_track(rollout):
        require_sound_track(rollout)
        frames, poses, source = rollout[TRACK].frames, rollout[TRACK].poses, rollout[TRACK].source
    else:
        require_followed(rollout)
        frames, poses, source = rollout[ODOMETRY].frames, rollout[ODOMETRY].poses.copy(), "estimated"
        poses[:, :3, 3] *= USUAL_DEPTH_METRES
    if not published:
        every = np.arange(frames[0], frames[-1] + 1)
        frames, poses = every, poses_at(every, frames, poses)
    settings = rollout.settings
    stated = Thresholds(
        settings.keystroke_moving_speed, settings.keystroke_axis_speed, settings.keystroke_looking_degrees
    )
    if not (found := keystrokes(poses, frames, keys, video.fps, published, stated)):
        raise NotApplicable("too_few_frames", f"{video.path}: no two poses are on consecutive frames.")
    details = {
        "intervals": len(found.rows),
        "moving_from_units_per_second": round(found.thresholds[0] * video.fps, 4),
        "looking_from_degrees_per_second": round(np.degrees(found.thresholds[1]) * video.fps, 3),
        "pose_source": source,
    }
    return found, details | command_details(commands, command_source)


KEYSTROKES = register(
    Input(
        name="keystrokes",
        make=_measure,
        needs=(COMMAND_FILES,),
        may_use=(TRACK, COMMANDS_AS_RUN),
        settings=KeystrokeSettings,
        announce=_announce,
        vet=_require_keys,
        checked=False,
    )
)


def _keystroke_metric(name: str, title: str, position: int, is_error: bool = False) -> Callable[[Any], Any]:
    return metric(
        name,
        title=title,
        position=position,
        backend="pose_keystrokes",
        needs=(KEYSTROKES,),
        settings=Settings,
        gated=False,
        experimental=False,
        normalization=Normalization(higher_is_better=False) if is_error else None,
        tolerance=0.01,
    )


def _scored(rollout: RolloutAnalysis, value: Callable[[Keystrokes], Score]) -> Score:
    found, details = rollout[KEYSTROKES]
    score = value(found)
    return Score(score.value, score.details | details)


def _error(found: Keystrokes, kind: int) -> Score:
    if not (parts := found.trajectory_error(kind)):
        raise NotApplicable("no_motion", f"The camera was not told to {('move', 'turn')[kind]}, and did not.")
    return Score(max(parts), {"trajectory_error": parts[0], "activity_error": parts[1]})


@_keystroke_metric("keystroke_strict_action_accuracy", "Keys (strict)", 20)
def strict_accuracy(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """The share of the frames in which the camera did just what the keys said."""
    return _scored(rollout, lambda found: Score(found.strict_accuracy()))


@_keystroke_metric("keystroke_partial_action_accuracy", "Keys (partial)", 21)
def partial_accuracy(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """How much the keys that were pressed and the motions that were made overlap, frame by frame."""
    return _scored(rollout, lambda found: Score(found.partial_accuracy()))


@_keystroke_metric("keystroke_natet", "Walking error", 22, is_error=True)
def walking_error(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """How far the camera strayed from a straight, steady walk the commanded way. Lower is better."""
    return _scored(rollout, lambda found: _error(found, 0))


@_keystroke_metric("keystroke_nater", "Turning error", 23, is_error=True)
def turning_error(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """How far the camera strayed from a steady turn the commanded way. Lower is better."""
    return _scored(rollout, lambda found: _error(found, 1))
