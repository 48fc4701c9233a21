"""Values that stand where a rollout's files would, so that the same readers check them."""

from pathlib import Path
from typing import Any


class MemoryFile(type(Path())):  # type: ignore[misc]  # before Python 3.12, Path itself cannot be extended
    """A path that carries its content. Nothing lies there: its name is for messages, and its suffix tells its kind."""

    content: Any


class _MemoryName(str):
    file: MemoryFile


def in_memory(name: str, content: Any) -> str:
    """A field of RolloutFiles that carries an array, a video or the content of a JSON file."""
    field = _MemoryName(name)
    field.file = MemoryFile(name)
    field.file.content = content
    return field


def path_of(field: str) -> Path:
    """The file that a field of RolloutFiles names. `Path(field)` would drop a content that is in memory."""
    return field.file if isinstance(field, _MemoryName) else Path(field)
