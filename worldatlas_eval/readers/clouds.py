"""Point cloud files."""

import re
from pathlib import Path

import numpy as np

from worldatlas_eval import limits
from worldatlas_eval.arrays import Array, Floats
from worldatlas_eval.extras import import_open3d
from worldatlas_eval.readers.guard import invalid, reading
from worldatlas_eval.readers.npy import read_array
from worldatlas_eval.readers.tables import read_table


def read_cloud(path: Path) -> Floats:
    """(N, 3) points. Columns after the third, such as colours, are left out."""
    match path.suffix.lower():
        case ".npy" | ".npz":
            return _points(path, read_array(path, "points"))
        case ".ply" | ".pcd":
            return _points(path, _read_through_open3d(path))
    return _points(path, read_table(path, limits.ARRAY_BYTES))


def read_bundled_clouds(path: Path) -> tuple[Floats, Floats]:
    return _points(path, read_array(path, "pobs", "observation")), _points(path, read_array(path, "prev", "revisit"))


def _points(path: Path, stored: Array) -> Floats:
    if stored.ndim < 2 or not 3 <= stored.shape[-1] <= 10:
        raise invalid(path, f"expected points of shape (N, 3), not {stored.shape}.")
    points = stored.reshape(-1, stored.shape[-1])[:, :3]
    limits.require_within(path, len(points), limits.CLOUD_POINTS, "points")
    return points.astype(np.float64)


def _read_through_open3d(path: Path) -> Array:
    with reading(path, "a point cloud", limits.ARRAY_BYTES), path.open("rb") as file:
        counts = re.findall(rb"^(?:element vertex|POINTS) +(\d{1,30})", file.read(2**16), re.MULTILINE)
    if not counts:
        raise invalid(path, "its header gives no number of points.")
    count = int(counts[0])
    limits.require_within(path, count, limits.CLOUD_POINTS, "points")
    open3d = import_open3d()
    # Open3D pads a cut file with zeros, and says so only in a warning. Its tensor reader returns nothing.
    with reading(path, "a point cloud", limits.ARRAY_BYTES):
        cloud = open3d.t.io.read_point_cloud(str(path), format=path.suffix[1:].lower())
        points: Array = np.zeros((0, 3)) if cloud.is_empty() else cloud.point.positions.numpy()
    if len(points) != count or not count:
        raise invalid(path, f"truncated or damaged: its header gives {count} points, and {len(points)} could be read.")
    return points
