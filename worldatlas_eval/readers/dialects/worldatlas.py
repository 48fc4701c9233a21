"""WorldAtlas's action files, whose keyboard and mouse rows are Matrix-Game's. A kit's are in this layout too."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import NotApplicable, unknown_name
from worldatlas_eval.core.sample import DIALECT_NAMES, DialectName, dialect_spelling
from worldatlas_eval.readers.dialects.base import CommandFile, Dialect, Labels, Poses, Script, Timeline
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.readers.named_files import confined
from worldatlas_eval.readers.poses import read_matrices

PRESSED_ABOVE = 0.5
_LENGTH_FIELDS = ("frames", "num_frames")
# These say how long or how far an action goes, in a unit that nothing settles. Passing over them would misread it.
_UNREAD_FIELDS = {"duration", "seconds", "length", "count", "repeat", "steps", "latents", "start", "end"}
_UNREAD_FIELDS |= {"start_frame", "end_frame", "angle", "degrees"}

WORDS = {
    "left": "left",
    "right": "right",
    "i": "look_up",
    "k": "look_down",
    "j": "look_left",
    "l": "look_right",
    **dict.fromkeys(("fixed", "nomove", "stationary"), ""),
    "yaw plus": "look_right",
    "yaw minus": "look_left",
    "pitch plus": "look_up",
    "pitch minus": "look_down",
    "camera l": "look_left",
    "camera r": "look_right",
    "camera ul": "look_up look_left",
    "camera ur": "look_up look_right",
    "camera dl": "look_down look_left",
    "camera dr": "look_down look_right",
}


def read(file: CommandFile) -> Script | None:
    """In WorldAtlas's order. Beside rows, `actions` may be a mere placeholder."""
    payload = {"actions": file.content} if isinstance(file.content, list) else file.content
    if not isinstance(payload, dict):
        return None
    if payload.get("camera_npz"):
        archive = confined(payload["camera_npz"], file.path, file.model_folder, or_beside=True)
        return Poses(read_matrices(archive, "extrinsics_c2w"))

    def listed(key: str) -> list[Any]:
        if not isinstance(rows := payload.get(key) or [], list):
            raise invalid(file.path, f"`{key}` must be a list.")
        limits.require_within(file.path, len(rows), limits.FRAMES, f"rows of `{key}`")
        return rows

    spans_video = payload.get("spans_video") is True

    def frames_a_row(rows: int) -> float:
        """A kit's rows span the video, whatever rate the model generated at."""
        return (file.frame_count - 1) / (rows - 1) if spans_video and min(rows, file.frame_count) > 1 else 1.0

    keyboard, mouse = listed("keyboard_condition"), listed("mouse_condition")
    if count := max(len(keyboard), len(mouse)):
        buttons, looks = _device_rows(keyboard, count, 4, file.path), _device_rows(mouse, count, 2, file.path)
        pitch, yaw = looks.T
        keys = np.column_stack([buttons > PRESSED_ABOVE, yaw < 0, yaw > 0, pitch > 0, pitch < 0])
        return Timeline(keys, np.full(count, frames_a_row(count)), looks)
    usual: float | None
    if rows := listed("frame_actions"):
        usual = frames_a_row(len(rows))
    elif rows := listed("actions"):
        usual = None if spans_video else _frames(payload.get("frames_per_action"), "frames_per_action", file.path)
    else:
        return None
    lengths = _lengths(rows, usual, file, spans_video)
    actions = [row["action"] if isinstance(row, dict) and "action" in row else row for row in rows]
    return Labels(actions, lengths, _dialect(payload.get("dialect"), file.path))


def _device_rows(rows: list[Any], count: int, width: int, path: Path) -> Floats:
    """(count, width). A device with fewer rows than the other holds its last."""
    try:
        table = np.array(rows or [[]], np.float64)
    except (TypeError, ValueError, OverflowError):
        table = np.zeros(0)
    if table.ndim != 2 or not (np.abs(table) < 1e30).all():
        raise invalid(path, "`keyboard_condition` and `mouse_condition` must be rows of numbers, all of one length.")
    return np.pad(table, ((0, 0), (0, width)))[np.arange(count).clip(max=len(table) - 1), :width]


def _lengths(rows: list[Any], usual: float | None, file: CommandFile, spans_video: bool) -> Floats | None:
    own = [_own_length(row, file.path) if isinstance(row, dict) else None for row in rows]
    if not any(own):
        return np.full(len(rows), usual) if usual else None
    if not all(own) and (spans_video or not usual):
        raise invalid(file.path, "only some of its actions say how many `frames` they last. Give it for each.")
    lengths = np.array([length or usual for length in own], np.float64)
    return lengths / lengths.sum() * (file.frame_count - 1) if spans_video else lengths


def _own_length(row: dict[str, Any], path: Path) -> float | None:
    for name in _LENGTH_FIELDS:
        if row.get(name) is not None:
            return _frames(row[name], name, path)
    if unread := sorted(_UNREAD_FIELDS & row.keys()):
        message = f"{path}: an action has `{unread[0]}`, which wa-eval does not read. Give its length as `frames`."
        raise NotApplicable("ambiguous_input", message)
    return None


def _frames(value: Any, name: str, path: Path) -> float | None:
    if value is None:
        return None
    try:
        frames = float(value)
    except (TypeError, ValueError, OverflowError):
        frames = math.nan
    if not 0 < frames < 1e30:
        raise invalid(path, f"`{name}` must be a positive number, not {value!a:.40}.")
    return frames


def _dialect(value: object, path: Path) -> DialectName | None:
    if not value:
        return None
    for name in DIALECT_NAMES:
        if name == dialect_spelling(str(value)):
            return name
    raise invalid(path, unknown_name("dialect", f"{value!s:.40}", DIALECT_NAMES))


DIALECT = Dialect(
    "worldatlas", "`actions`, `frame_actions`, or `keyboard_condition` and `mouse_condition`", read, WORDS
)
