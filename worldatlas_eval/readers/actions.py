"""Action files, and where their first action ends."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.loops import steps_of
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.readers.guard import invalid, read_json
from worldatlas_eval.readers.key_names import words_of
from worldatlas_eval.readers.sidecars import RolloutFiles

MAX_LENGTH_RATIO = 1.4


@dataclass(frozen=True)
class Timeline:
    actions: list[Any]
    frames_per_action: float | None = None  # None if they share the video evenly
    from_devices: bool = False  # each action is a keyboard's row and a mouse's


def read_payload(files: RolloutFiles) -> dict[str, Any]:
    if not files.actions:
        return {}
    payload = read_json(Path(files.actions))
    if not isinstance(payload, dict | list):
        raise invalid(Path(files.actions), "expected a JSON object with `actions` or `frame_actions`.")
    return payload if isinstance(payload, dict) else {"actions": payload}


def read_timeline(files: RolloutFiles, frame_count: int) -> Timeline | None:
    payload, path = read_payload(files), Path(files.actions or "")
    spans_video = payload.get("spans_video") is True

    def listed(key: str) -> list[Any]:
        if not isinstance(value := payload.get(key) or [], list):
            raise invalid(path, f"`{key}` must be a list.")
        return value

    def frames_each(rows: int) -> float:
        """A kit's rows span the video, whatever rate the model generated at."""
        return (frame_count - 1) / (rows - 1) if spans_video and min(rows, frame_count) > 1 else 1

    if steps := listed("frame_actions"):
        return Timeline(steps, frames_each(len(steps)))
    if steps := listed("actions"):
        return Timeline(steps, None if spans_video else _frames_per_action(payload.get("frames_per_action"), path))
    devices = [listed("keyboard_condition"), listed("mouse_condition")]
    if length := max(map(len, devices)):
        held = [rows or [[]] for rows in devices]
        return Timeline(
            [[rows[min(frame, len(rows) - 1)] for rows in held] for frame in range(length)], frames_each(length), True
        )
    return None


def require_video_length(files: RolloutFiles, timeline: Timeline, frame_count: int) -> None:
    """A list of another length may stop early or late, or be at another rate, such as that of a model's latents."""
    covered = len(timeline.actions) * (timeline.frames_per_action or 0)
    if not covered or all(action == timeline.actions[0] for action in timeline.actions):
        return
    # One that ends as its last action begins is plainly meant to hold it.
    too_short = covered < frame_count / MAX_LENGTH_RATIO and timeline.actions[-1] == timeline.actions[-2]
    if too_short or covered > MAX_LENGTH_RATIO * frame_count:
        raise NotApplicable(
            "ambiguous_input",
            f"{files.actions}: its actions last {covered:g} frames, and the video has {frame_count}. Give them for the "
            'whole video, or add "spans_video": true to spread them over it.',
        )


def first_run_share(files: RolloutFiles, sample: Sample, frame_count: int) -> tuple[float, str]:
    """The share of the timeline that its first run of equal actions covers, and where the actions came from."""
    if timeline := read_timeline(files, frame_count):
        return _share(timeline, frame_count), "action_file"
    if steps := steps_of(sample):
        return _share(Timeline(list(steps)), frame_count), "camera_path" if sample.camera_path else "loop"
    raise NotApplicable(
        "missing_actions",
        f"No actions for {files.video}: give {Path(files.video).stem}_actions.json, a camera_path in the manifest, "
        "or a sample id that names its loop.",
    )


def _share(timeline: Timeline, frame_count: int) -> float:
    """The timeline is as long as the video: a short one holds its last action, and a long one is cut."""
    steps = list(map(_comparable, timeline.actions))
    change = next((index for index, step in enumerate(steps) if step != steps[0]), math.inf)
    first_run = change * (timeline.frames_per_action or math.ceil(frame_count / len(steps)))
    return first_run / frame_count if first_run < frame_count else 0.5


def _comparable(step: object) -> object:
    if isinstance(step, dict) and step.keys() & {"move", "view"}:
        return [_comparable(step.get("move")), _comparable(step.get("view"))]
    return words_of(step) if isinstance(step, str) else step


def _frames_per_action(value: Any, path: Path) -> float | None:
    if value is None:
        return None
    try:
        if 0 < (frames := float(value)) < math.inf:
            return frames
    except (TypeError, ValueError, OverflowError):
        pass
    raise invalid(path, f"`frames_per_action` must be a positive number, not {value!a:.40}.")
