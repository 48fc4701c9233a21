"""Arrays and videos in memory, under names that stand for files. The readers check them as they would files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

HELD: dict[str, Any] = {}


@contextmanager
def holding(contents: Mapping[str, Any]) -> Iterator[None]:
    """The names are relative, so that none is a real file's: those are absolute."""
    HELD.update(contents)
    try:
        yield
    finally:
        for name in contents:
            del HELD[name]
