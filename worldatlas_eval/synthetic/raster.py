"""Draws textured rectangles with exact depth."""

from collections.abc import Sequence

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Floats, Image
from worldatlas_eval.synthetic.room import Face

# Faces overlap by this share of their size, so that no pixel falls through a seam.
SEAM = 1e-5


class Scene:
    """Faces with their textures, ready to be drawn from any pose."""

    def __init__(self, faces: Sequence[Face], textures: Sequence[Image]) -> None:
        self.textures = textures
        # Columns across, down and corner: each matrix takes (s, t, 1) on its face to the world.
        self.frames = np.array([np.column_stack([face.across, face.down, face.corner]) for face in faces])

    def draw(self, pose: Floats, camera: Floats, width: int, height: int) -> tuple[Image, Floats]:
        """The picture and its z-depth from a camera-to-world pose."""
        relative = self.frames.copy()
        relative[:, :, 2] -= pose[:3, 3]
        facing = np.flatnonzero(np.linalg.det(relative) > 1e-9)
        # Each takes a pixel (u, v, 1) to (s, t, 1) / depth.
        to_faces = np.linalg.inv(camera @ pose[:3, :3].T @ relative[facing])
        starts, stops = _spans(to_faces, width, height)

        picture = np.zeros((height, width, 3), np.uint8)
        nearness = np.zeros((height, width), np.float32)
        columns = np.arange(width, dtype=np.float32)
        for index, to_face, start, stop in zip(facing.tolist(), to_faces, starts, stops, strict=True):
            rows = np.flatnonzero(start < stop)
            if not len(rows):
                continue
            ys, xs = slice(rows[0], rows[-1] + 1), slice(int(start[rows].min()), int(stop[rows].max()))
            slope_u, slope_v, level = to_face[2].astype(np.float32)
            near = slope_u * columns[xs] + (slope_v * np.arange(ys.start, ys.stop, dtype=np.float32) + level)[:, None]
            shown = (columns[xs] >= start[ys, None]) & (columns[xs] < stop[ys, None]) & (near > nearness[ys, xs])
            texture = self.textures[index]
            to_texels = np.array([[texture.shape[1], 0, -0.5], [0, texture.shape[0], -0.5], [0, 0, 1]])
            patch = cv2.warpPerspective(
                texture,
                to_texels @ to_face @ np.array([[1, 0, xs.start], [0, 1, ys.start], [0, 0, 1]]),
                shown.shape[::-1],
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
            cv2.copyTo(patch, shown.view(np.uint8), picture[ys, xs])
            np.copyto(nearness[ys, xs], near, where=shown)
        with np.errstate(divide="ignore"):
            return picture, 1 / nearness


def _spans(to_faces: Floats, width: int, height: int) -> tuple[Floats, Floats]:
    """For each face and pixel row, the columns [start, stop) that it covers.

    0 <= s, t <= 1 are four half-planes in pixels. They also exclude what lies behind the camera.
    """
    s, t, one = to_faces[:, 0], to_faces[:, 1], to_faces[:, 2]
    edges = np.stack([s, one - s, t, one - t], axis=1) + SEAM * one[:, None]
    slope = np.where(edges[..., :1] == 0, 1e-30, edges[..., :1])
    crossing = -(edges[..., 1:2] * np.arange(height) + edges[..., 2:]) / slope
    start = np.ceil(np.where(slope > 0, crossing, 0).max(axis=1))
    stop = np.floor(np.where(slope < 0, crossing, width).min(axis=1)) + 1
    return np.clip(start, 0, width).astype(np.float32), np.clip(stop, 0, width).astype(np.float32)
