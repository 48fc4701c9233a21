"""Pose files: WorldAtlas and ViPE arrays, `.npz` archives, and TUM and KITTI text."""

from pathlib import Path
from typing import Any

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Array, Floats, Ints
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.readers.frames import FrameSource
from worldatlas_eval.readers.guard import count_mismatch, invalid, read_json_object
from worldatlas_eval.readers.in_memory import path_of
from worldatlas_eval.readers.npy import StoredArray, archive_keys, is_archive, open_array, read_array
from worldatlas_eval.readers.sidecars import POSE_KEYS, STRIDE_KEY, RolloutFiles
from worldatlas_eval.readers.stills import Gif
from worldatlas_eval.readers.track import MIN_COVERAGE, Track
from worldatlas_eval.readers.trajectories import ROTATION_TOLERANCE, read_trajectory

_INDEX_KEYS = ("frame_indices", "inds")
# float32 leaves less than this, and is used as it is stored.
ROUNDING_TOLERANCE = 1e-5
MAX_SUSPECTED_STEP = 16
MEGASAM_CUT = 1000  # poses in its _droid.npz


class UnknownConvention(NotApplicable):
    """The file does not say whether its poses are camera-to-world."""


def read_track(files: RolloutFiles, video: FrameSource, settings: Settings) -> Track:
    assert files.poses and files.layout
    path = path_of(files.poses)
    notes = _quality_notes(Path(files.quality_report)) if files.quality_report else {}
    source: str = files.layout
    times = None
    if path.suffix in (".npy", ".npz"):
        matrices = _array_poses(path, files, settings)
    else:
        matrices, times = _text_poses(path, settings)
        source = "kitti" if times is None else "tum"

    tracked = np.flatnonzero(~np.isnan(matrices[:, 0, 0]))
    notes |= {"poses_lost": len(matrices) - len(tracked)} if len(tracked) < len(matrices) else {}
    if times is not None and not files.frame_indices:
        rows, frames = _rows_at_times(path, times, tracked, video, settings)
    else:
        rows, frames = tracked, _frame_numbers(path, files, len(matrices), video)[tracked]
    inside = frames < video.frame_count
    if not inside.any():
        raise invalid(path, f"starts at frame {frames[0]}, but {video.path} has {video.frame_count} frames.")
    notes |= {"poses_past_video_end": int(np.sum(~inside))} if not inside.all() else {}
    rows, frames = rows[inside], frames[inside]
    return Track(matrices[rows], frames, source, rows, len(matrices), notes=notes)


def _quality_notes(path: Path) -> dict[str, Any]:
    """Only noted: one infinite depth pixel makes WorldAtlas's exporter report a failure. The track test decides."""
    status = str(read_json_object(path).get("status", "")).strip().lower()
    known = {"fail": "failed", "warn": "warn"}.get(status[:4])
    return {"sidecar_status": known} if known else {}


def read_matrices(path: Path, *keys: str) -> Floats:
    return _stored_poses(open_array(path, *keys))


def _stored_poses(stored: StoredArray) -> Floats:
    # A network's output may still have a batch axis of length 1.
    is_batch = len(stored.shape) == 4 and 1 in stored.shape[:2]
    if not (len(stored.shape) == 3 or is_batch) or stored.shape[-2:] not in ((4, 4), (3, 4)):
        raise invalid(stored.path, f"expected poses of shape (N, 4, 4) or (N, 3, 4), not {stored.shape}.")
    limits.require_within(stored.path, max(stored.shape[:-2]), limits.POSE_ROWS, "poses")
    return rigid(stored.path, stored.read().reshape(-1, *stored.shape[-2:]))


