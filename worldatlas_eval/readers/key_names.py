"""From the words that action files use to the eight keys."""

import re
import unicodedata
from functools import lru_cache

_LOOKING = {"look", "turn", "pan", "tilt", "rotate", "yaw", "pitch", "camera", "cam", "view"}
_MOVING = {"go", "move", "walk", "strafe", "truck", "dolly", "step"}
_STILL = {"no", "noop", "none", "nothing", "idle", "stop", "stay", "still", "static", "wait"}
_NO_KEY = {"and", "the", "to", "op"} | _STILL
_WAYS = {
    **dict.fromkeys(("forward", "forwards", "ahead", "push", "in", "w"), "forward"),
    **dict.fromkeys(("back", "backward", "backwards", "pull", "out", "s"), "back"),
    **dict.fromkeys(("left", "a"), "left"),
    **dict.fromkeys(("right", "d"), "right"),
    "up": "look_up",
    "down": "look_down",
    "l": "look_left",
    "r": "look_right",
    "←": "look_left",
    "→": "look_right",
    "↑": "look_up",
    "↓": "look_down",
}


class UnknownAction(Exception):
    """A label that names no key."""


def words_of(label: str) -> tuple[str, ...]:
    """Case, spacing and punctuation mean nothing."""
    return tuple(re.findall(r"(?<![^\W_])-?\d+(?:\.\d+)?|[^\W_]+|[←→↑↓]", unicodedata.normalize("NFKC", label).lower()))


def keys_named(action: object, looking: bool = False) -> frozenset[str]:
    """The keys of a label, a list of labels, or an object with `move` and `view`."""
    if isinstance(action, dict) and action.keys() & {"move", "view"}:
        return _flat(action.get("move"), False) | _flat(action.get("view"), True)
    return _flat(action, looking)


def _flat(action: object, looking: bool) -> frozenset[str]:
    labels = action if isinstance(action, list) else [] if action is None else [action]
    if not all(isinstance(label, str) for label in labels):
        raise UnknownAction(f"{action!a:.40}")
    return frozenset().union(*(_keys_in(label, looking) for label in labels))


@lru_cache(maxsize=256)
def _keys_in(label: str, looking: bool) -> frozenset[str]:
    keys, words = set(), words_of(label)
    for word in words:
        if word in _LOOKING or word in _MOVING:
            looking = word in _LOOKING
        elif word in _WAYS or set(word) <= set("wasd"):
            for way in [_WAYS[word]] if word in _WAYS else map(_WAYS.__getitem__, word):
                keys.add(f"look_{way}" if looking and way in ("left", "right") else way)
        elif word not in _NO_KEY:
            raise UnknownAction(f"{label!a:.40}")
    if words and not keys and not _STILL.intersection(words):  # "turn", but not which way
        raise UnknownAction(f"{label!a:.40}")
    return frozenset(keys)
