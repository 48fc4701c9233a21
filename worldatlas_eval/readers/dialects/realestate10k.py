"""RealEstate10K's camera files: the video's address, then a row for each frame that ends in a world-to-camera pose."""

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.readers.dialects.base import CommandFile, Dialect, Poses
from worldatlas_eval.readers.poses import rigid
from worldatlas_eval.readers.tables import REALESTATE_COLUMNS, first_row_width, read_table


def read(file: CommandFile) -> Poses | None:
    if file.path.suffix != ".txt" or first_row_width(file.content) != REALESTATE_COLUMNS:
        return None
    table = read_table(file.path)
    limits.require_within(file.path, len(table), limits.POSE_ROWS, "poses")
    return Poses(np.linalg.inv(rigid(file.path, table[:, -12:].reshape(-1, 3, 4))))


DIALECT = Dialect("realestate10k", f"text with {REALESTATE_COLUMNS} numbers in a row", read)
