"""From labels to keys, in the dialect that was stated, or in any as long as the choice changes nothing."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.sample import DialectName
from worldatlas_eval.geometry.commands import KEYS
from worldatlas_eval.readers.dialects import hy_worldplay, mind, realestate10k, wbench, worldatlas, worldmark
from worldatlas_eval.readers.dialects.base import Dialect, Labels, Timeline, key_rows
from worldatlas_eval.readers.key_names import Keys, UnknownAction, UnsureAction, keys_named

# In the order in which their layouts are tried. WorldAtlas's is the loosest.
DIALECTS: dict[DialectName, Dialect] = {
    module.DIALECT.name: module.DIALECT for module in (wbench, mind, hy_worldplay, worldmark, realestate10k, worldatlas)
}
Reading = tuple[Keys, ...]  # of one label: the keys that it holds, one set after the other


def timeline_of(labels: Labels, stated: DialectName | None, origin: str) -> Timeline:
    """Raises UnknownAction for a label that is not about the camera at all. `origin` names the labels in messages."""
    spellings = list(map(repr, labels.actions))
    distinct = dict(zip(spellings, labels.actions, strict=True))
    try:
        readings = _readings(list(distinct.values()), labels.dialect or stated, origin)
    except UnsureAction as error:
        raise NotApplicable(
            "ambiguous_input",
            f"{origin}: the action {error} could mean more than one motion, or one that no key makes. Write it with "
            "forward, back, strafe left, strafe right, turn left, turn right, look up, look down or none.",
        ) from error
    by_spelling = dict(zip(distinct, readings, strict=True))
    steps = [by_spelling[spelling] for spelling in spellings]
    keys, counts = key_rows(keys for step in steps for keys in step), np.array(list(map(len, steps)))
    # Where no length is given, each key of a sequence lasts as long as any other.
    return Timeline(keys, None if labels.lengths is None else np.repeat(labels.lengths / counts, counts))


def _readings(actions: Sequence[object], stated: DialectName | None, origin: str) -> list[Reading]:
    if stated:
        return [_reading(action, DIALECTS[stated], True) for action in actions]
    by_dialect: dict[str, list[Reading]] = {}
    for name, dialect in DIALECTS.items():
        with suppress(UnknownAction):
            by_dialect[name] = [_reading(action, dialect, False) for action in actions]
    if not by_dialect:
        raise _first_fault(actions)
    for action, readings in zip(actions, zip(*by_dialect.values(), strict=True), strict=True):
        if len(set(readings)) > 1:
            raise _undecided(action, dict(zip(by_dialect, readings, strict=True)), origin)
    return next(iter(by_dialect.values()))


def _reading(action: object, dialect: Dialect, stated: bool) -> Reading:
    return tuple(keys_named(part, dialect.words) for part in dialect.sequence(action, stated))


def _first_fault(actions: Sequence[object]) -> UnknownAction:
    """For labels that no one dialect reads: the first that none does, or else a mix of dialects."""
    for action in actions:
        faults = []
        for dialect in DIALECTS.values():
            try:
                _reading(action, dialect, False)
            except UnknownAction as fault:
                faults.append(fault)
        if len(faults) == len(DIALECTS):
            return faults[0]
    return UnsureAction(f"list {actions!a:.60}, which mixes dialects,")


def _undecided(action: object, readings: dict[str, Reading], origin: str) -> NotApplicable:
    dialects: dict[Reading, list[str]] = {}
    for name in sorted(readings):
        dialects.setdefault(readings[name], []).append(name)
    choices = "; ".join(f"{_in_words(reading)} in {', '.join(names)}" for reading, names in dialects.items())
    return NotApplicable(
        "ambiguous_input",
        f"{origin}: the action {action!a:.60} means {choices}. Say which tool's dialect it is in: add --dialect NAME, "
        "or `dialect` to the file, the manifest row or the config.",
    )


def _in_words(reading: Reading) -> str:
    names = {key: key.replace("look_", "turn ") for key in KEYS} | {"left": "strafe left", "right": "strafe right"}
    return " then ".join(" with ".join(names[key] for key in KEYS if key in keys) or "none" for keys in reading)
