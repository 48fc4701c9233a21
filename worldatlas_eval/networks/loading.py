"""What both networks need from torch: weights a tensor at a time, and normalized pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open

from worldatlas_eval.core.arrays import Image

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def read_tensor(path: Path, name: str) -> torch.Tensor:
    # The file is mapped anew for each tensor, so that it is never resident whole beside its copy.
    with safe_open(path, "pt") as file:
        tensor: torch.Tensor = file.get_tensor(name)
        return tensor.to(torch.float32, copy=True)


def load_into(module: torch.nn.Module, path: Path, prefix: str, device: torch.device) -> None:
    state = {name: read_tensor(path, prefix + name).to(device) for name in module.state_dict()}
    module.load_state_dict(state, assign=True)
    module.requires_grad_(False).eval()


def as_pixels(pictures: Sequence[Image], device: torch.device) -> torch.Tensor:
    """(B, 3, H, W) float32 on 0 to 255."""
    return torch.from_numpy(np.stack(pictures)).to(device).permute(0, 3, 1, 2).float()


def imagenet_normalized(pixels: torch.Tensor) -> torch.Tensor:
    mean, deviation = (pixels.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_DEVIATION))
    return (pixels / 255 - mean) / deviation