def _array_poses(path: Path, files: RolloutFiles, settings: Settings) -> Floats:
    keys = ("data",) if files.layout == "vipe" else tuple(POSE_KEYS)
    if is_archive(path) and files.layout == "loose" and not set(keys) & set(present := archive_keys(path)):
        raise NotApplicable(
            "ambiguous_input", f"{path}: none of {present[:10]} is known to hold poses. Name them `c2w` or `w2c`."
        )
    stored = open_array(path, *keys)
    poses = _stored_poses(stored)

    convention: str | None = "c2w"
    if files.layout == "loose" and stored.member:
        convention = POSE_KEYS[stored.member.removesuffix(".npy")] or settings.pose_convention
    elif path.name.endswith("_w2c.npy"):
        convention = "w2c"
    elif path.name.endswith("_extrinsics.npy"):
        convention = settings.pose_convention
    elif files.layout == "loose" and not path.name.endswith("_c2w.npy"):
        convention = settings.pose_convention or "c2w"
    if convention is None:
        raise UnknownConvention(
            "ambiguous_input",
            f"{path}: these poses may be camera-to-world or world-to-camera. "
            "Set `pose_convention: c2w` or `w2c` in the config, or save them in an .npz under the key `c2w` or `w2c`.",
        )
    return np.linalg.inv(poses) if convention == "w2c" else poses


def _text_poses(path: Path, settings: Settings) -> tuple[Floats, Floats | None]:
    """They are camera-to-world by definition. A pose in which the tracker lost the camera stays NaN."""
    matrices, times = read_trajectory(path)
    known = np.asarray((np.abs(matrices) < 1e30).all(axis=(1, 2)) & (times is None or np.abs(times) < 1e30))
    if not known.any():
        raise invalid(path, "every pose has NaN or infinite values.")
    poses = rigid(path, np.where(known[:, None, None], matrices, np.eye(4)[: matrices.shape[1]]))
    poses = np.linalg.inv(poses) if settings.pose_convention == "w2c" else poses
    poses[~known] = np.nan
    return poses, times


def _require_all(path: Path, good: Any, problem: str) -> None:
    if not good.all():
        bad = np.flatnonzero(~good)
        raise invalid(path, f"pose {bad[0]} {problem} ({len(bad)} of {len(good)} poses).")


def rigid(path: Path, matrices: Array) -> Floats:
    poses = np.tile(np.eye(4), (len(matrices), 1, 1))
    with np.errstate(invalid="ignore"):
        poses[:, : matrices.shape[1]] = matrices
    _require_all(path, (np.abs(poses) < 1e30).all(axis=(1, 2)), "has NaN or infinite values")
    affine = np.abs(poses[:, 3] - (0, 0, 0, 1)).max(axis=1) < 1e-3
    _require_all(path, affine, "does not end in the row 0 0 0 1, so it is no pose or is transposed")
    poses[:, 3] = (0, 0, 0, 1)
    rotations = poses[:, :3, :3]
    error = np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))
    _require_all(path, error <= ROTATION_TOLERANCE, "is not a rotation: its axes are scaled or sheared")
    _require_all(path, np.linalg.det(rotations) > 0, "is not a rotation but a mirror image")
    if error.max() > ROUNDING_TOLERANCE:
        # arccos would read this rounding as a turn of several degrees.
        left, _, right = np.linalg.svd(rotations)
        poses[:, :3, :3] = left @ right
    return poses


def _frame_numbers(path: Path, files: RolloutFiles, count: int, video: FrameSource) -> Ints:
    in_archive = is_archive(path) and set(_INDEX_KEYS) & set(archive_keys(path))
    if listed_in := path if in_archive else files.frame_indices and Path(files.frame_indices):
        numbers = read_frame_numbers(listed_in, path, count)
        if count == video.frame_count == numbers[-1] and numbers[0] == 1:
            message = f"{listed_in}: its frames run from 1 to {count}, and those of {video.path} from 0. Subtract 1."
            raise NotApplicable("ambiguous_input", message)
        return numbers
    if isinstance(video, Gif) and not video.count_is_sure and count != video.frame_count:
        raise NotApplicable(
            "ambiguous_input",
            f"{path} has {count} poses, and {video.path} seems to have {video.frame_count} frames. GIF writers merge "
            "equal frames, and its delays do not say how many. Add --fps, or save it as MP4 or as PNG frames.",
        )
    if is_archive(path) and STRIDE_KEY in archive_keys(path):
        return np.arange(count) * _stride(path)
    _require_a_pose_a_frame(path, files, count, video)
    return np.arange(count)


def _stride(archive: Path) -> int:
    stride = read_array(archive, STRIDE_KEY).ravel()
    if len(stride) != 1 or not 1 <= stride[0] <= limits.FRAMES or stride[0] % 1:
        raise invalid(archive, f"`{STRIDE_KEY}` must be one whole number: the frames from one pose to the next.")
    return int(stride[0])


