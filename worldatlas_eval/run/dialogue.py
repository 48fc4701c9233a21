"""The run's answers to what a worker asks while it has a rollout."""

from concurrent.futures import Future
from contextlib import nullcontext, suppress
from typing import Any

from worldatlas_eval.core.errors import NotApplicable, WaEvalError
from worldatlas_eval.core.hardware import cpu_has_int8
from worldatlas_eval.networks.weights import NETWORKS
from worldatlas_eval.rollout.resources import Task
from worldatlas_eval.run.cores import Cores, Lease
from worldatlas_eval.run.host import Host


class Dialogue:
    def __init__(self, cores: Cores, host: Host | None, gpu_allowed: bool) -> None:
        self._cores, self._host, self._gpu_allowed = cores, host, gpu_allowed
        self._lease = Lease()
        self._started: list[tuple[Task, list[Future[list[Any]]]]] = []

    def answer(self, question: str, *arguments: Any) -> object:
        try:
            return getattr(self, question)(*arguments)
        except WaEvalError as error:
            return error if isinstance(error, NotApplicable) else NotApplicable("backend_failed", str(error))

    def close(self) -> None:
        self.end_lease()
        for _, batches in self._started:
            for batch in batches:
                batch.cancel()

    def pulse(self) -> None:
        pass

    def renew_lease(self, items: int, scratch_bytes: int) -> tuple[int, int]:
        return self._cores.renew(self._lease, items, scratch_bytes)

    def end_lease(self) -> None:
        self._cores.end(self._lease)

    def offloads(self, task: Task) -> bool:
        if self._host and self._gpu_allowed:
            with self._cores.lent(), suppress(NotApplicable):
                if self._host.runtime().on_gpu:
                    return True
        # Matching is exact either way, so it goes to torch only if torch is there already.
        return task == "two_nearest" and bool(self._host and self._host.has_loaded) and cpu_has_int8()

    def start(self, task: Task, items: list[Any], weights_file: str | None) -> int:
        if not self._host:
            raise NotApplicable("backend_failed", f"The metric uses the network {task}, but does not declare it.")
        self._started.append((task, self._host.start(task, items, weights_file)))
        return len(self._started) - 1

    def wait(self, ticket: int) -> list[Any]:
        task, batches = self._started[ticket]
        with self._cores.lent() if task in NETWORKS else nullcontext():
            return [result for batch in batches for result in batch.result()]
