"""A room with boxes in it. Metres; x right, y down, z forward; the camera starts at the origin."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from worldatlas_eval.core.arrays import Floats

FLOOR_Y = 1.4
BOX_COUNT = 14
# Every loop stays inside this circle on the floor, and every box outside it.
WALK_CENTRE = (0.6, 1.0)
WALK_RADIUS = 2.5
SUBJECT_REACH, SUBJECT_CROSSINGS = 1.0, 3  # metres to either side, and how often it crosses


@dataclass(frozen=True)
class Face:
    """The rectangle corner + s * across + t * down for s, t in [0, 1], seen from the side of down x across."""

    corner: Floats
    across: Floats
    down: Floats
    paint_seed: int

    @property
    def metres(self) -> tuple[float, float]:
        return round(float(np.linalg.norm(self.across)), 6), round(float(np.linalg.norm(self.down)), 6)


@dataclass(frozen=True)
class Box:
    """A box that stands on the floor."""

    x: float
    z: float
    size: tuple[float, float, float]
    yaw: float
    paint_seed: int

    def faces(self, inside: bool = False) -> list[Face]:
        edges = Rotation.from_euler("y", self.yaw).apply(np.diag(self.size))
        centre = np.array([self.x, FLOOR_Y - self.size[1] / 2, self.z])
        x, y, z = edges
        sides = [(-z, x, y), (z, -x, y), (x, z, y), (-x, -z, y), (-y, x, -z), (y, x, z)]
        facing = -1 if inside else 1
        return [
            Face(centre + (outward - facing * across - down) / 2, facing * across, down, self.paint_seed + number)
            for number, (outward, across, down) in enumerate(sides)
        ]


@dataclass(frozen=True)
class Room:
    shell: Box
    boxes: tuple[Box, ...]

    def faces(self) -> list[Face]:
        return [face for box in self.boxes for face in box.faces()] + self.shell.faces(inside=True)


def _paint_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**40))


def _placed(box: Box, shell: Box, bearing: float, rng: np.random.Generator) -> Box:
    """The box somewhere between the walking area and the wall, in the given direction."""
    direction = np.array([np.sin(bearing), np.cos(bearing)])
    to_wall = float(np.min(np.array(shell.size)[[0, 2]] / 2 / np.maximum(np.abs(direction), 1e-9)))
    x, z = WALK_CENTRE + direction * rng.uniform(WALK_RADIUS, max(to_wall - 0.8, WALK_RADIUS))
    return replace(box, x=x, z=z, yaw=rng.uniform(0, np.pi))


def make_room(seed: int) -> Room:
    rng = np.random.default_rng([seed, 1])
    x, z = WALK_CENTRE + rng.uniform(-0.4, 0.4, 2)
    shell = Box(x, z, (rng.uniform(7.5, 11), rng.uniform(2.9, 3.8), rng.uniform(8, 12)), 0.0, _paint_seed(rng))
    boxes = []
    for slot in range(BOX_COUNT):
        size = (rng.uniform(0.5, 1.1), rng.uniform(0.6, 2.2), rng.uniform(0.5, 1.1))
        bearing = 2 * np.pi * (slot + rng.random()) / BOX_COUNT
        boxes.append(_placed(Box(0, 0, size, 0, _paint_seed(rng)), shell, bearing, rng))
    return Room(shell, tuple(boxes))


def with_changed_boxes(room: Room, share: float, seed: int, *, move: bool) -> Room:
    """Moves or repaints a share of the boxes. A larger share makes the same changes, and more."""
    rng = np.random.default_rng([seed, 2])
    boxes = list(room.boxes)
    for index in rng.permutation(len(boxes))[: round(share * len(boxes))]:
        box = boxes[index]
        bearing = np.arctan2(box.x - WALK_CENTRE[0], box.z - WALK_CENTRE[1]) + rng.choice([-1, 1]) * 0.25
        boxes[index] = _placed(box, room.shell, bearing, rng) if move else replace(box, paint_seed=_paint_seed(rng))
    return replace(room, boxes=tuple(boxes))


def with_walls_moved(room: Room, metres: float) -> Room:
    """Moves all four walls outwards, or inwards for a negative distance."""
    width, height, length = room.shell.size
    return replace(room, shell=replace(room.shell, size=(width + 2 * metres, height, length + 2 * metres)))


def subject_at(progress: float) -> Box:
    """A figure in front of the first view, at this share of the video. It ends on the other side than it began."""
    return Box(SUBJECT_REACH * np.sin(SUBJECT_CROSSINGS * np.pi * progress - 0.8), 2.3, (0.8, 1.9, 0.3), 0.0, 77)
