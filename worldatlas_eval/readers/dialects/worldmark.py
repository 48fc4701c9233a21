"""WorldMark's `action_protocol.txt`. A video named `<image>_<action id>` holds that id's keys one after the other."""

import re
from typing import Any

from worldatlas_eval.core.sample import cluster_of
from worldatlas_eval.readers.dialects.base import CommandFile, Dialect, Labels
from worldatlas_eval.readers.folder import stem_of
from worldatlas_eval.readers.guard import invalid

WORDS = {"l": "look_left", "r": "look_right"}
_LETTERS = re.compile(r"[wsadlr]{2,20}", re.IGNORECASE)
_DIAGONAL = re.compile(r"[ws][ad]|[ad][ws]", re.IGNORECASE)
_PROTOCOL_ROW = re.compile(r"^[ \t]*(\d{1,9}):[ \t]*([WSADLR]+)\b", re.MULTILINE)


def read(file: CommandFile) -> Labels | None:
    if not isinstance(file.content, str) or not (rows := _PROTOCOL_ROW.findall(file.content)):
        return None
    by_id = {int(number): letters for number, letters in rows}
    name = re.search(r"_(\d{1,9})$", cluster_of(stem_of(file.video)))
    if not name or int(name[1]) not in by_id:
        raise invalid(file.path, f"the name of {file.video} ends in none of its action ids, as 016_014.mp4 would.")
    return Labels(list(by_id[int(name[1])]), dialect="worldmark")


def sequence(action: Any, stated: bool) -> list[Any]:
    """None of WorldMark's own sequences is spelled like a diagonal, so `wd` casts no doubt on another tool's file."""
    if not isinstance(action, str) or not _LETTERS.fullmatch(letters := action.strip()):
        return [action]
    return [action] if _DIAGONAL.fullmatch(letters) and not stated else list(letters)


DIALECT = Dialect("worldmark", "`action_protocol.txt`", read, WORDS, sequence)
