"""What a process offers the rollout that it is scoring: its threads, its device and its networks."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from worldatlas_eval.core.arrays import Array, Floats, Image
from worldatlas_eval.core.network import Model, Network
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.imaging import matching, ssim
from worldatlas_eval.networks.weights import fetch_weights, named_file
from worldatlas_eval.rollout.memo import Memo

if TYPE_CHECKING:
    from worldatlas_eval.networks.device import Device

Item = TypeVar("Item")
Result = TypeVar("Result")
PULSE_SECONDS = 0.5
THREAD_NAME = "wa-eval"  # how the names of the threads that run metrics begin


class Resources:
    """torch is imported when the first network is loaded, and not before."""

    def __init__(
        self,
        device: str = "auto",
        precision: str = "auto",
        threads: int = 1,
        place: int | None = 0,
        pulse: Callable[[], None] = lambda: None,
    ) -> None:
        self.threads = threads
        self.pulse = pulse  # says that the work is not stuck
        self._request = device, precision, place
        self._pool = ThreadPoolExecutor(threads, THREAD_NAME)
        self._loaded = Memo()
        self._torch: tuple[Device, ModuleType] | None = None  # the device, and the kernels that run on it

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Runs on the process's threads. `function` must not wait for anything that needs them too."""

        def with_pulse(item: Item) -> Result:
            self.pulse()
            return function(item)

        # Only a few items wait at a time, so that metrics take turns. Unlike work shares a CPU better.
        room, futures = threading.Semaphore(self.threads), []
        for item in items:
            room.acquire()
            futures.append(self._pool.submit(with_pulse, item))
            futures[-1].add_done_callback(lambda _: room.release())
        return [future.result() for future in futures]

    @contextmanager
    def for_one_call(self) -> Iterator[None]:
        """Ends the threads afterwards, for a process that is somebody else's."""
        try:
            yield
        finally:
            self._pool.shutdown()
            self._pool = ThreadPoolExecutor(self.threads, THREAD_NAME)

    def model(self, network: Network, settings: Settings) -> Model:
        file = named_file(network, settings)

        def load() -> Model:
            with self.patiently():
                weights = fetch_weights(network, file)  # missing weights are noticed before torch is imported
                return self._device().load(network, weights)

        return self._loaded.get((network.name, file), load)

    def features(
        self, network: Network, model: Model, prepared: Callable[[Item], Any], items: Sequence[Item]
    ) -> list[Array]:
        """Batches never mix rollouts, so no score depends on what else is being scored."""
        device = self._device()

        def run(batch: Sequence[Item]) -> list[Array]:
            return device.run(network, model, [prepared(item) for item in batch])

        size = device.batch_size(network)
        batches = self.map(run, (items[start : start + size] for start in range(0, len(items), size)))
        return [features for batch in batches for features in batch]

    def runtime(self, network: Network) -> tuple[str, str] | None:
        """Where the network runs, and in what precision."""
        return (str(self._torch[0].device), self._torch[0].precision(network)) if self._torch else None

    def ssim_map(self, one: Image, other: Image) -> Floats:
        if not (self._torch and self._torch[0].is_gpu):
            return ssim.ssim_map(one, other)
        device, kernels = self._torch
        with device.in_use():
            found: Floats = kernels.ssim_map(one, other, device.device)
        return found

    def two_nearest(self, queries: Array, candidates: Array) -> Any:
        """Exact either way. torch is faster, but not by enough to be imported for it."""
        if not self._torch:
            return matching.two_nearest(queries, candidates)
        device, kernels = self._torch
        with device.in_use():
            return kernels.two_nearest(queries, candidates, device.device)

    @contextmanager
    def patiently(self) -> Iterator[None]:
        """For imports and downloads, which may take minutes and cannot report their progress."""
        done = threading.Event()

        def keep_pulsing() -> None:
            while not done.wait(PULSE_SECONDS):
                self.pulse()

        (pulsing := threading.Thread(target=keep_pulsing, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            pulsing.join()

    def _device(self) -> "Device":
        def start() -> "Device":
            from worldatlas_eval.networks import device, kernels

            self._torch = device.Device(*self._request), kernels
            return self._torch[0]

        return self._loaded.get("device", start)
