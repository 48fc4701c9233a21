"""The words that mean the same keys in every tool. Anything else is a dialect's word, or is refused."""

import itertools
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeAlias

Keys: TypeAlias = frozenset[str]
# From a phrase, as `phrases_of` spells it, to the names of its keys with spaces between.
Vocabulary: TypeAlias = Mapping[str, str]

# No real label comes near this many characters, and parsing a longer one would only take time.
LONGEST_LABEL = 200
OPPOSITES = (("forward", "back"), ("left", "right"), ("look_left", "look_right"), ("look_up", "look_down"))
_WASD = {"w": "forward", "a": "left", "s": "back", "d": "right"}
_ALONG = {
    **dict.fromkeys(("forward", "forwards", "ahead", "straight ahead"), "forward"),
    **dict.fromkeys(("back", "backward", "backwards"), "back"),
}
_SIDEWAYS = {f"{lead}{side}": side for side in ("left", "right") for lead in ("", "to the ")}
_DIAGONALS = {f"{word} {side}": f"{key} {side}" for word, key in _ALONG.items() for side in ("left", "right")}
_VERTICAL = {"up": "look_up", "down": "look_down"}
_YAWS = {word: f"look_{side}" for word, side in _SIDEWAYS.items()}
_SLANTS = {f"{word} {side}": f"{key} look_{side}" for word, key in _VERTICAL.items() for side in ("left", "right")}
_STILL = ("no op", "noop", "none", "nothing", "idle", "stop", "stay", "still", "stay still", "static", "wait")
_WALK = ("go", "move", "walk", "step", "strafe", "truck", "dolly", "walk a step", "move a step", "take a step")


def _after(verbs: tuple[str, ...], ways: Vocabulary) -> Vocabulary:
    return {f"{verb} {way}": keys for verb in verbs for way, keys in ways.items()}


def _of_camera(*verbs: str) -> tuple[str, ...]:
    forms = ("{}", "{} camera", "{} the camera", "camera {}")
    return tuple(form.format(verb) for verb in verbs for form in forms)


_LOOKS: Vocabulary = {
    **_after(
        ("look", "camera", "cam", "view", *_of_camera("turn", "pan", "rotate")), {**_YAWS, **_VERTICAL, **_SLANTS}
    ),
    **_after(_of_camera("yaw"), _YAWS),
    **_after(_of_camera("tilt", "pitch"), _VERTICAL),
}
_MOVES: Vocabulary = {**_ALONG, **_DIAGONALS, **_after(_WALK, {**_ALONG, **_SIDEWAYS, **_DIAGONALS})}
_SHARED: Vocabulary = {
    **dict.fromkeys((*_STILL, "no move", "no action", "no turn"), ""),
    **_MOVES,
    # Only along the view: "move camera left" is said of turning too.
    **_after(("camera", *_of_camera("move")), _ALONG),
    **dict.fromkeys(("push", "push in", "push forward", "dolly in"), "forward"),
    **dict.fromkeys(("pull", "pull out", "pull back", "dolly out"), "back"),
    **_LOOKS,
    **_VERTICAL,
    **_SLANTS,
    "left turn": "look_left",
    "right turn": "look_right",
    "←": "look_left",
    "→": "look_right",
    "↑": "look_up",
    "↓": "look_down",
    **{
        "".join(letters): " ".join(map(_WASD.__getitem__, letters))
        for count in range(1, len(_WASD) + 1)
        for letters in itertools.permutations(_WASD, count)
    },
}
_CAMERA_WORDS = {word for phrase in _SHARED for word in phrase.split()} | {"l", "r", "around", "then"}
# In an object, the field says which of the two a bare direction is.
_FIELD_VERBS = {"move": "move", "view": "look"}
_BARE_WAYS = {*_ALONG, *_SIDEWAYS, *_VERTICAL}


class UnknownAction(Exception):
    """A label that names no key."""


class UnsureAction(UnknownAction):
    """A label that speaks of the camera's motion, and could mean more than one."""


@lru_cache(maxsize=256)
def phrases_of(label: str) -> tuple[str, ...]:
    """The parts of a label that hold at once. Case, spacing and other punctuation mean nothing."""
    text = unicodedata.normalize("NFKC", label).lower()
    text = re.sub(
        r"(yaw|pitch)[ _]?([+-])(?! ?\w)", lambda sign: sign[1] + (" plus" if sign[2] == "+" else " minus"), text
    )
    # An arrow is a phrase by itself. Other symbols are kept as words, so that none is dropped unread.
    parts = re.split(r"[+,&]|(?<![^\W_])and(?![^\W_])|([←→↑↓])", text)
    words = (re.findall(r"[^\W_]+|[<>^;]|[^\w\s\x00-\x7f·]", part) for part in parts if part)
    return tuple(" ".join(phrase) for phrase in words if phrase)


def keys_named(action: object, own_words: Vocabulary | None = None) -> Keys:
    """The keys of a label, a list of labels, or an object with `move` and `view`. `own_words` are a dialect's."""
    phrases = phrases_in(action)
    meanings = [_meaning(phrase, own_words or {}) for phrase in phrases]
    keys = frozenset(key for meaning in meanings for key in (meaning or "").split())
    if None in meanings:
        about_camera = _CAMERA_WORDS.issuperset(word for phrase in phrases for word in phrase.split())
        raise (UnsureAction if about_camera else UnknownAction)(f"{action!a:.60}")
    # "Turn right, turn left" is likelier one after the other than both at once. Two held keys are just that.
    if any(map(keys.issuperset, OPPOSITES)) and not _WASD.keys() >= set("".join(phrases)):
        raise UnsureAction(f"{action!a:.60}")
    return keys


def phrases_in(action: object) -> tuple[str, ...]:
    if isinstance(action, dict) and action.keys() & _FIELD_VERBS.keys():
        return tuple(
            f"{verb} {phrase}" if phrase in _BARE_WAYS else phrase
            for field, verb in _FIELD_VERBS.items()
            for phrase in _listed_phrases(action.get(field))
        )
    return _listed_phrases(action)


def _listed_phrases(action: object) -> tuple[str, ...]:
    labels = action if isinstance(action, list) else [] if action is None else [action]
    if not all(isinstance(label, str) and len(label) <= LONGEST_LABEL for label in labels):
        raise UnknownAction(f"{action!a:.60}")
    return tuple(phrase for label in labels for phrase in phrases_of(label))


def _meaning(phrase: str, own_words: Vocabulary) -> str | None:
    """A phrase may also be a move and then a look, as in forward_turn_left, or keys with spaces between."""
    if (whole := own_words.get(phrase, _SHARED.get(phrase))) is not None:
        return whole
    words = phrase.split()
    if _WASD.keys() >= set(words):
        return " ".join(map(_WASD.__getitem__, words))
    for cut in range(1, len(words)):
        move, look = " ".join(words[:cut]), " ".join(words[cut:])
        if move in _MOVES and look in _LOOKS:
            return f"{_MOVES[move]} {_LOOKS[look]}"
    return None
