"""A process that scores one rollout at a time, so that a decoder which crashes or hangs costs one file."""

import gc
import importlib
import pickle
import pkgutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2

from worldatlas_eval.rollout.resources import Item, Result, Services, Task
from worldatlas_eval.run.child import Parent
from worldatlas_eval.run.memory import release_freed_memory

PULSE_SECONDS = 0.5
ITEMS_PER_CORE_AND_LEASE = 2


class SharedServices(Services):
    """Asks the run for everything."""

    def __init__(self, parent: Parent) -> None:
        self._parent, self._last_asked = parent, time.monotonic()
        self.finished = False

    def _ask(self, *question: Any) -> Any:
        self._parent.send(question)
        answer = self._parent.receive()
        self._last_asked = time.monotonic()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def start(self, task: Task, items: Sequence[Any], weights_file: str | None = None) -> Callable[[], list[Any]]:
        # The run passes items on without opening them, and so never imports numpy.
        ticket = self._ask("start", task, list(map(pickle.dumps, items)), weights_file)
        return lambda: list(map(pickle.loads, self._ask("wait", ticket)))

    def offloads(self, task: Task) -> bool:
        return bool(self._ask("offloads", task))

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], scratch_bytes: int = 0
    ) -> Iterator[Result]:
        release_freed_memory()  # the lease may be a while in coming
        try:
            while items:
                cores, at_once = self._ask("renew_lease", len(items), scratch_bytes)
                # Where there is memory for fewer items than cores, OpenCV spreads each item over several.
                cv2.setNumThreads(cores // at_once)
                share, items = items[: ITEMS_PER_CORE_AND_LEASE * at_once], items[ITEMS_PER_CORE_AND_LEASE * at_once :]
                with ThreadPoolExecutor(at_once) as pool:
                    results = list(pool.map(function, share))
                yield from results
        finally:
            cv2.setNumThreads(1)
            release_freed_memory()
            if not self.finished:  # an error may leave this generator to the garbage collector
                self._ask("end_lease")

    def pulse(self) -> None:
        if time.monotonic() - self._last_asked > PULSE_SECONDS:
            self._ask("pulse")


def main() -> None:
    parent = Parent()
    importlib.import_module("worldatlas_eval.rollout.evaluate")
    parent.send("ready")
    gc.freeze()
    while True:
        services = SharedServices(parent)
        function, argument = parent.receive()
        result = pkgutil.resolve_name(function)(argument, services)
        services.finished = True
        parent.send(("done", result))
        gc.collect()  # remembered errors hold the analysis, and its frames, in a cycle
        release_freed_memory()
