"""The device that one process runs its networks on."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from worldatlas_eval.core.arrays import Array
from worldatlas_eval.core.errors import NotApplicable, UsageError
from worldatlas_eval.core.hardware import cpu_has_bfloat16, may_have_gpu
from worldatlas_eval.core.network import Model, Network
from worldatlas_eval.networks.tensors import BadWeights
from worldatlas_eval.networks.weights import unavailable

_log = logging.getLogger(__name__)


def usable_devices(request: str, only_own: bool = False) -> tuple[list[torch.device], list[str]]:
    """What `--device` stands for, and a notice for each GPU that `auto` passed over.

    With `only_own`, a request that names no GPU stands for the one that this process trains on.
    """
    count, fault = (0, None) if request == "cpu" else _count_gpus()
    indices = [index for index in range(count) if request in ("auto", "cuda", f"cuda:{index}")]
    if only_own and len(indices) > 1:
        indices = [torch.cuda.current_device() or _local_rank() % count]
    missing = {index: cause for index in indices if (cause := _missing_kernels(torch.device("cuda", index)))}
    gpus = [torch.device("cuda", index) for index in indices if index not in missing]
    causes = [fault] if fault else list(missing.values())
    if gpus or request in ("auto", "cpu"):
        return gpus or [torch.device("cpu")], [f"{cause}, so it is not used." for cause in causes]
    cause = causes[0] if causes else f"torch sees {count} CUDA devices here"
    raise UsageError(f"--device {request}: {cause}. Use --device auto or cpu.")


def _local_rank() -> int:
    """torchrun's number for this process among those of its machine."""
    rank = os.environ.get("LOCAL_RANK", "")
    return int(rank) if rank.isdecimal() else 0


def _count_gpus() -> tuple[int, str | None]:
    """And why torch cannot start one that is there. `is_available` answers a driver that is too old with False."""
    if torch.cuda.is_available():
        return torch.cuda.device_count(), None
    if torch.version.cuda and may_have_gpu():
        try:
            torch.cuda.init()  # type: ignore[no-untyped-call]
        except RuntimeError as error:
            if "No CUDA GPUs" not in str(error):  # they were hidden on purpose
                cause = " ".join(str(error).split()).partition(". Please")[0][:300].rstrip(".")
                return 0, f"torch {torch.__version__} (CUDA {torch.version.cuda}) cannot start the GPU ({cause})"
    return 0, None


def _missing_kernels(gpu: torch.device) -> str | None:
    """Code built for a GPU runs on later ones of the same major version, and its portable form on any later one."""
    major, minor = torch.cuda.get_device_capability(gpu)
    built = [name.split("_") for name in torch.cuda.get_arch_list() if name.startswith(("sm_", "compute_"))]
    for kind, version in built:
        number = int(version.rstrip("af"))
        if number <= 10 * major + minor and (kind == "compute" or number // 10 == major):
            return None
    if not built:  # AMD's builds name their targets otherwise
        return None
    return f"torch {torch.__version__} has no kernels for {gpu} ({torch.cuda.get_device_name(gpu)})"


class Device:
    """Of several GPUs, the workers of a run take one each in turn, by their `place`.

    Without a place, the process is somebody else's, and may be one rank of many. It keeps to its own GPU.
    """

    def __init__(self, request: str = "auto", precision: str = "auto", place: int | None = 0) -> None:
        devices, notices = usable_devices(request, only_own=place is None)
        if place is None:  # a run prints them once for all its workers
            for notice in notices:
                warnings.warn(notice, stacklevel=1)
        self.device = devices[(place or 0) % len(devices)]
        self.is_gpu = self.device.type == "cuda"
        # All of a run's GPUs use one precision, or a score would depend on which of them it got.
        native = (
            all(torch.cuda.get_device_capability(one)[0] >= 8 for one in devices) if self.is_gpu else cpu_has_bfloat16()
        )
        self._bfloat16 = native and precision == "auto"
        self._turn = threading.Lock()
        self._batch_sizes: dict[str, int] = {}

    def precision(self, network: Network) -> str:
        return "bf16" if self._bfloat16 and network.allows_bfloat16 else "fp32"

    def batch_size(self, network: Network) -> int:
        return self._batch_sizes.get(network.name, network.gpu_batch if self.is_gpu else network.cpu_batch)

    def load(self, network: Network, weights: Path | None) -> Model:
        precision = self.precision(network)
        try:
            with self.in_use():
                model = network.load(weights, self.device, torch.bfloat16 if precision == "bf16" else torch.float32)
        except BadWeights as error:
            raise unavailable(network, f"{weights} is not that network's file ({error})") from error
        _log.debug("Loaded %s on %s in %s", network.title, self.device, precision)
        return model

    def run(self, network: Network, model: Model, items: Sequence[Any]) -> list[Array]:
        results: list[Array] = []
        with self.in_use():
            while batch := list(items[len(results) :][: (size := self.batch_size(network))]):
                try:
                    # Kernels are chosen by shape and round differently, so every batch is filled to one size.
                    results += model(batch + batch[:1] * (size - len(batch)))[: len(batch)]
                except torch.cuda.OutOfMemoryError:
                    if size == 1:
                        raise
                    self._batch_sizes[network.name] = size // 2
        return results

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """A GPU takes one call at a time. The CPU serves one on each thread."""
        try:
            with self._turn if self.is_gpu else nullcontext(), torch.inference_mode():
                yield
        except torch.cuda.OutOfMemoryError as error:
            message = f"{self.device} has too little free memory for one frame. Use --device cpu."
            raise NotApplicable("backend_failed", message) from error
        except RuntimeError as error:
            message = f"torch failed on {self.device}: {' '.join(str(error).split())[:300]}"
            raise NotApplicable("backend_failed", message) from error
