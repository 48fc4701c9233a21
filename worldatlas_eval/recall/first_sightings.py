"""The frames in which scenery is first seen. It is owed from then on, and is only ever compared with them."""

from dataclasses import dataclass

import numpy as np

from worldatlas_eval.core.arrays import Mask
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.recall.routes import sightlines_from
from worldatlas_eval.recall.sightlines import along_path

# A frame is a first sighting once this share of it is new. Less gives a finer timeline, and takes longer.
NEW_SHARE = 0.35
# This bounds the time for a very long path, whose sightings are then thinned evenly.
MOST_SIGHTINGS = 24


@dataclass(frozen=True)
class FirstSighting:
    row: int
    cells: Mask  # those that no earlier one showed from nearby


def first_sightings(path: CameraPath) -> list[FirstSighting]:
    found: list[FirstSighting] = []
    is_near: list[Mask] = []  # for each sighting, the rows from which it can be compared
    for row in range(len(path.frames)):
        earlier = [one.row for one, near in zip(found, is_near, strict=True) if near[row]]
        new = ~along_path(path, row, earlier).in_view.any(axis=0)
        if new.mean() >= NEW_SHARE:
            found.append(FirstSighting(row, np.asarray(new)))
            is_near.append(sightlines_from(path, row).is_near)
    return [found[number] for number in spread(len(found), MOST_SIGHTINGS)]