def _require_a_pose_a_frame(path: Path, files: RolloutFiles, count: int, video: FrameSource) -> None:
    """Poses of every n-th frame would pass for the video's first moments, in which nothing is forgotten yet."""
    fewer, more = sorted((count, video.frame_count))
    steps = {*range(2, MAX_SUSPECTED_STEP + 1), int(video.fps), round(video.fps)} - {0, 1}
    is_fraction = fewer > 2 and any(fewer in (more // step, -(-more // step)) for step in steps)
    # The networks that write archives mostly take a sample of the frames, at any step. Only MegaSaM stops early.
    share = MIN_COVERAGE if is_archive(path) and count != MEGASAM_CUT else 1 / MAX_SUSPECTED_STEP
    is_sample = files.layout == "loose" and count + 1 < share * video.frame_count
    if is_fraction or is_sample:
        each_second = count < video.frame_count and abs(count - video.frame_count / max(int(video.fps), 1)) <= 1
        hint = " Depth Anything 3 and VGGT's demo take one frame a second unless told otherwise." if each_second else ""
        raise NotApplicable(
            "ambiguous_input",
            f"{path} has {count} poses and {video.path} has {video.frame_count} frames, as if one had been taken at a "
            f"fraction of the other's rate.{hint} Estimate a pose for every frame, or give each pose's frame number in "
            f"{'`frame_indices` in the archive' if is_archive(path) else 'frame_indices.npy'}.",
        )


def read_frame_numbers(path: Path, rows_path: Path, count: int) -> Ints:
    """The frame numbers in `path` of the `count` rows in `rows_path`."""
    stored = read_array(path, *_INDEX_KEYS)
    if stored.size != count:
        raise count_mismatch(path, stored.size, rows_path, count)
    with np.errstate(invalid="ignore"):
        numbers = stored.ravel().astype(np.float64)
        if not ((numbers >= 0) & (numbers < 2**53) & (numbers == np.rint(numbers))).all():
            raise invalid(path, "frame numbers must be whole and not negative.")
    if len(falls := np.flatnonzero(np.diff(numbers) <= 0)):
        row = falls[0] + 1
        raise invalid(
            path, f"frame numbers must rise, but row {row} has {numbers[row]:.0f} after {numbers[row - 1]:.0f}."
        )
    return numbers.astype(np.int64)


def _rows_at_times(
    path: Path, times: Floats, tracked: Ints, video: FrameSource, settings: Settings
) -> tuple[Ints, Ints]:
    """Of the `tracked` rows, the one nearest to each frame that has one, and those frames' numbers."""
    timed = np.flatnonzero(np.abs(times) < 1e30)
    in_order = np.ones(len(times), bool)
    in_order[timed[1:]] = np.diff(times[timed]) >= 0
    _require_all(path, in_order, "has a time before that of the pose above it")
    unit = settings.trajectory_time
    if unit is None and len(times) == video.frame_count:
        return tracked, tracked
    start, times = times[timed[0]], times[tracked]
    duration = video.frame_count / video.fps
    if unit is None and times[-1] - times[0] > max(100 * duration, 2 * video.frame_count):
        raise NotApplicable(
            "ambiguous_input",
            f"{path}: its times span {times[-1] - times[0]:g}, and the video {duration:.0f} s. Give them in seconds.",
        )
    if unit is None and (times == np.rint(times)).all() and video.fps != 1:
        if not 1.5 * duration < times[-1] <= 2 * video.frame_count:
            raise NotApplicable(
                "ambiguous_input",
                f"{path}: its times are whole numbers up to {times[-1]:.0f}, which may be seconds or frames. "
                "Set `trajectory_time: seconds` or `frames` in the config.",
            )
        unit = "frames"
    # Clock times, as in the TUM data sets, count from the first pose.
    seconds = times - start if start >= duration else times
    positions = times if unit == "frames" else seconds * video.fps
    frames = np.rint(np.clip(positions, -1, 2**53)).astype(np.int64)
    nearest_first = np.lexsort((np.abs(positions - frames), frames))
    rows = nearest_first[np.unique(frames[nearest_first], return_index=True)[1]]
    if not len(rows := rows[frames[rows] >= 0]):
        raise invalid(path, "all its times are negative.")
    return tracked[rows], frames[rows]
