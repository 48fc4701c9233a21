"""Depth, read a row at a time: a memory-mapped array with its mask, or ViPE's zip of EXR frames."""

import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Array, Floats
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.readers.exr import decode_depth
from worldatlas_eval.readers.guard import count_mismatch, invalid, reading
from worldatlas_eval.readers.in_memory import path_of
from worldatlas_eval.readers.npy import StoredArray, archive_keys, open_array
from worldatlas_eval.readers.sidecars import DEPTH_KEYS, POINT_MAP_KEYS, RolloutFiles
from worldatlas_eval.readers.track import Track


class DepthSource(Protocol):
    path: Path

    def verify(self) -> None:
        """Raises unless there is whole depth for every pose. It reads headers only."""

    def maps(self, rows: Sequence[int]) -> Iterator[Floats]:
        """float32 z-depth for rising track rows, with NaN where it is not valid."""


def open_depth(files: RolloutFiles, track: Track) -> DepthSource:
    if not files.depth or not files.poses:
        origin = f"with {files.poses}" if files.poses else "with poses that are estimated from the video"
        raise NotApplicable("missing_depth", f"No depth comes {origin}. ViPE writes it when it saves artifacts.")
    path = path_of(files.depth)
    if files.layout == "vipe":
        return _ExrZip(path, files, track)
    has_only_points = files.depth == files.poses and not set(DEPTH_KEYS) & set(archive_keys(path))
    return _PointMaps(path, track) if has_only_points else _DepthArray(path, files, track)


def _valid_only(depth: Array, mask: Array | None = None) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.array(depth, np.float32, order="C")
        valid = (values > 0) & (values < np.inf)
    values[~valid if mask is None else ~(valid & (mask != 0))] = np.nan
    return values


class _DepthArray:
    def __init__(self, path: Path, files: RolloutFiles, track: Track) -> None:
        self.path, self._files, self._track = path, files, track
        self._depth = _without_batch(open_array(path, *DEPTH_KEYS), track)
        self._grid = _grid(self._depth)
        if self._depth.dtype.kind != "f":
            raise NotApplicable(
                "ambiguous_input",
                f"{path}: {self._depth.dtype} depth has no known unit. Save floats in the poses' unit.",
            )

    def verify(self) -> None:
        self._depth.require_whole()
        if self._depth.shape[0] != self._track.file_row_count:
            poses = Path(self._files.poses or "")
            raise count_mismatch(self.path, self._depth.shape[0], poses, self._track.file_row_count)
        self._open_mask()

    def _open_mask(self) -> StoredArray | None:
        if not self._files.mask:
            return None
        mask = open_array(Path(self._files.mask), "mask", "arr_0")
        if _grid(mask) != self._grid or mask.shape[0] != self._depth.shape[0]:
            raise invalid(mask.path, f"has shape {mask.shape}, but {self.path} has shape {self._depth.shape}.")
        mask.require_whole()
        return mask

    def maps(self, rows: Sequence[int]) -> Iterator[Floats]:
        file_rows = self._track.file_rows[rows].tolist()
        mask = self._open_mask()
        masks = (row.reshape(self._grid) for row in mask.rows(file_rows)) if mask else (None for _ in file_rows)
        for depth, valid in zip(self._depth.rows(file_rows), masks, strict=True):
            yield _valid_only(depth.reshape(self._grid), valid)


class _PointMaps:
    """A 3D point for each pixel, as Pi3 gives: `local_points` in each camera's axes, or `points` in the world's."""

    def __init__(self, path: Path, track: Track) -> None:
        self.path, self._track = path, track
        self._points = _without_batch(open_array(path, *POINT_MAP_KEYS), track)

    def verify(self) -> None:
        shape, poses = self._points.shape, self._track.file_row_count
        if len(shape) != 4 or (shape[0], shape[3]) != (poses, 3):
            raise invalid(
                self.path, f"expected points of shape ({poses}, H, W, 3), as it has {poses} poses, not {shape}."
            )
        _grid(replace(self._points, shape=shape[:3]))  # for its limits
        self._points.require_whole()

    def maps(self, rows: Sequence[int]) -> Iterator[Floats]:
        self.verify()
        is_local = self._points.member == "local_points.npy"
        stored = self._points.rows(self._track.file_rows[rows].tolist())
        for pose, points in zip(self._track.poses[rows], stored, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):
                depth = points[..., 2] if is_local else (points - pose[:3, 3]) @ pose[:3, 2]
            yield _valid_only(depth)


def _without_batch(stack: StoredArray, track: Track) -> StoredArray:
    """A network's archive may still have a batch axis of length 1, before or after that of the frames."""
    rows = track.file_row_count
    if stack.member and len(stack.shape) >= 4 and stack.shape[:2] in ((1, rows), (rows, 1)):
        return replace(stack, shape=(rows, *stack.shape[2:]))
    return stack


def _grid(stack: StoredArray) -> tuple[int, ...]:
    """(H, W), with or without a channel axis of length 1."""
    grid = stack.shape[1:]
    if len(grid) == 3 and 1 in (grid[0], grid[2]):
        grid = grid[:2] if grid[2] == 1 else grid[1:]
    if len(grid) != 2:
        raise invalid(stack.path, f"expected shape (N, H, W), not {stack.shape}.")
    limits.require_within(stack.path, math.prod(grid), limits.FRAME_PIXELS, f"pixels in a frame (shape {stack.shape})")
    limits.require_within(stack.path, stack.shape[0], limits.POSE_ROWS, "rows")
    limits.require_within(stack.path, stack.bytes, limits.STACK_BYTES, "bytes")
    return grid


class _ExrZip:
    WHAT = "a zip of EXR depth frames"

    def __init__(self, path: Path, files: RolloutFiles, track: Track) -> None:
        self.path, self._poses, self._frames = path, files.poses, track.frames
        with reading(path, self.WHAT, limits.STACK_BYTES), zipfile.ZipFile(path) as archive:
            found = ((re.fullmatch(r"(?:.*/)?(\d{1,9})\.exr", entry.filename), entry) for entry in archive.infolist())
            self._entries = {int(number[1]): entry for number, entry in found if number}

    def verify(self) -> None:
        if absent := sorted(set(self._frames.tolist()) - set(self._entries)):
            raise invalid(
                self.path,
                f"has depth for {len(self._frames) - len(absent)} of the {len(self._frames)} poses in {self._poses}; "
                f"the first without is frame {absent[0]}.",
            )

    def maps(self, rows: Sequence[int]) -> Iterator[Floats]:
        with (
            reading(self.path, self.WHAT, limits.STACK_BYTES, also=(RuntimeError,)),
            zipfile.ZipFile(self.path) as archive,
        ):
            for frame in self._frames[rows].tolist():
                entry = self._entries[frame]
                limits.require_within(self.path, entry.file_size, limits.ARRAY_BYTES, f"bytes in {entry.filename}")
                yield _valid_only(decode_depth(archive.read(entry), self.path, entry.filename))
