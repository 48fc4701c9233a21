"""Trajectories in text: TUM's rows, KITTI's, and columns that a heading names."""

import re
from pathlib import Path

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.readers.tables import REALESTATE_COLUMNS, Table, read_named_table

# float16 and short text leave about 1e-3. Anything worse is a scale, a shear or the wrong layout.
ROTATION_TOLERANCE = 0.01
_TIME = re.compile(r"t|ts|(time|timestamp|stamp|seconds?|secs?)([_. ]\w+)?|time ?stamps?")
_FRAME = re.compile(r"frames?([_. ]?(id|idx|index|number|no))?")
_POSITION = r"(|t|p|p_\w+|(.*[_. ])?(pos|position|trans|translation|loc|location|cam|camera))[_. ]?"
_QUATERNION = r"(q_\w+|(.*[_. ])?(q|quat|quaternion|orientation|rot|rotation))[_. ]?"


def read_trajectory(path: Path) -> tuple[Floats, Floats | None]:
    """(N, 3 or 4, 4) matrices, and each row's time if it has one. A row in which tracking was lost has NaN."""
    table = read_named_table(path)
    limits.require_within(path, len(table.values), limits.POSE_ROWS, "poses")
    rows = _by_name(table)
    if rows is None:
        rows = table.in_usual_order()
        if rows.shape[1] in (12, 16):
            return rows.reshape(len(rows), -1, 4), None
        if rows.shape[1] == REALESTATE_COLUMNS:
            raise invalid(
                path, "it is RealEstate10K's, which is read as a command. Name it <stem>_commanded_poses.txt."
            )
        if rows.shape[1] != 8:
            raise invalid(path, f"rows have {rows.shape[1]} numbers; expected 8 (TUM) or 12 (KITTI).")
    return _matrices(path, rows[:, -7:]), rows[:, 0] if rows.shape[1] == 8 else None


def _by_name(table: Table) -> Floats | None:
    """The time if there is one, the position and the quaternion, in TUM's order. None unless the names tell them."""

    def columns(pattern: str | re.Pattern[str]) -> list[int]:
        return [place for place, name in enumerate(table.names or ()) if re.fullmatch(pattern, name[:100])]

    found = [columns(_POSITION + axis) for axis in "xyz"] + [columns(_QUATERNION + axis) for axis in "xyzw"]
    if sum(not places for places in found) == 1:
        lacking = ("x", "y", "z", "qx", "qy", "qz", "qw")[found.index([])]
        raise invalid(table.path, f"its columns are named, and none has numbers for {lacking}.")
    if any(len(places) != 1 for places in found):
        return None
    order = [places[0] for places in found]
    others = [place for place in range(table.values.shape[1]) if place not in order]
    # In a table of TUM's width, the remaining column is the time under any name.
    times = columns(_TIME) or columns(_FRAME) or (others if len(others) == 1 else [])
    return table.values[:, times[:1] + order]


def _matrices(path: Path, rows: Floats) -> Floats:
    from scipy.spatial.transform import Rotation

    known = np.flatnonzero((np.abs(rows) < 1e30).all(axis=1))
    if len(odd := known[np.abs(np.linalg.norm(rows[known, 3:], axis=1) - 1) > ROTATION_TOLERANCE]):
        problem = "does not end in a unit quaternion (time tx ty tz qx qy qz qw)"
        raise invalid(path, f"pose {odd[0]} {problem} ({len(odd)} of {len(rows)} poses).")
    matrices = np.full((len(rows), 3, 4), np.nan)
    if len(known):
        matrices[known] = np.concatenate(
            [Rotation.from_quat(rows[known, 3:]).as_matrix(), rows[known, :3, None]], axis=2
        )
    return matrices
