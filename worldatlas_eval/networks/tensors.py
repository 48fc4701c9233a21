"""What networks need from torch: weights a tensor at a time, and normalized pictures."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch.overrides import TorchFunctionMode

from worldatlas_eval.core.arrays import Image

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


class BadWeights(Exception):
    """The file is not this network's."""


class WeightsFile:
    """A safetensors file, read a tensor at a time as float32."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self._path, self._device = path, device

    def tensor(self, name: str, *shape: int) -> torch.Tensor:
        """A length of -1 in `shape` allows any."""
        try:
            # The file is mapped anew for each tensor, so that it is never resident whole beside its copy.
            with safe_open(self._path, "pt") as file:
                tensor: torch.Tensor = file.get_tensor(name).to(torch.float32, copy=True)
        except (SafetensorError, OSError) as error:
            raise BadWeights(" ".join(str(error).split())[:160]) from error
        if tensor.ndim != len(shape) or any(
            want not in (-1, got) for want, got in zip(shape, tensor.shape, strict=True)
        ):
            raise BadWeights(f"{name} has shape {tuple(tensor.shape)}")
        return tensor.to(self._device)

    def layer(self, name: str, *shape: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Its weight and its bias."""
        return self.tensor(f"{name}.weight", *shape), self.tensor(f"{name}.bias", shape[0])


def as_pixels(pictures: Sequence[Image], device: torch.device) -> torch.Tensor:
    """(B, 3, H, W) float32 on 0 to 255."""
    return torch.from_numpy(np.stack(pictures)).to(device).permute(0, 3, 1, 2).float()


def imagenet_normalized(pixels: torch.Tensor) -> torch.Tensor:
    mean, deviation = (pixels.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_DEVIATION))
    return (pixels / 255 - mean) / deviation


def exact_convolutions(device: torch.device) -> AbstractContextManager[object]:
    """cuDNN would otherwise round float32 to TF32."""
    return nullcontext() if device.type == "cpu" else _WithoutTf32()


class _WithoutTf32(TorchFunctionMode):
    """Tells each convolution of this thread. torch's flags are the caller's, who may be training on another."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_exact_conv2d if func is torch.conv2d else func)(*args, **kwargs or {})


def _exact_conv2d(
    maps: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> torch.Tensor:
    steps = [(one, one) if isinstance(one, int) else one for one in (stride, padding, dilation)]
    flags = {"benchmark": False, "deterministic": False, "cudnn_enabled": True, "allow_tf32": False}
    result: torch.Tensor = torch.ops.aten._convolution(maps, weight, bias, *steps, False, (0, 0), groups, **flags)
    return result
