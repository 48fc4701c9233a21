"""The report's pictures. This runs in a worker, because it decodes other people's videos."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Array, Floats, Image
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.extras import import_open3d
from worldatlas_eval.geometry.cameras import transformed
from worldatlas_eval.geometry.clouds import CloudScore
from worldatlas_eval.imaging.ssim import ssim_map
from worldatlas_eval.networks.weights import sha256_of
from worldatlas_eval.pages.orders import Drawing, Order
from worldatlas_eval.rollout.analysis import RolloutAnalysis, analyze_memory_rollout
from worldatlas_eval.rollout.resources import Services
from worldatlas_eval.suites.memory_loop import legs

FRAME_WIDTH = 720
CLOUD_SIZE = (900, 620)
CLOUD_TILT = np.radians(52)
# As in report.css. They can be told apart on white, on black, and with any common colour blindness.
RETAINED, LOST, NEW = (140, 150, 165), (222, 98, 24), (20, 140, 215)


def draw(order: Order, services: Services) -> Drawing:
    drawing = Drawing()
    rollout = analyze_memory_rollout(order.files, order.settings, sample=order.sample, services=services)
    try:
        if sha256_of(order.files.video) != order.video_sha256:
            return Drawing(problem="The video has changed since it was scored, so its frames are not shown.")
        views = rollout.pictures.views(list(order.pairs.values()))
        for number, pair in zip(order.pairs, views, strict=True):
            services.pulse()
            first, revisit = map(rollout.pictures.rgb, pair)
            pictures = {"first": first, "revisit": revisit, "ssim": _heat(1 - ssim_map(first, revisit))}
            drawing.files |= {f"{number}-{name}.jpg": _jpeg(picture) for name, picture in pictures.items()}
        if order.scene_f1 is not None:
            _draw_clouds(rollout, order, drawing)
    except (NotApplicable, OSError) as error:
        drawing.problem = f"Some pictures could not be made. {error}"
    return drawing


def _heat(difference: Floats) -> Image:
    levels = (255 * np.clip(difference, 0, 1)).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]


def _jpeg(picture: Image) -> bytes:
    scale = min(FRAME_WIDTH / max(picture.shape[:2]), 1)
    small = cv2.resize(picture[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _draw_clouds(rollout: RolloutAnalysis, order: Order, drawing: Drawing) -> None:
    score = legs.compare_clouds(*legs.leg_clouds(rollout, legs.revisit_split(rollout)), rollout)
    if abs(score.f1 - (order.scene_f1 or 0)) > 0.002:
        drawing.problem = "The depth or poses have changed since they were scored, so the clouds are not shown."
        return
    clouds = {
        "observation": (score.observation, np.where(score.retained[:, None], RETAINED, LOST)),
        "revisit": (score.revisit, np.where(score.confirmed[:, None], RETAINED, NEW)),
    }
    to_pixels = _view_from_above(score, rollout.track.poses[0])
    for name, (points, colours) in clouds.items():
        drawing.files[f"{name}.png"] = _splat(transformed(points, to_pixels), colours)
    for name, (points, colours) in clouds.items() if order.ply else ():
        drawing.files[f"{name}.ply"] = _ply(points, colours)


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
    return cv2.imencode(".png", canvas, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes()


def _ply(points: Floats, colours: Array) -> bytes:
    open3d = import_open3d()
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.colors = open3d.utility.Vector3dVector(colours / 255)
    with tempfile.TemporaryDirectory() as folder:
        open3d.io.write_point_cloud(f"{folder}/cloud.ply", cloud)
        return Path(folder, "cloud.ply").read_bytes()
