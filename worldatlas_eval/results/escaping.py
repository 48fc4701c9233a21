"""Users' text stays text in CSV, Markdown and LaTeX."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

_LATEX = {
    **{mark: f"\\{mark}" for mark in "{}$&#_%"},
    **{mark: f"{{{mark}}}" for mark in "[]*!?'`"},  # after \\ or each other, these would be read as something else
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "{''}",
}
# LaTeX's default fonts have these accents, and these other letters.
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_LETTERS = dict(zip("ßæÆøØłŁœŒ", ("ss", "ae", "AE", "o", "O", "l", "L", "oe", "OE"), strict=True))


def csv_text(name: str) -> str:
    """Spreadsheets run a cell that starts like a formula."""
    return f"'{name}" if re.match(r"\s*[=+\-@]", name) else name


def csv_of(rows: Sequence[Mapping[str, object]]) -> str:
    """The columns are in the order in which the rows first have them."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: csv_text(cell) if type(cell) is str else cell for key, cell in row.items()} for row in rows)
    return text.getvalue()


def markdown_text(text: str) -> str:
    text = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is plain text already.
    return re.sub(r"[\\`*\[\]|~$@:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", lambda found: "\\" + found[0], text)


def markdown_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    cells = [[markdown_text(cell) for cell in row] for row in (columns, *rows)]
    cells.insert(1, ["---"] * len(columns))
    return [f"| {' | '.join(row)} |" for row in cells]


def latex_text(text: str) -> str:
    """It compiles under any engine with no package. A character that the fonts lack is written as its code point."""
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_character, unicodedata.normalize("NFC", " ".join(text.split())))))


def _latex_character(character: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", character))
    if character.isascii() and character.isprintable():
        return _LATEX.get(character, character)
    if character in _LETTERS:
        return f"{{\\{_LETTERS[character]}}}"
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"(U+{ord(character):04X})"
