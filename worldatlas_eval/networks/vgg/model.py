"""Gram matrices of VGG19's first five convolutions (Gatys et al. 2016)."""

from pathlib import Path

import timm
import torch
from torch.nn import functional

from worldatlas_eval.core.arrays import Floats, Image
from worldatlas_eval.imaging.appearance import shorter_side_to
from worldatlas_eval.networks.loading import as_pixels, imagenet_normalized, load_into
from worldatlas_eval.networks.weights import NETWORKS

LAYERS_TO_FIFTH_CONVOLUTION = 11


class Texture:
    """Always in float32: the differences that count are small beside the matrices."""

    def __init__(self, weights: Path, device: torch.device) -> None:
        self._device = device
        with torch.device("meta"):
            self._layers = timm.create_model(NETWORKS["vgg"].timm_name).features[:LAYERS_TO_FIFTH_CONVOLUTION]
        load_into(self._layers, weights, "features.", device)

    def __call__(self, picture: Image, side: int) -> Floats:
        """One vector, scaled so that a squared distance is the sum of the layers' mean squared differences."""
        size = shorter_side_to(picture.shape[1], picture.shape[0], side)[::-1]
        pixels = functional.interpolate(as_pixels([picture], self._device), size, mode="bilinear", antialias=True)
        maps, grams = imagenet_normalized(pixels), []
        for layer in self._layers:
            maps = layer(maps)
            if isinstance(layer, torch.nn.Conv2d):
                channels = maps[0].flatten(1)
                grams.append((channels @ channels.T).flatten() / channels.numel() / len(channels))
        return torch.cat(grams).cpu().numpy()
