"""What a panel of the report is given: one stored record, and the pictures that were drawn for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from worldatlas_eval.core.arrays import Image

FILM = "film.mp4"
SHOTS_PER_SECOND = 2
_SHOT_SIDES = 360, 480  # the least and the most


class Shot(NamedTuple):
    """One frame of a sample's film: two pictures of one even size, each with its caption."""

    first: "Image"
    revisit: "Image"
    first_words: str
    revisit_words: str
    share_of_video: float  # at which the revisit comes


def shot_size(frame_size: tuple[int, int]) -> tuple[int, int]:
    least, most = _SHOT_SIDES
    scale = min(max(least, *frame_size), most) / max(frame_size)
    width, height = (max(2 * round(side * scale / 2), 2) for side in frame_size)
    return width, height


@dataclass(frozen=True)
class SamplePage:
    details: Mapping[str, dict[str, Any]]  # by metric
    settings: Any
    pictures: Sequence[str]  # file names
    folder: str  # the link from the page to its pictures
    public: Callable[[str], str]  # takes this machine's paths out of a message
    drawn_pairs: Sequence[int] = ()  # the places, among the pairs that the page shows, of those with pictures


# Gives HTML, in which it has escaped all text, or "" if it has nothing to show.
Panel: TypeAlias = Callable[[SamplePage], str]
