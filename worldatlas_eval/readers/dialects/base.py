"""What a tool's command file can say, and what wa-eval must know of a tool to read it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from worldatlas_eval.core.arrays import Floats, Mask
from worldatlas_eval.core.sample import DialectName
from worldatlas_eval.geometry.commands import KEYS
from worldatlas_eval.readers.key_names import Keys, Vocabulary


@dataclass(frozen=True)
class CommandFile:
    path: Path
    content: Any  # the JSON, or the text of a .txt file
    video: str
    model_folder: str
    frame_count: int


@dataclass(frozen=True)
class Labels:
    """Actions in words, which only a dialect turns into keys."""

    actions: list[Any]
    lengths: Floats | None = None  # the frames that each lasts. None if they share the video evenly
    dialect: DialectName | None = None  # if the file settles it


@dataclass(frozen=True)
class Timeline:
    keys: Mask  # (N, 8)
    lengths: Floats | None = None  # as in Labels
    looks: Floats | None = None  # (N, 2) pitch and yaw in any unit, where a mouse gave them


@dataclass(frozen=True)
class Poses:
    """A path whose poses are spread over the video."""

    camera_to_world: Floats


Script: TypeAlias = Labels | Timeline | Poses


@dataclass(frozen=True)
class Dialect:
    name: DialectName
    layout: str  # what its files look like, for messages
    read: Callable[[CommandFile], Script | None]  # None for another tool's layout
    words: Vocabulary = field(default_factory=dict)  # those that not every tool shares
    # The labels that follow one another within one label. The flag says that the dialect was stated.
    sequence: Callable[[Any, bool], list[Any]] = lambda action, stated: [action]


def key_rows(pressed: Iterable[Keys]) -> Mask:
    return np.array([[key in keys for key in KEYS] for keys in pressed], bool).reshape(-1, len(KEYS))
