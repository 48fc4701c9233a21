"""From the arguments for a batch to those for each of its videos."""

from collections.abc import Mapping
from typing import Any

from worldatlas_eval.core.errors import UsageError

# One value of these may stand for the whole batch.
_SHAREABLE = ("fps", "loop", "seed", "step")


def split_batch(given: Mapping[str, Any]) -> list[dict[str, Any]]:
    count = _length(given["frames"])
    if not count:
        raise UsageError("`frames` must be a list of videos, or an array with one video in each row.")
    columns = {name: _entries(name, value, count) for name, value in given.items()}
    return [{name: entries[row] for name, entries in columns.items()} for row in range(count)]


def _entries(name: str, value: Any, count: int) -> list[Any]:
    is_one_camera = name == "intrinsics" and getattr(value, "shape", None) == (3, 3)
    if value is None or is_one_camera or (name in _SHAREABLE and _length(value) is None):
        return [_plain(value)] * count
    if name == "actions" and isinstance(value, Mapping):  # as a DataLoader collates dicts
        columns = {key: _entries(f"actions[{key!r}]", column, count) for key, column in value.items()}
        return [{key: entries[row] for key, entries in columns.items()} for row in range(count)]
    if _length(value) != count:
        raise UsageError(f"`{name}` must have one entry for each of the batch's {count} videos.")
    return [_plain(entry) for entry in value]


def _length(value: Any) -> int | None:
    """None for what is no list, and no array with rows."""
    return len(value) if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0 else None


def _plain(value: Any) -> Any:
    """A number in place of a tensor that holds only that."""
    return value.item() if getattr(value, "ndim", None) == 0 else value
