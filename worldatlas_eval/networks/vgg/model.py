"""Gram matrices of VGG19's first five convolutions, from timm's weights."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch.nn import functional

from worldatlas_eval.core.arrays import Floats, Image
from worldatlas_eval.core.sampling import shorter_side_to
from worldatlas_eval.networks.tensors import WeightsFile, as_pixels, exact_convolutions, imagenet_normalized

# Each convolution's place among the file's layers, its channels out and in, and whether pooling comes before it.
CONVOLUTIONS = ((0, 64, 3, False), (2, 64, 64, False), (5, 128, 64, True), (7, 128, 128, False), (10, 256, 128, True))


class Grams:
    def __init__(self, weights: Path, device: torch.device) -> None:
        self._device, file = device, WeightsFile(weights, device)
        self._layers = [
            (*file.layer(f"features.{place}", outputs, inputs, 3, 3), pooled)
            for place, outputs, inputs, pooled in CONVOLUTIONS
        ]

    def __call__(self, batch: Sequence[tuple[Image, int]]) -> list[Floats]:
        with exact_convolutions(self._device):
            return [self._grams(*item) for item in batch]

    def _grams(self, picture: Image, side: int) -> Floats:
        """One vector, scaled so that a squared distance is the sum of the layers' mean squared differences."""
        size = shorter_side_to(picture.shape[1], picture.shape[0], side)[::-1]
        pixels = functional.interpolate(as_pixels([picture], self._device), size, mode="bilinear", antialias=True)
        maps, grams = imagenet_normalized(pixels), []
        for weight, bias, pooled in self._layers:
            maps = functional.conv2d(functional.max_pool2d(maps, 2) if pooled else maps, weight, bias, padding=1)
            channels = maps[0].flatten(1)
            grams.append((channels @ channels.T).flatten() / channels.numel() / len(channels))
            maps = maps.relu_()
        return torch.cat(grams).cpu().numpy()
