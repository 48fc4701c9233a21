"""Scene F1's two clouds for the report, coloured by what was retained, lost and new."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Array, Floats
from worldatlas_eval.core.extras import import_open3d
from worldatlas_eval.geometry.cameras import transformed
from worldatlas_eval.geometry.clouds import CloudScore

CLOUD_SIZE = (900, 620)
CLOUD_TILT = np.radians(52)
# As in report.css. They can be told apart on white, on black, and with any common colour blindness.
RETAINED, LOST, NEW = (140, 150, 165), (222, 98, 24), (20, 140, 215)


def cloud_pictures(score: CloudScore, first_pose: Floats, as_ply: bool) -> dict[str, bytes]:
    clouds = {
        "observation": (score.observation, np.where(score.retained[:, None], RETAINED, LOST)),
        "revisit": (score.revisit, np.where(score.confirmed[:, None], RETAINED, NEW)),
    }
    to_pixels = _view_from_above(score, first_pose)
    files = {
        f"{name}.png": _splat(transformed(points, to_pixels), colours) for name, (points, colours) in clouds.items()
    }
    return files | {f"{name}.ply": _ply(*cloud) for name, cloud in clouds.items() if as_ply}


def _view_from_above(score: CloudScore, first_pose: Floats) -> Floats:
    """World to (column, row, distance), looking down from behind the first camera, with both clouds in view."""
    tilt = np.eye(4)
    tilt[1:3, 1:3] = [[np.cos(CLOUD_TILT), -np.sin(CLOUD_TILT)], [np.sin(CLOUD_TILT), np.cos(CLOUD_TILT)]]
    view = tilt @ np.linalg.inv(first_pose)
    low, high = np.quantile(transformed(np.vstack([score.observation, score.revisit]), view)[:, :2], [0.002, 0.998], 0)
    zoom = 0.92 * np.min(CLOUD_SIZE / np.maximum(high - low, 1e-9))
    fit = np.diag([zoom, zoom, zoom, 1])
    fit[:2, 3] = np.divide(CLOUD_SIZE, 2) - zoom * (low + high) / 2
    return np.asarray(fit @ view, np.float64)


def _splat(points: Floats, colours: Array) -> bytes:
    """A transparent PNG, nearer points over farther ones."""
    width, height = CLOUD_SIZE
    shown = np.flatnonzero(((points[:, :2] >= 0) & (points[:, :2] < (width - 1, height - 1))).all(axis=1))
    shown = shown[np.argsort(-points[shown, 2], kind="stable")]
    u, v = points[shown, :2].astype(int).T[..., None]
    canvas = np.zeros((height, width, 4), np.uint8)
    opaque = np.column_stack([colours[shown, ::-1], np.full(len(shown), 235)])
    canvas[v + np.array([0, 0, 1, 1]), u + np.array([0, 1, 0, 1])] = opaque[:, None]
    return cv2.imencode(".png", canvas, [cv2.IMWRITE_PNG_COMPRESSION, 3])[1].tobytes()


def _ply(points: Floats, colours: Array) -> bytes:
    open3d = import_open3d()
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.colors = open3d.utility.Vector3dVector(colours / 255)
    with tempfile.TemporaryDirectory() as folder:
        open3d.io.write_point_cloud(f"{folder}/cloud.ply", cloud)
        return Path(folder, "cloud.ply").read_bytes()
