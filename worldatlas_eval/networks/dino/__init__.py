"""DINOv2 ViT-B/14 (Oquab et al. 2023), whose class token says what a frame shows."""

from pathlib import Path
from typing import Any

from worldatlas_eval.core.arrays import Image
from worldatlas_eval.core.network import Model, Network, Weights
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.sampling import shorter_side_to
from worldatlas_eval.imaging.resampling import resized_window

SHORT_SIDE = 256
CROP = 224


def central_crop(frame: Image) -> Image:
    width, height = shorter_side_to(frame.shape[1], frame.shape[0], SHORT_SIDE)
    return resized_window(frame, (width, height), ((width - CROP) // 2, (height - CROP) // 2), CROP)


def _load(weights: Path | None, device: Any, dtype: Any) -> Model:
    from worldatlas_eval.networks.dino.model import Dino

    assert weights
    return Dino(weights, device, dtype, CROP)


DINO = register(
    Network(
        name="dino",
        title="DINOv2 ViT-B/14",
        load=_load,
        prepare=lambda frame, settings: central_crop(frame),
        weights=Weights(
            repository="timm/vit_base_patch14_dinov2.lvd142m",
            revision="4685c99dabffe5affac90bd99dbffd25801ae58d",
            sha256="55cbb5d887b336d430e649c277b85a1429e724871f9d02ac16203235886d8c7b",
            setting="dino_weights",
            option="--dino-weights FILE",
        ),
        cpu_batch=2,
        gpu_batch=16,
        allows_bfloat16=True,
    )
)
