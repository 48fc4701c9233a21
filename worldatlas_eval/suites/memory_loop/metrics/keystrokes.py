"""WorldAtlas's four keystroke metrics: whether the camera did, frame by frame, what the keys said."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.geometry.keystrokes import Keystrokes, keystrokes
from worldatlas_eval.geometry.tracks import poses_at
from worldatlas_eval.rollout.camera_path import expect_camera_path
from worldatlas_eval.suites.memory_loop.analysis import MemoryAnalysis

# The published thresholds are in metres, and a video's own motion is in scene depths.
USUAL_DEPTH_METRES = 3.0


@dataclass(frozen=True, kw_only=True)
class KeystrokeSettings(Settings):
    keystroke_rules: Literal["published", "fitted"]


def _is_published(rollout: MemoryAnalysis) -> bool:
    settings: Any = rollout.settings
    return bool(settings.keystroke_rules == "published")


def _check(rollout: MemoryAnalysis) -> None:
    rollout.commands.keys(_is_published(rollout))
    if _is_published(rollout) and not rollout.estimates_poses:
        _ = rollout.track


def _prepare(rollout: MemoryAnalysis) -> None:
    _check(rollout)
    if not _is_published(rollout):
        expect_camera_path(rollout)


def _measure(rollout: MemoryAnalysis) -> tuple[Keystrokes, Details]:
    _prepare(rollout)
    video, published = rollout.video, _is_published(rollout)
    keys, command_source = rollout.commands.keys(published)
    if published or rollout.has_whole_track:
        rollout.require_sound_track()
        frames, poses, source = rollout.track.frames, rollout.track.poses, rollout.track.source
    else:
        rollout.require_followed()
        frames, poses, source = rollout.survey.odometry.frames, rollout.survey.odometry.poses.copy(), "estimated"
        poses[:, :3, 3] *= USUAL_DEPTH_METRES
    if not published:
        every = np.arange(frames[0], frames[-1] + 1)
        frames, poses = every, poses_at(every, frames, poses)
    if not (found := keystrokes(poses, frames, keys, video.fps, published)):
        raise NotApplicable("too_few_frames", f"{video.path}: no two poses are on consecutive frames.")
    details = {
        "intervals": len(found.rows),
        "moving_from_units_per_second": round(found.thresholds[0] * video.fps, 4),
        "looking_from_degrees_per_second": round(np.degrees(found.thresholds[1]) * video.fps, 3),
        "pose_source": source,
    }
    return found, details | rollout.command_details(command_source)


def _keystroke_metric(name: str, title: str, position: int, is_error: bool = False) -> Callable[[Any], Any]:
    return metric(
        name,
        title=title,
        position=position,
        backend="pose_keystrokes",
        needs=("video", "poses if any", "command"),
        settings=KeystrokeSettings,
        gated=False,
        experimental=False,
        prepare=_prepare,
        check=_check,
        normalization=Normalization(higher_is_better=False) if is_error else None,
        tolerance=0.01,
    )


def _scored(rollout: MemoryAnalysis, value: Callable[[Keystrokes], Score]) -> Score:
    found, details = rollout.shared.get(_measure, lambda: _measure(rollout))
    score = value(found)
    return Score(score.value, score.details | details, estimated=details["pose_source"] == "estimated")


def _error(found: Keystrokes, kind: int) -> Score:
    if not (parts := found.trajectory_error(kind)):
        raise NotApplicable("no_motion", f"The camera was not told to {('move', 'turn')[kind]}, and did not.")
    return Score(max(parts), {"trajectory_error": parts[0], "activity_error": parts[1]})


@_keystroke_metric("keystroke_strict_action_accuracy", "Keys (strict)", 20)
def strict_accuracy(rollout: MemoryAnalysis, settings: KeystrokeSettings) -> Score:
    """The share of the frames in which the camera did just what the keys said."""
    return _scored(rollout, lambda found: Score(found.strict_accuracy()))


@_keystroke_metric("keystroke_partial_action_accuracy", "Keys (partial)", 21)
def partial_accuracy(rollout: MemoryAnalysis, settings: KeystrokeSettings) -> Score:
    """How much the keys that were pressed and the motions that were made overlap, frame by frame."""
    return _scored(rollout, lambda found: Score(found.partial_accuracy()))


@_keystroke_metric("keystroke_natet", "Walking error", 22, is_error=True)
def walking_error(rollout: MemoryAnalysis, settings: KeystrokeSettings) -> Score:
    """How far the camera strayed from a straight, steady walk the commanded way. Lower is better."""
    return _scored(rollout, lambda found: _error(found, 0))


@_keystroke_metric("keystroke_nater", "Turning error", 23, is_error=True)
def turning_error(rollout: MemoryAnalysis, settings: KeystrokeSettings) -> Score:
    """How far the camera strayed from a steady turn the commanded way. Lower is better."""
    return _scored(rollout, lambda found: _error(found, 1))
