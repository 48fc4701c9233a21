"""How long tasks tell their caller how far they are."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias, TypeVar

Item = TypeVar("Item")
# Called with the number of pieces of work done, and the number in all.
Progress: TypeAlias = Callable[[int, int], None]


def reported(items: Iterable[Item], total: int, progress: Progress | None) -> Iterator[Item]:
    """Counts an item as done when the caller has dealt with it."""
    if progress and total:
        progress(0, total)
    for done, item in enumerate(items, 1):
        yield item
        if progress:
            progress(done, total)
