"""What a network declares about itself. Declaring one imports no torch: `load` does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from worldatlas_eval.core.arrays import Array, Image

# From a batch of prepared frames to one array of features for each.
Model: TypeAlias = Callable[[Sequence[Any]], Sequence[Array]]


@dataclass(frozen=True, kw_only=True)
class Weights:
    """A file on the Hugging Face hub, and the setting that names a local one in its place."""

    repository: str
    setting: str
    file: str = "model.safetensors"
    revision: str = "main"
    sha256: str | None = None
    url: str | None = None  # for weights that are not on the hub. `load` then gets no file, and downloads them
    option: str | None = None  # the command-line option that sets `setting`, if there is one


@dataclass(frozen=True, kw_only=True)
class Network:
    """docs/api.md describes each field."""

    name: str
    title: str
    load: Callable[[Path | None, Any, Any], Model]  # given the weights, a torch.device and a torch.dtype
    prepare: Callable[[Image, Any], Any]  # given a frame and the settings
    weights: Weights | None = None
    cpu_batch: int = 1
    gpu_batch: int = 1
    allows_bfloat16: bool = False
