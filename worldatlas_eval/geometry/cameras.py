"""Pinhole cameras. Poses are 4 x 4 camera-to-world, with x right, y down and z forward."""

import numpy as np

from worldatlas_eval.core.arrays import Array, Floats

USUAL_FIELD_OF_VIEW = 65.0


def on_grid(camera: Floats, size: tuple[int, int], new_size: tuple[int, int]) -> Floats:
    """The camera for the same picture at another (width, height). Pixel centres are at whole numbers."""
    x, y = new_size[0] / size[0], new_size[1] / size[1]
    scaled: Floats = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ camera
    return scaled


def back_project(u: Array, v: Array, z: Array, camera: Floats) -> Floats:
    """Points in the camera's frame. A negative focal length keeps its sign."""
    return np.stack([(u - camera[0, 2]) * z / camera[0, 0], (v - camera[1, 2]) * z / camera[1, 1], z], axis=-1)


def transformed(points: Floats, motion: Floats) -> Floats:
    return points @ motion[:3, :3].T + motion[:3, 3]


def turn_degrees(motion: Floats) -> float:
    return float(np.degrees(np.arccos(np.clip((np.trace(motion[:3, :3]) - 1) / 2, -1, 1))))


def pinhole(field_of_view: float, size: tuple[int, int], across: bool = False) -> Floats:
    """A centred camera that sees this many degrees along its longer side, or `across` its width."""
    focal = (size[0] if across else max(size)) / 2 / np.tan(np.radians(field_of_view) / 2)
    return np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])
