"""VGG19, whose Gram matrices say what textures a frame has (Gatys et al. 2016)."""

from pathlib import Path
from typing import Any

from worldatlas_eval.core.network import Model, Network, Weights
from worldatlas_eval.core.registry import register


def _load(weights: Path | None, device: Any, dtype: Any) -> Model:
    from worldatlas_eval.networks.vgg.model import Grams

    assert weights
    return Grams(weights, device)


# It stays in float32: the differences that count are small beside the matrices.
VGG = register(
    Network(
        name="vgg",
        title="VGG19",
        load=_load,
        prepare=lambda frame, settings: (frame, settings.texture_size),
        weights=Weights(repository="timm/vgg19.tv_in1k", setting="texture_weights", option="--texture-weights FILE"),
    )
)
