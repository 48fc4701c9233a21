"""LPIPS 0.1 on AlexNet (Zhang et al. 2018), through its authors' package. An item is two frames, stacked."""

from pathlib import Path
from typing import Any

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.extras import advice
from worldatlas_eval.core.network import Model, Network, Weights
from worldatlas_eval.core.registry import register
from worldatlas_eval.networks.weights import unavailable


def _load(weights: Path | None, device: Any, dtype: Any) -> Model:
    try:
        from worldatlas_eval.networks.lpips.model import Distance
    except ImportError as error:
        raise NotApplicable(
            "backend_unavailable", f"LPIPS needs the package {error.name}. {advice('lpips')}"
        ) from error
    try:
        return Distance(weights, device)
    except OSError as error:
        raise unavailable(LPIPS, f"the download failed ({type(error).__name__})") from error


LPIPS = register(
    Network(
        name="lpips",
        title="AlexNet (for LPIPS)",
        load=_load,
        prepare=lambda frames, settings: frames,
        weights=Weights(
            repository="torchvision/AlexNet_Weights.IMAGENET1K_V1",
            url="https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
            setting="lpips_weights",
        ),
        gpu_batch=4,
    )
)
