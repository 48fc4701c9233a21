"""One machine's workers and networks. Any number of threads may each have it evaluate a rollout."""

import re
import threading
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from worldatlas_eval.core.errors import UsageError, WaEvalError
from worldatlas_eval.core.hardware import may_have_gpu, usable_cores
from worldatlas_eval.core.records import Reason
from worldatlas_eval.core.registry import all_metrics
from worldatlas_eval.networks.weights import NETWORKS
from worldatlas_eval.rollout.outcome import Outcome, Request, unmeasured
from worldatlas_eval.rollout.resources import Runtime
from worldatlas_eval.run.child import Child, ChildDied
from worldatlas_eval.run.cores import Cores
from worldatlas_eval.run.dialogue import Dialogue
from worldatlas_eval.run.host import Host


@dataclass(frozen=True)
class EngineOptions:
    device: str = "auto"
    precision: str = "auto"
    stall_seconds: float = 120.0

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise UsageError(f"--device is '{self.device}'. Choose from: auto, cpu, cuda, cuda:N.")
        if self.precision not in ("auto", "fp32"):
            raise UsageError(f"--precision is '{self.precision}'. Choose from: auto, fp32.")
        if not 0 < self.stall_seconds <= 1e6:
            raise UsageError("--stall-seconds must be above 0, and at most a million.")


class Engine:
    """Starts processes only when they are first needed."""

    def __init__(self, options: EngineOptions, core_count: int | None = None) -> None:
        self._options = options
        self._device = "cpu" if options.device == "auto" and not may_have_gpu() else options.device
        self._core_count = core_count or usable_cores()
        self._cores = Cores(self._core_count)
        self._lock = threading.Lock()
        self._workers: set[Child] = set()
        self._idle: list[Child] = []
        self._host: Host | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.close()
            if self._host:
                self._host.close()

    def require_device(self) -> None:
        """Raises UsageError if a GPU was asked for and is not there."""
        if self._device.startswith("cuda"):
            self._live_host().runtime()

    def evaluate(self, request: Request) -> dict[str, Outcome]:
        networks = {name: all_metrics()[name].networks(request.settings) for name in request.metrics}
        if request.check_only or not (request.files.poses or request.estimate_poses):
            # No network is loaded for a metric that is sure to stop at its missing poses.
            networks = {
                name: used
                for name, used in networks.items()
                if not request.check_only and "poses" not in all_metrics()[name].needs
            }
        wanted = sorted({network for used in networks.values() for network in used})
        host = self._live_host() if wanted else None
        loads = {name: host.load(name, NETWORKS[name].named_file(request.settings)) for name in wanted if host}
        try:
            outcomes: dict[str, Outcome] = self.call("worldatlas_eval.rollout.evaluate:evaluate", request, host)
        except ChildDied as error:
            reason = Reason("worker_failed", f"{request.files.video}: the worker that was reading it {error}.")
            return dict.fromkeys(request.metrics, unmeasured(reason))
        for name, used in networks.items():
            if used and outcomes[name].raw is not None:
                outcomes[name] = msgspec.structs.replace(outcomes[name], runtime=_ran_on(loads[used[0]], used[0]))
        return outcomes

    def call(self, function: str, argument: object, host: Host | None = None) -> Any:
        """`function(argument, services)` in a worker. It is named, so that this process need not import it."""
        with self._cores.for_rollout(), closing(Dialogue(self._cores, host, self._device != "cpu")) as dialogue:
            worker = self._idle_worker()
            message: object = function, argument
            while (question := worker.exchange(message, self._options.stall_seconds))[0] != "done":
                message = dialogue.answer(*question)
        self._idle.append(worker)
        return question[1]

    def _idle_worker(self) -> Child:
        with self._lock:
            self._require_open()
            while self._idle:
                if (worker := self._idle.pop()).alive:
                    return worker
            worker = Child("worldatlas_eval.run.worker_process")
            self._workers = {other for other in self._workers if other.alive} | {worker}
        worker.receive()  # starting up is no stall, however slow the file system
        return worker

    def _live_host(self) -> Host:
        with self._lock:
            self._require_open()
            if not (self._host and self._host.alive):
                self._host = Host(self._device, self._options.precision, self._cores, self._core_count)
            return self._host

    def _require_open(self) -> None:
        if self._closed:
            raise WaEvalError("The run was stopped.")


def _ran_on(load: Future[Runtime], network: str) -> tuple[str, str] | None:
    if not load.done() or load.exception():
        return None
    return load.result().device, load.result().precision if network == "dino" else "fp32"
