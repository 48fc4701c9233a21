"""Text files of numbers: trajectories and clouds."""

import re
from pathlib import Path

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.readers.guard import invalid, reading

_SEPARATORS = str.maketrans(",;\"'", "    ")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_AXIS_NAME = re.compile(r"(?:[a-z]?|\w+[_.])([xyzw])", re.IGNORECASE)
# RealEstate10K's rows: a time, four intrinsics, two zeros and a 3 x 4 pose.
REALESTATE_COLUMNS = 19


def first_row_width(text: str) -> int:
    """How many cells the first line has that is all numbers. It looks only at the start of the text."""
    rows = (line.translate(_SEPARATORS).split() for line in text[:4096].splitlines())
    return next((len(cells) for cells in rows if len(cells) > 1 and all(map(_NUMBER.fullmatch, cells))), 0)


def read_table(path: Path, max_bytes: int = limits.SIDECAR_TEXT_BYTES) -> Floats:
    """Rows of numbers. Blank lines, # comments and headings above the first row are passed over."""
    with reading(path, "UTF-8 text", max_bytes):
        text = path.read_text("utf-8-sig")
    values: list[float] = []
    width = 0
    for number, line in enumerate(text.splitlines(), 1):
        if "," in line and re.search(r"\d,\d+[\s;]+[-+]?\d+,\d", line):
            raise invalid(path, f"line {number} has decimal commas. Write numbers with a point.")
        cells = line.partition("#")[0].translate(_SEPARATORS).split()
        # A damaged first row must not pass for a heading: every later row would move up a frame.
        if not width and (not cells or 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) < len(cells)):
            _require_usual_order(path, number, line)
            continue
        if not cells or (
            not width and len(cells) >= 8 and cells == list(map(str, range(len(cells))))
        ):  # pandas' heading
            continue
        width = width or len(cells)
        if len(cells) != width:
            raise invalid(path, f"line {number} has {len(cells)} values, and the lines above it have {width}.")
        try:
            values += map(float, cells)
        except ValueError as error:
            raise invalid(path, f"line {number}: {str(error)[:80]}.") from error
    if not values:
        raise invalid(path, "has no rows of numbers.")
    return np.array(values).reshape(-1, width)


def _require_usual_order(path: Path, number: int, heading: str) -> None:
    names = heading.replace("#", " ").translate(_SEPARATORS).split()
    axes = "".join(found[1].lower() for name in names if (found := _AXIS_NAME.fullmatch(name)))
    if (len(axes) == 3 and sorted(axes) == list("xyz") != list(axes)) or (len(axes) == 7 and axes != "xyzxyzw"):
        raise invalid(path, f"line {number} names its columns in another order than x y z (and then qx qy qz qw).")
