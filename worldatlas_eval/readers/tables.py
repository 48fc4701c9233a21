"""Text files of numbers: trajectories and clouds."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.readers.guard import invalid, reading

# RealEstate10K's rows: a time, four intrinsics, two zeros and a 3 x 4 pose.
REALESTATE_COLUMNS = 19
_SEPARATORS = str.maketrans(",;\"'", "    ")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_AXIS_NAME = re.compile(r"(?:[a-z]?|\w+[_.])([xyzw])", re.IGNORECASE)
# Such as #N/A, #DIV/0! and #NAME?, in any language, and the #### of a narrow column. They would pass for comments.
_SPREADSHEET_ERROR = re.compile(
    r"(?<![^\s,;\"'])#(N/[ADVB]|NV|[¡¿]?[A-ZÀ-Ü/0_]{3,12}[!?]|#{2,}(?=[,;\t]))(?![^\s,;\"'])"
)
_UNIT = re.compile(r"\s*(\[[^\]]{0,20}\]|\([^)]{0,20}\))")


@dataclass(frozen=True)
class Table:
    path: Path
    values: Floats  # an empty cell is NaN
    names: list[str] | None  # of the columns, in lower case, if a heading has one for each
    headings: dict[int, str]  # the lines above the first row, by their numbers

    def in_usual_order(self) -> Floats:
        """The values, for a reader that goes by the columns' places."""
        for number, heading in self.headings.items():
            axes = _axes(heading)
            if (len(axes) == 3 and sorted(axes) == list("xyz") != list(axes)) or (len(axes) == 7 and axes != "xyzxyzw"):
                problem = f"line {number} names its columns in another order than x y z (and then qx qy qz qw)."
                raise invalid(self.path, problem)
        return self.values


def first_row_width(text: str) -> int:
    """How many cells the first line has that is all numbers. It looks only at the start of the text."""
    rows = (line.translate(_SEPARATORS).split() for line in text[:4096].splitlines())
    return next((len(cells) for cells in rows if len(cells) > 1 and all(map(_NUMBER.fullmatch, cells))), 0)


def read_table(path: Path, max_bytes: int = limits.SIDECAR_TEXT_BYTES) -> Floats:
    return read_named_table(path, max_bytes).in_usual_order()


def read_named_table(path: Path, max_bytes: int = limits.SIDECAR_TEXT_BYTES) -> Table:
    """Rows of numbers. Blank lines, # comments and headings above the first row are passed over."""
    with reading(path, "UTF-8 text", max_bytes):
        text = path.read_text("utf-8-sig")
    values: list[float] = []
    headings: dict[int, str] = {}
    width = least_width = 0
    worded: list[int] = []
    for number, line in enumerate(text.splitlines(), 1):
        _require_plain_numbers(path, number, line)
        cells = _cells(line.partition("#")[0])
        if not width and _is_heading(cells):
            headings[number] = line
            continue
        if not any(cells):
            continue
        # Spreadsheets add empty cells to the end of a row, or leave them out.
        filled = max(place for place, cell in enumerate(cells, 1) if cell)
        if not width:
            width, least_width = len(cells), filled
            worded = _worded_columns(cells, headings)
        if filled > width or len(cells) < least_width:
            raise invalid(path, f"line {number} has {filled} values, and the lines above it have {least_width}.")
        cells = (cells + [""] * width)[:width]
        for place in worded:
            cells[place] = ""
        try:
            values += (float(cell or "nan") for cell in cells)
        except ValueError as error:
            raise invalid(path, f"line {number}: {str(error)[:80]}.") from error
    if not values:
        raise invalid(path, "has no rows of numbers.")
    table = np.array(values).reshape(-1, width)
    used = np.flatnonzero(~np.isnan(table).all(axis=0))
    return Table(path, table[:, used], _names(headings, width, used.tolist()), headings)


def _require_plain_numbers(path: Path, number: int, line: str) -> None:
    if "," in line and re.search(r"\d,\d+[\s;]+[-+]?\d+,\d", line):
        raise invalid(path, f"line {number} has decimal commas. Write numbers with a point.")
    if "#" in line and (error := _SPREADSHEET_ERROR.search(line)) and error.start() == line.index("#"):
        raise invalid(path, f"line {number} has the spreadsheet error {error[0]}. Mend the cell, or write nan in it.")


def _cells(line: str) -> list[str]:
    """Only commas and semicolons can set off an empty cell."""
    fields = re.split(r"[,;]", line.replace('"', " ").replace("'", " "))
    return [cell for field in fields for cell in field.split() or [""]]


def _is_heading(cells: list[str]) -> bool:
    """A damaged first row must not pass for one: every later row would move up a frame."""
    filled = list(filter(None, cells))
    numbered_by_pandas = len(filled) >= 8 and filled == list(map(str, range(len(filled))))
    return not filled or numbered_by_pandas or 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) < len(filled)


def _worded_columns(first_row: list[str], headings: dict[int, str]) -> list[int]:
    """Those of text, such as a file name, under a heading that names no axis or time. They are passed over."""
    filled = [(place, cell) for place, cell in enumerate(first_row) if cell]
    names = _names(headings, len(first_row), [place for place, _ in filled]) or []
    return [
        place
        for (place, cell), name in zip(filled, names, strict=False)
        if not _NUMBER.fullmatch(cell) and not _axes(name) and not re.match(r"ts?$|time|stamp|sec|frame", name)
    ]


def _axes(heading: str) -> str:
    names = _UNIT.sub("", heading).replace("#", " ").translate(_SEPARATORS).split()
    return "".join(found[1].lower() for name in names if (found := _AXIS_NAME.fullmatch(name)))


def _names(headings: dict[int, str], width: int, used: list[int]) -> list[str] | None:
    """From the heading that has most names of axes: another may be a title, or give the units."""
    for heading in sorted(headings.values(), key=lambda line: -len(_axes(line))):
        plain = _UNIT.sub("", heading.lower()).lstrip("#% ")
        for names in (re.split(r"[,;\t]", plain), plain.translate(_SEPARATORS).split()):
            if used and used[-1] < len(names) and any(names) and not any(name.strip() for name in names[width:]):
                return [names[place].strip(" \"'") for place in used]
    return None
