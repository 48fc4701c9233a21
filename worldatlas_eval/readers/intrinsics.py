"""Camera intrinsics, as one pinhole matrix in video pixels for each pose."""

import re
from pathlib import Path

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Array, Floats
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.geometry.cameras import on_grid
from worldatlas_eval.readers.guard import count_mismatch, invalid, read_json_object, reading
from worldatlas_eval.readers.in_memory import path_of
from worldatlas_eval.readers.npy import archive_keys, is_archive, open_array, read_array
from worldatlas_eval.readers.poses import read_frame_numbers
from worldatlas_eval.readers.sidecars import DEPTH_KEYS, STRIDE_KEY, RolloutFiles
from worldatlas_eval.readers.track import Track

_KEYS_BESIDE_POSES = ("intrinsics", "intrinsic", "K")
_PINHOLES = ("PINHOLE", "SIMPLE_PINHOLE", "PERSPECTIVE")


def read_cameras(files: RolloutFiles, track: Track, video_size: tuple[int, int]) -> Floats:
    """(N, 3, 3), for the track's rows."""
    assert files.poses
    declared_size = _read_camera_model(Path(files.camera_model)) if files.camera_model else None
    poses_path = Path(files.poses)
    path = path_of(files.intrinsics or files.poses)
    if not files.intrinsics and not (is_archive(path) and set(_KEYS_BESIDE_POSES) & set(archive_keys(path))):
        stem = Path(files.video).stem
        expected = {"vipe": f"intrinsics/{stem}.npz", "loose": f"{stem}_intrinsics.npy"}.get(files.layout or "")
        message = f"No {expected or 'intrinsics.npy'} comes with {poses_path}. --fov gives the field of view instead."
        raise NotApplicable("missing_intrinsics", message)
    cameras = _matrices(path, read_array(path, *_KEYS_BESIDE_POSES, "data"))

    if len(cameras) == 1:
        cameras = cameras.repeat(len(track.frames), axis=0)
    elif files.layout == "vipe" and "inds" in archive_keys(path):
        frames = read_frame_numbers(path, path, len(cameras))
        entries = [np.interp(track.frames, frames, entry) for entry in cameras.reshape(-1, 9).T]
        cameras = np.transpose(entries).reshape(-1, 3, 3)
    elif len(cameras) == track.file_row_count:
        cameras = cameras[track.file_rows]
    else:
        raise count_mismatch(path, len(cameras), poses_path, track.file_row_count)

    if not declared_size and is_archive(path) and files.layout == "loose":
        declared_size = _working_size(path, cameras)
    if declared_size:
        # Poses may come from a resized copy of the video. The principal point tells whose pixels these are.
        centre = cameras[0, :2, 2]
        grid = min(video_size, declared_size, key=lambda size: np.abs(np.divide(size, 2) - centre).sum())
        cameras = on_grid(cameras, grid, video_size)
    return cameras


def _working_size(archive: Path, cameras: Floats) -> tuple[int, int] | None:
    """Of the smaller frames that the network which wrote the archive saw, if it tells."""
    keys = archive_keys(archive)
    if set(DEPTH_KEYS) & set(keys):
        shape = open_array(archive, *DEPTH_KEYS).shape
        sides = shape[-3:-1] if shape[-1:] == (1,) else shape[-2:]
        return (sides[1], sides[0]) if len(sides) == 2 else None
    if STRIDE_KEY in keys:  # WBench drops MegaSaM's depth, but the principal point is the frame's centre
        width, height = (max(round(2 * float(middle)), 1) for middle in cameras[0, :2, 2])
        return width, height
    return None


def _matrices(path: Path, stored: Array) -> Floats:
    if stored.shape[-2:] == (3, 3) and (stored.ndim <= 3 or (stored.ndim == 4 and 1 in stored.shape[:2])):
        cameras = stored.reshape(-1, 3, 3).astype(np.float64)
    elif stored.shape[-1:] == (4,) and stored.ndim <= 2:
        cameras = np.tile(np.eye(3), (stored.size // 4, 1, 1))
        cameras[:, (0, 1, 0, 1), (0, 1, 2, 2)] = stored.reshape(-1, 4)
    elif stored.shape[-1:] == (5,):
        raise NotApplicable("unsupported_camera", f"{path}: five parameters are not a pinhole camera's fx, fy, cx, cy.")
    else:
        raise invalid(path, f"expected intrinsics of shape (N, 3, 3), (3, 3), (N, 4) or (4), not {stored.shape}.")
    focal, centre = cameras[:, (0, 1), (0, 1)], cameras[:, :2, 2]
    if not (np.abs(cameras) < 1e30).all():
        raise invalid(path, "the intrinsics have NaN or infinite values.")
    if (np.abs(focal) < 1e-30).any():
        raise invalid(path, "a focal length is zero.")
    if np.abs(cameras[:, (1, 2, 2, 2), (0, 0, 1, 2)] - (0, 0, 0, 1)).max() > 1e-6:
        raise invalid(path, "a camera matrix is upper triangular and ends in 1. These are not; they may be transposed.")
    if ((centre > 0.25) & (centre < 0.75)).all() and (np.abs(focal) < 10).all():
        raise NotApplicable(
            "ambiguous_input", f"{path}: the intrinsics look like shares of the frame. Give them in video pixels."
        )
    return cameras


def _read_camera_model(path: Path) -> tuple[int, int] | None:
    """Refuses cameras that are not pinholes. Returns the frame size, if the file gives one."""
    size = None
    if path.suffix == ".json":
        model = read_json_object(path)
        kinds = [str(model.get("camera_type") or "PINHOLE").strip().rpartition(".")[2]]
        width, height = model.get("frame_width"), model.get("frame_height")
        if isinstance(width, int) and isinstance(height, int) and 0 < min(width, height) <= max(width, height) < 10**6:
            size = (width, height)
    else:
        with reading(path, "UTF-8 text", limits.SIDECAR_TEXT_BYTES):
            kinds = re.findall(r":[ \t]*(?:\w+\.)?(\w+)", path.read_text("utf-8-sig"))
    for kind in kinds:
        if kind.upper() not in _PINHOLES:
            raise NotApplicable("unsupported_camera", f"{path}: the camera is {kind[:40]!a}, not a pinhole camera.")
    return size
