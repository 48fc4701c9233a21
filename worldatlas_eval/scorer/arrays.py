"""From whatever a training loop has in hand to the arrays that the readers expect."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Array, Image
from worldatlas_eval.core.errors import UsageError

# A decoder's output strays this far outside 0 to 1, and is clipped.
OVERSHOOT = 0.1


def as_array(value: Any, name: str) -> Array:
    """A tensor may be on any device, need gradients, or be bfloat16. It is never changed."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [as_array(one, name) for one in value]
    elif hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    try:
        return np.asarray(value)
    except ValueError as error:
        raise UsageError(f"`{name}` must be an array, or a list of arrays of one shape.") from error


def without_batch(array: Array, dimensions: int, name: str) -> Array:
    if array.ndim <= dimensions:
        return array
    if array.ndim > dimensions + 1 or len(array) != 1:
        raise UsageError(f"`{name}` has shape {array.shape}, like a batch. Give several videos to `score_batch`.")
    return np.asarray(array[0])


class Frames(Sequence[Image]):
    """(H, W, 3) 8-bit frames. Floats are converted one frame at a time, so the video is never copied whole."""

    def __init__(self, value: Any, name: str) -> None:
        self._frames = _channels_last(without_batch(as_array(value, name), 4, name), name)
        count, height, width, _ = self._frames.shape
        if count > limits.FRAMES or height * width > limits.FRAME_PIXELS:
            raise UsageError(
                f"`{name}` is over the limit of {limits.FRAMES:,} frames of {limits.FRAME_PIXELS:,} pixels."
            )
        _require_plain_range(self._frames, name)

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, number: int) -> Image: ...
    @overload
    def __getitem__(self, number: slice) -> Sequence[Image]: ...
    def __getitem__(self, number: Any) -> Any:
        frame = self._frames[number]
        return frame if frame.dtype == np.uint8 else np.rint(frame.clip(0, 1) * np.float32(255)).astype(np.uint8)


def _channels_last(array: Array, name: str) -> Array:
    layouts = "(T, H, W, 3), (T, 3, H, W) or (3, T, H, W)"
    axes = [axis for axis in (3, 1, 0) if array.ndim == 4 and array.shape[axis] == 3 and array.size]
    if not axes:
        raise UsageError(f"`{name}` has shape {array.shape}. Give RGB frames as {layouts}.")
    # No picture is three pixels wide or high, but a video may have three frames.
    if axes == [1, 0]:
        raise UsageError(f"`{name}` has shape {array.shape}, which fits two of {layouts}. Put the channels last.")
    return np.moveaxis(array, axes[0], 3)


def _require_plain_range(frames: Array, name: str) -> None:
    if frames.dtype != np.uint8 and frames.dtype.kind != "f":
        raise UsageError(f"`{name}` is {frames.dtype}. Give uint8, or floats from 0 to 1.")
    low, high = float(frames.min()), float(frames.max())
    span = f"`{name}` runs from {low:.3g} to {high:.3g}"
    if frames.dtype == np.uint8:
        if high == 1:
            raise UsageError(
                f"{span}, as if floats were cast without scaling. Give the floats, or multiply by 255 first."
            )
    elif not np.isfinite([low, high]).all():
        raise UsageError(f"`{name}` has NaN or infinite values.")
    elif low < -OVERSHOOT:
        raise UsageError(
            f"{span}. Floats must be from 0 to 1: for -1 to 1, give ({name} + 1) / 2, and undo any other "
            f"normalization. If they only overshoot, give {name}.clip(0, 1)."
        )
    elif high > 1 + OVERSHOOT:
        raise UsageError(
            f"{span}. Floats must be from 0 to 1: for 0 to 255, give {name} / 255. "
            f"If they only overshoot, give {name}.clip(0, 1)."
        )
