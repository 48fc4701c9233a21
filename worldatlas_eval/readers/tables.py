"""Text files of numbers: trajectories and clouds."""

import re
from pathlib import Path

import numpy as np

from worldatlas_eval import limits
from worldatlas_eval.arrays import Floats
from worldatlas_eval.readers.guard import invalid, reading

_SEPARATORS = str.maketrans(",;\"'", "    ")
_STARTS_WITH_NUMBER = re.compile(r"\s*[-+]?(\d|\.\d|nan\b|inf\b)", re.IGNORECASE)


def read_table(path: Path, max_bytes: int = limits.SIDECAR_TEXT_BYTES) -> Floats:
    """Rows of numbers. Blank lines, # comments and headings above the first row are passed over."""
    with reading(path, "UTF-8 text", max_bytes):
        text = path.read_text("utf-8-sig")
    values: list[float] = []
    width = 0
    for number, line in enumerate(text.splitlines(), 1):
        if "," in line and re.search(r"\d,\d+[\s;]+[-+]?\d+,\d", line):
            raise invalid(path, f"line {number} has decimal commas. Write numbers with a point.")
        line = line.partition("#")[0].translate(_SEPARATORS)
        if not (cells := line.split()) or not (width or _STARTS_WITH_NUMBER.match(line)):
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
