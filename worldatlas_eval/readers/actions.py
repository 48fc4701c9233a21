"""Commanded actions, of which only one thing matters here: where the first action ends."""

import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.readers.guard import invalid, read_json
from worldatlas_eval.readers.sidecars import RolloutFiles


def read_payload(files: RolloutFiles) -> dict[str, Any]:
    if not files.actions:
        return {}
    payload = read_json(Path(files.actions))
    if not isinstance(payload, dict | list):
        raise invalid(Path(files.actions), "expected a JSON object with `actions` or `frame_actions`.")
    return payload if isinstance(payload, dict) else {"actions": payload}


def first_run_share(
    files: RolloutFiles, sample: Sample, loop_steps: Sequence[str] | None, frame_count: int
) -> tuple[float, str]:
    """The share of the timeline that its first run of equal actions covers, and where the actions came from."""
    path = Path(files.actions or "")
    if timeline := _timeline(read_payload(files), path):
        return _share(*timeline, frame_count), "action_file"
    if sample.camera_path:
        return _share(sample.camera_path, None, frame_count), "camera_path"
    if loop_steps:
        return _share(loop_steps, None, frame_count), "loop"
    raise NotApplicable(
        "missing_actions",
        f"No actions for {files.video}: give {Path(files.video).stem}_actions.json, a camera_path in the manifest, "
        "or a sample id that names its loop.",
    )


def _share(steps: Sequence[object], frames_per_step: float | None, frame_count: int) -> float:
    """The timeline is as long as the video: a short one holds its last action, and a long one is cut."""
    change = next((index for index, step in enumerate(steps) if step != steps[0]), None)
    first_run = math.inf if change is None else change * (frames_per_step or math.ceil(frame_count / len(steps)))
    return first_run / frame_count if first_run < frame_count else 0.5


def _timeline(payload: dict[str, Any], path: Path) -> tuple[list[object], float | None] | None:
    def listed(key: str) -> list[Any]:
        if not isinstance(value := payload.get(key) or [], list):
            raise invalid(path, f"`{key}` must be a list.")
        return value

    if steps := listed("frame_actions"):
        return [_action(step) for step in steps], 1
    if steps := listed("actions"):
        return [_action(step) for step in steps], _frames_per_action(payload.get("frames_per_action"), path)
    if devices := [rows for key in ("keyboard_condition", "mouse_condition") if (rows := listed(key))]:
        length = max(map(len, devices))
        return [[rows[min(frame, len(rows) - 1)] for rows in devices] for frame in range(length)], 1
    return None


def _action(step: object) -> object:
    if isinstance(step, dict) and step.keys() & {"move", "view"}:
        return [_action(step.get("move")), _action(step.get("view"))]
    return unicodedata.normalize("NFKC", step).strip().lower() if isinstance(step, str) else step


def _frames_per_action(value: Any, path: Path) -> float | None:
    if value is None:
        return None
    try:
        if 0 < (frames := float(value)) < math.inf:
            return frames
    except (TypeError, ValueError, OverflowError):
        pass
    raise invalid(path, f"`frames_per_action` must be a positive number, not {value!a:.40}.")
