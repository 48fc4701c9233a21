"""Point cloud files."""

import io
import re
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Array, Floats
from worldatlas_eval.core.extras import import_open3d
from worldatlas_eval.readers.guard import invalid, reading
from worldatlas_eval.readers.npy import read_array
from worldatlas_eval.readers.tables import read_table

HEADER_BYTES = 2**16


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
    with reading(path, "a point cloud", limits.ARRAY_BYTES):
        content = path.read_bytes()
    declared = re.search(rb"^(?:element vertex|POINTS) +(\d{1,30})", content[:HEADER_BYTES], re.MULTILINE)
    header_end = re.search(rb"^(?:end_header|DATA \w+)\s", content[:HEADER_BYTES], re.MULTILINE)
    if not declared or not header_end:
        raise invalid(path, "it has no PLY or PCD header with a number of points.")
    count = int(declared[1])
    limits.require_within(path, count, limits.CLOUD_POINTS, "points")
    # Open3D fills up a file that was cut short. For binary files it prints a warning, and for text not even that.
    as_text = re.search(rb"^(?:format|DATA) ascii", content[: header_end.end()], re.MULTILINE)
    cut_short = as_text and content[header_end.end() :].strip().count(b"\n") + 1 < count
    open3d = import_open3d()
    with (
        reading(path, "a point cloud", limits.ARRAY_BYTES, also=(RuntimeError,)),
        redirect_stdout(io.StringIO()) as printed,
    ):
        points = np.asarray(open3d.io.read_point_cloud(str(path), format=path.suffix[1:].lower()).points)
    if cut_short or "failed" in printed.getvalue() or len(points) != count:
        raise invalid(path, f"truncated or damaged: it does not hold the {count} points that its header gives.")
    return points
