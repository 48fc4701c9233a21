"""WBench's cases. Each of the `interactions` is one turn, and the turns share the video evenly."""

from typing import Any

from worldatlas_eval.core import limits
from worldatlas_eval.geometry.commands import KEYS
from worldatlas_eval.readers.dialects.base import CommandFile, Dialect, Timeline, key_rows
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.readers.key_names import Keys, UnknownAction, keys_named

WORDS = {"left": "look_left", "right": "look_right"}


def read(file: CommandFile) -> Timeline | None:
    if not isinstance(file.content, dict) or not (turns := file.content.get("interactions")):
        return None
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        raise invalid(file.path, "`interactions` must be a list of objects, each with an `action`.")
    limits.require_within(file.path, len(turns), limits.FRAMES, "interactions")
    keys = key_rows(_keys_of(turn, file) for turn in turns)
    settings = file.content.get("settings")
    if isinstance(settings, dict) and settings.get("perspective") == "third_person":
        # The camera circles its subject, so it steps to one side as it turns to the other.
        for turning, stepping in (("look_right", "left"), ("look_left", "right")):
            keys[:, KEYS.index(stepping)] |= keys[:, KEYS.index(turning)]
    return Timeline(keys)


def _keys_of(turn: dict[str, Any], file: CommandFile) -> Keys:
    """A turn of another type, such as an event, leaves the camera still."""
    if turn.get("type", "navigation") != "navigation":
        return frozenset()
    try:
        return keys_named(turn.get("action", turn.get("action_key")), WORDS)
    except UnknownAction as error:
        raise invalid(file.path, f"the navigation action {error} is none of WBench's.") from error


DIALECT = Dialect("wbench", "`interactions`", read, WORDS)
