"""Writes a rendered rollout as H.264 video with WorldAtlas sidecars."""

import zipfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import cv2
import numpy as np

from worldatlas_eval.core.arrays import Array
from worldatlas_eval.core.hardware import usable_cores
from worldatlas_eval.imaging.encoding import mp4_writer
from worldatlas_eval.synthetic.behaviours import Rollout, estimated_poses, views


def render_rollout(rollout: Rollout, folder: Path) -> Path:
    """Renders into a model's folder, one frame at a time, and returns the video's path."""
    sidecars = Path(folder) / "annotations_vipe" / f"{rollout.sample_id}_vipe_ann"
    sidecars.mkdir(parents=True, exist_ok=True)
    np.save(sidecars / "poses_c2w.npy", estimated_poses(rollout).astype(np.float32))
    np.save(sidecars / "frame_indices.npy", np.arange(rollout.frames))
    np.save(sidecars / "intrinsics.npy", np.tile(rollout.video_camera.astype(np.float32), (rollout.frames, 1, 1)))

    video = Path(folder) / f"{rollout.sample_id}.mp4"
    draft = video.with_name(f".{video.name}")  # the video appears last, so its presence means a whole rollout
    rng = np.random.default_rng([rollout.seed, 5])
    # Like real rollouts: B-frames, and a keyframe every 250 frames. One thread keeps the bytes repeatable.
    options = {"crf": str(rollout.crf), "preset": "veryfast", "g": "250", "threads": "1"}
    with (
        draft.open("wb") as video_file,
        mp4_writer(video_file, rollout.fps, options) as add,
        (sidecars / "depth_metric.npy").open("wb") as depth_file,
        zipfile.ZipFile(sidecars / "depth_valid_mask.npz", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("mask.npy", "w", force_zip64=True) as mask_file,
    ):
        _start_array(depth_file, "<f4", rollout)
        _start_array(mask_file, "|b1", rollout)
        for picture, true_depth in views(rollout):
            add(picture)
            depth: Array = cv2.resize(true_depth, rollout.depth_size, interpolation=cv2.INTER_NEAREST_EXACT)
            if rollout.depth_noise:
                depth *= 1 + rollout.depth_noise * rng.standard_normal(depth.shape, dtype=np.float32)
            depth_file.write(depth.data)
            mask_file.write(np.isfinite(depth).tobytes())
    return draft.replace(video)


def render_all(jobs: Iterable[tuple[Rollout, Path]]) -> Iterator[Path]:
    """Renders rollouts side by side, and yields each video's path in order."""
    pool = ThreadPoolExecutor(usable_cores())
    try:
        yield from pool.map(lambda job: render_rollout(*job), jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def _start_array(file: IO[bytes], dtype: str, rollout: Rollout) -> None:
    header = {"descr": dtype, "fortran_order": False, "shape": (rollout.frames, *rollout.depth_size[::-1])}
    np.lib.format.write_array_header_1_0(file, header)
