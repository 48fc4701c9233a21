"""The run's side of the process that holds the networks."""

import itertools
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import Any

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.networks.weights import NETWORKS
from worldatlas_eval.rollout.resources import CPU_BATCH, Runtime, Task
from worldatlas_eval.run.child import Child, ChildDied
from worldatlas_eval.run.cores import Cores

# Enough calls at once to keep a machine's GPUs busy when it has few cores.
MIN_THREADS = 8


class Host:
    def __init__(self, device: str, precision: str, cores: Cores, core_count: int) -> None:
        self._cores, self._on_cpu = cores, device == "cpu"
        self._child = Child("worldatlas_eval.run.host_process")
        threads = core_count if self._on_cpu else max(core_count, MIN_THREADS)
        self._child.send((device, precision, threads))
        self._batches = ThreadPoolExecutor(threads)
        self._tickets = itertools.count()
        self._unanswered: dict[int, Future[Any]] = {}
        self._asked_once: dict[tuple[Any, ...], Future[Runtime]] = {}
        self._lock = threading.RLock()
        self._death: NotApplicable | None = None
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._death is None

    @property
    def has_loaded(self) -> bool:
        with self._lock:
            return self.alive and any(one.done() and not one.exception() for one in self._asked_once.values())

    def runtime(self) -> Runtime:
        return self._once("runtime").result()

    def load(self, network: str, weights_file: str | None) -> Future[Runtime]:
        return self._once("load", network, weights_file)

    def start(self, task: Task, items: Sequence[Any], weights_file: str | None) -> list[Future[list[Any]]]:
        """Batches never mix rollouts, so no score depends on what else is being scored."""
        if task not in NETWORKS:
            # The worker waits for these at once, so they run on its core and ahead of the queue.
            return [self._call("run", task, items, None)]
        size = max(len(items), 1) if not self._on_cpu and self.runtime().on_gpu else CPU_BATCH if task == "dino" else 1
        batches = (items[start : start + size] for start in range(0, len(items), size))
        return [self._batches.submit(self._run, task, batch, weights_file) for batch in batches]

    def close(self) -> None:
        self._child.close()
        self._batches.shutdown(wait=False, cancel_futures=True)

    def _run(self, task: Task, items: Sequence[Any], weights_file: str | None) -> list[Any]:
        runtime = self.load(task, weights_file).result()
        with nullcontext() if runtime.on_gpu else self._cores.for_batch():
            results: list[Any] = self._call("run", task, items, weights_file).result()
        return results

    def _once(self, *request: Any) -> Future[Runtime]:
        with self._lock:
            if first := request not in self._asked_once:
                self._asked_once[request] = Future()
        return self._call(*request, answer=self._asked_once[request]) if first else self._asked_once[request]

    def _call(self, *request: Any, answer: Future[Any] | None = None) -> Future[Any]:
        answer = answer or Future()
        with self._lock:
            if self._death:
                answer.set_exception(self._death)
                return answer
            self._unanswered[ticket := next(self._tickets)] = answer
        with suppress(ChildDied):  # the listener fails every unanswered call
            self._child.send((ticket, request))
        return answer

    def _listen(self) -> None:
        try:
            while True:
                ticket, outcome = self._child.receive()
                answer = self._unanswered.pop(ticket)
                (answer.set_exception if isinstance(outcome, Exception) else answer.set_result)(outcome)
        except ChildDied as error:
            with self._lock:
                self._death = NotApplicable("backend_failed", f"The process that runs the networks {error}.")
                for answer in self._unanswered.values():
                    answer.set_exception(self._death)
