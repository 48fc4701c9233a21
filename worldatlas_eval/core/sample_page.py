"""What a panel of the report is given: one stored record, and the pictures that were drawn for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class SamplePage:
    details: Mapping[str, dict[str, Any]]  # by metric
    settings: Any
    pictures: Sequence[str]  # file names
    folder: str  # the link from the page to its pictures
    public: Callable[[str], str]  # takes this machine's paths out of a message


# Gives HTML, in which it has escaped all text, or "" if it has nothing to show.
Panel: TypeAlias = Callable[[SamplePage], str]
