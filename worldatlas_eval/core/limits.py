"""Sizes past which input is refused before anything is allocated. docs/inputs.md states each one."""

from pathlib import Path

from worldatlas_eval.core.errors import NotApplicable

MIB = 2**20
GIB = 2**30

FRAME_PIXELS = 4096 * 2304
FRAMES = 200_000
VIDEO_BYTES = 16 * GIB
POSE_ROWS = 200_000
# An array that is read whole: poses, intrinsics, a cloud.
ARRAY_BYTES = 256 * MIB
# Depth or its mask, which are read a row at a time.
STACK_BYTES = 256 * GIB
CLOUD_POINTS = 5_000_000
SIDECAR_TEXT_BYTES = 64 * MIB
MANIFEST_BYTES = 256 * MIB
CONFIG_BYTES = MIB
YAML_DEPTH = 16
YAML_NODES = 10_000


def require_within(path: Path, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise NotApplicable("limit_exceeded", f"{path}: {amount:,} {unit} is over the limit of {limit:,}.")
