"""Runs tasks on the chosen devices, with one copy of each network on each."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from worldatlas_eval.core.errors import NotApplicable, UsageError
from worldatlas_eval.core.hardware import cpu_has_bfloat16
from worldatlas_eval.networks import offload
from worldatlas_eval.networks.weights import NETWORKS
from worldatlas_eval.rollout.resources import CPU_BATCH, Runtime, Task

GPU_BATCH = 16


class Devices:
    def __init__(self, device: str = "auto", precision: str = "auto") -> None:
        chosen = _chosen(device)
        on_gpu = chosen[0].type == "cuda"
        native = all(torch.cuda.get_device_capability(gpu)[0] >= 8 for gpu in chosen) if on_gpu else cpu_has_bfloat16()
        dtype = torch.bfloat16 if native and precision == "auto" else torch.float32
        if on_gpu:
            torch.backends.cudnn.allow_tf32 = False  # on by default, and too coarse for SSIM's variances
        self.runtime = Runtime(",".join(map(str, chosen)), "bf16" if dtype == torch.bfloat16 else "fp32")
        self._all = [Device(one, dtype, GPU_BATCH if on_gpu else CPU_BATCH) for one in chosen]
        self._idle: queue.Queue[Device] = queue.Queue()
        for one in self._all:
            self._idle.put(one)

    def load(self, network: str, weights: Path) -> None:
        for device in self._all:
            device.network(network, weights)

    def run(self, task: Task, weights: Path | None, items: Sequence[Any]) -> list[Any]:
        with self._borrowed() as device, torch.inference_mode():
            return device.run(task, weights, items)

    @contextmanager
    def _borrowed(self) -> Iterator["Device"]:
        """A GPU takes one call at a time. The CPU's networks serve a call on each core."""
        if not self.runtime.on_gpu:
            yield self._all[0]
            return
        device = self._idle.get()
        try:
            yield device
        finally:
            self._idle.put(device)


def _chosen(request: str) -> list[torch.device]:
    count = 0 if request == "cpu" else torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [torch.device("cuda", index) for index in range(count)]
    if request in ("auto", "cpu"):
        return gpus or [torch.device("cpu")]
    if chosen := [gpu for gpu in gpus if request in ("cuda", str(gpu))]:
        return chosen
    raise UsageError(f"--device {request}: torch sees {count} CUDA devices here. Use --device auto or cpu.")


class Device:
    def __init__(self, device: torch.device, dtype: torch.dtype, batch: int) -> None:
        self._device, self._dtype, self._batch = device, dtype, batch
        self._networks: dict[tuple[str, Path], Callable[..., Any]] = {}
        self._loading = threading.Lock()

    def network(self, name: str, weights: Path) -> Callable[..., Any]:
        with self._loading:
            if (name, weights) not in self._networks:
                # timm takes seconds to import.
                from worldatlas_eval.networks.dino.model import Dino
                from worldatlas_eval.networks.vgg.model import Texture

                try:
                    self._networks[name, weights] = (
                        Dino(weights, self._device, self._dtype) if name == "dino" else Texture(weights, self._device)
                    )
                except torch.OutOfMemoryError:
                    raise
                except Exception as error:
                    cause = " ".join(str(error).split())[:160]
                    raise NETWORKS[name].unavailable(f"{weights} is not timm's safetensors file ({cause})") from error
            return self._networks[name, weights]

    def run(self, task: Task, weights: Path | None, items: Sequence[Any]) -> list[Any]:
        if weights is None:
            kernel = offload.mean_ssim if task == "ssim" else offload.two_nearest
            return [kernel(one, other, self._device) for one, other in items]
        network = self.network(task, weights)
        return self._in_batches(network, list(items)) if task == "dino" else [network(*item) for item in items]

    def _in_batches(self, network: Callable[..., Any], items: list[Any]) -> list[Any]:
        results: list[Any] = []
        while batch := items[len(results) : len(results) + self._batch]:
            try:
                # Kernels are chosen by shape and round differently, so every batch is filled to one size.
                results += network(batch + batch[:1] * (self._batch - len(batch)))[: len(batch)]
            except torch.OutOfMemoryError as error:
                if self._batch == 1:
                    message = f"{self._device} has too little free memory for one frame. Use --device cpu."
                    raise NotApplicable("backend_failed", message) from error
                self._batch //= 2
        return results
