"""The `lpips` package has the linear layers. AlexNet's own weights are torchvision's."""

import pickle
import warnings
from collections.abc import Sequence
from pathlib import Path

import lpips
import torch
from torchvision.models import AlexNet_Weights

from worldatlas_eval.core.arrays import Array, Image
from worldatlas_eval.networks.tensors import BadWeights, as_pixels, exact_convolutions


class Distance:
    def __init__(self, weights: Path | None, device: torch.device) -> None:
        # Building it draws random weights, and uses keywords that torchvision warns of.
        with torch.random.fork_rng([]), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            network = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
        state = None if weights else AlexNet_Weights.IMAGENET1K_V1.get_state_dict(progress=False, check_hash=True)
        try:
            state = state or torch.load(str(weights), map_location="cpu", weights_only=True)
            ours = {key: state[f"features.{key.partition('.')[2]}"] for key in network.net.state_dict()}
            network.net.load_state_dict(ours)
        except (KeyError, TypeError, RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise BadWeights(f"{type(error).__name__}: {' '.join(str(error).split())[:120]}") from error
        self._network, self._device = network.to(device), device

    def __call__(self, batch: Sequence[Image]) -> list[Array]:
        one, other = (as_pixels([pair[side] for pair in batch], self._device) / 127.5 - 1 for side in (0, 1))
        with exact_convolutions(self._device):
            return list(self._network(one, other).flatten().cpu().numpy())
