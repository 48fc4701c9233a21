"""A camera path as the two files that generation scripts read."""

import io
from collections.abc import Sequence

import msgspec
import numpy as np

from worldatlas_eval.core.sample import DialectName
from worldatlas_eval.geometry.commands import KEYS, keys_of, poses_of
from worldatlas_eval.readers.commands import path_velocities


def command_files(
    steps: Sequence[str], frame_count: int, fps: float, dialect: DialectName | None = None
) -> dict[str, bytes]:
    """By the end of their names."""
    velocities = path_velocities(steps, frame_count, dialect)
    poses = io.BytesIO()
    np.save(poses, poses_of(velocities))
    # Row i takes frame i to frame i + 1. The last frame holds its keys, so that there is a row for each.
    velocities = np.vstack([velocities, velocities[-1]])
    keys = keys_of(velocities)

    def label(row: Sequence[bool], names: Sequence[str]) -> str:
        return " and ".join(name for name, pressed in zip(names, row, strict=True) if pressed) or "none"

    actions = {
        "fps": fps,
        "spans_video": True,
        "camera_path": steps,
        "frame_actions": [
            {"move": label(row[:4], KEYS[:4]), "view": label(row[4:], KEYS[4:])} for row in keys.tolist()
        ],
        "keyboard_condition": keys[:, :4].astype(int).tolist(),
        "mouse_condition": np.degrees(velocities[:, 3:5]).round(6).tolist(),
    }
    return {"_commanded_poses.npy": poses.getvalue(), "_actions.json": msgspec.json.encode(actions) + b"\n"}
