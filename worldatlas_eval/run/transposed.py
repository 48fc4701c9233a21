"""Noticing folders that are scenes, where they were taken for models."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from worldatlas_eval.readers.layout import TRANSPOSED

MOST_COMPARED = 200
# Two first frames are one picture within this many grey levels.
SAME_PICTURE = 6.0


def transposed_alerts(openings: Mapping[tuple[str, str], bytes]) -> Iterator[str]:
    """Models start a sample from one image. If instead a folder's videos all start alike, the folder is a scene.

    `openings` are the videos' first frames, by model and sample id.
    """

    def distance(one: tuple[str, str], other: tuple[str, str]) -> float:
        first, second = (np.frombuffer(openings[key], np.uint8).astype(float) for key in (one, other))
        return float(np.abs(first - second).mean())

    def usual_distance(part: int) -> float | None:
        keys = sorted(openings, key=lambda key: key[part])
        pairs = ((one, other) for one, other in itertools.pairwise(keys) if one[part] == other[part])
        found = [distance(one, other) for one, other in itertools.islice(pairs, MOST_COMPARED)]
        return float(np.median(found)) if found else None

    within_folders, across_folders = usual_distance(0), usual_distance(1)
    if within_folders is not None and within_folders < SAME_PICTURE < (across_folders or 0) / 2:
        yield f"The videos in each folder start with one picture, and those of one name do not. {TRANSPOSED}"
