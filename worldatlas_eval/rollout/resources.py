"""What an analysis needs from the process it runs in: networks, spare cores, and someone to tell it is alive."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from worldatlas_eval.networks.weights import NETWORKS, fetch_weights

if TYPE_CHECKING:
    from worldatlas_eval.networks.devices import Devices

Item = TypeVar("Item")
Result = TypeVar("Result")

# Items: a crop; (frame, shorter side); two frames; two sets of descriptors.
Task: TypeAlias = Literal["dino", "vgg", "ssim", "two_nearest"]
CPU_BATCH = 2

_weights = cache(fetch_weights)


@dataclass(frozen=True)
class Runtime:
    device: str
    precision: str

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"


class Services:
    """Does everything in this process, one step at a time. A run's workers have a subclass that shares the work."""

    def __init__(self, device: str = "auto", precision: str = "auto") -> None:
        self._request = device, precision

    @cached_property
    def _devices(self) -> "Devices":
        from worldatlas_eval.networks.devices import Devices

        return Devices(*self._request)

    def runtime(self) -> Runtime:
        return self._devices.runtime

    def load(self, network: str, weights_file: str | None, after_import: Callable[[], None] = lambda: None) -> Runtime:
        """Loads a network ahead of its first use. Missing weights are noticed before torch is imported."""
        weights = _weights(NETWORKS[network], weights_file)
        devices = self._devices
        after_import()
        devices.load(network, weights)
        return devices.runtime

    def start(self, task: Task, items: Sequence[Any], weights_file: str | None = None) -> Callable[[], list[Any]]:
        """Starts a task on a device. Calling the result waits for it, and raises if it failed."""

        def result() -> list[Any]:
            weights = _weights(NETWORKS[task], weights_file) if task in NETWORKS else None
            return self._devices.run(task, weights, items)

        return result

    def offloads(self, task: Task) -> bool:
        """Whether SSIM, or matching, is faster on the device than in this process."""
        return False

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], scratch_bytes: int = 0
    ) -> Iterator[Result]:
        """Applies `function`, which needs `scratch_bytes` while it runs, on as many cores as can be spared."""
        return map(function, items)

    def pulse(self) -> None:
        """Says that the work is not stuck."""
