"""HY-WorldPlay's pose strings, such as `w-3, right-1, d-4`, and its JSON of a pose for each latent."""

import re
from typing import Any

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.geometry.commands import KEY_VELOCITIES, poses_of
from worldatlas_eval.readers.dialects.base import CommandFile, Dialect, Poses, key_rows
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.readers.key_names import keys_named
from worldatlas_eval.readers.poses import rigid

# A held key's motion in one latent: the shift, then the turn.
LATENT_MOTION = np.repeat([0.08, np.radians(3)], 3)
WORDS = {"left": "look_left", "right": "look_right"}
# The tool drops the fraction of a count.
_STEP = re.compile(r"(w|a|s|d|up|down|left|right) *- *(\d{1,9})(?:\.\d*)?", re.IGNORECASE)


def read(file: CommandFile) -> Poses | None:
    content = file.content
    if isinstance(content, dict) and content and all(_is_pose(row) for row in content.values()):
        return _listed_poses(list(content.values()), file)
    if isinstance(content, dict):
        content = content.get("pose", content.get("actions"))
    if isinstance(content, list) and all(isinstance(step, str) for step in content):
        content = ",".join(content)
    return _pose_string(content, file) if isinstance(content, str) else None


def _is_pose(row: object) -> bool:
    return isinstance(row, dict) and "extrinsic" in row


def _listed_poses(rows: list[dict[str, Any]], file: CommandFile) -> Poses:
    """Despite their name, `extrinsic` matrices are camera-to-world."""
    limits.require_within(file.path, len(rows), limits.POSE_ROWS, "poses")
    # A writer that sorts keys puts "10" before "2".
    if all(re.fullmatch(r"[0-9]{1,9}", name) for name in file.content):
        rows = [file.content[name] for name in sorted(file.content, key=int)]
    try:
        matrices = np.array([row["extrinsic"] for row in rows], np.float64)
    except (TypeError, ValueError, OverflowError):
        matrices = np.zeros(0)
    if matrices.shape[1:] not in ((4, 4), (3, 4)):
        raise invalid(file.path, "each `extrinsic` must be a 4 x 4 matrix of numbers.")
    return Poses(rigid(file.path, matrices))


def _pose_string(text: str, file: CommandFile) -> Poses | None:
    parts = [part for piece in re.split(r"[,\n]", text) if (part := piece.strip(" \t\r'\""))]
    if not parts or not _STEP.fullmatch(parts[0]):
        return None
    names, latents = [], []
    for part in parts:
        if not (step := _STEP.fullmatch(part)):
            problem = "Each step is w, a, s, d, up, down, left or right, a dash, and a number of latents."
            raise invalid(file.path, f"{part!a:.40} is no step of a pose string. {problem}")
        names.append(step[1])
        latents.append(int(step[2]))
    limits.require_within(file.path, max(sum(latents), len(parts)), limits.POSE_ROWS, "latents")
    motions = key_rows(keys_named(name, WORDS) for name in names) @ KEY_VELOCITIES * LATENT_MOTION
    return Poses(poses_of(np.repeat(motions, latents, axis=0)))


DIALECT = Dialect("hy-worldplay", "a pose string such as `w-3, right-1`, or numbered `extrinsic` poses", read, WORDS)
