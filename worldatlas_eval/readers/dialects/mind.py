"""MIND's `action.json`: a row for each frame of the ground truth, of which a model generates those from `mark_time`."""

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.readers.dialects.base import CommandFile, Dialect, Timeline
from worldatlas_eval.readers.guard import invalid

# In the order of the eight keys. As in MIND's code, 1 is the first of a pair, 2 the second and 0 neither.
AXES = ("ws", "ad", "lr", "ud")
WORDS = {"left": "left", "right": "right"}


def read(file: CommandFile) -> Timeline | None:
    rows = file.content.get("data") if isinstance(file.content, dict) else None
    if not (isinstance(rows, list) and rows and isinstance(rows[0], dict) and rows[0].keys() >= set(AXES)):
        return None
    limits.require_within(file.path, len(rows), limits.FRAMES, "rows")
    for number, row in enumerate(rows):
        if not isinstance(row, dict) or any(row.get(axis) not in (0, 1, 2) for axis in AXES):
            raise invalid(file.path, f"row {number} of `data` must have {', '.join(AXES)}, each 0, 1 or 2.")
    context = file.content.get("mark_time", 0)
    if type(context) is not int or not 0 <= context < len(rows):
        raise invalid(file.path, f"`mark_time` must be a frame from 0 to {len(rows) - 1}, not {context!a:.40}.")
    # The ground truth still has its context, and so may a model's video. Its length tells.
    has_context = file.frame_count > len(rows) - context / 2
    codes = np.array([[row[axis] for axis in AXES] for row in rows[0 if has_context else context :]])
    return Timeline((codes[:, :, None] == (1, 2)).reshape(len(codes), -1), np.ones(len(codes)))


DIALECT = Dialect("mind", "`data` with `ws`, `ad`, `ud` and `lr`", read, WORDS)
