"""A process that scores one rollout at a time, so that a decoder which crashes or hangs costs one file."""

import gc
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from worldatlas_eval.run.child import Parent
from worldatlas_eval.run.evaluate import evaluate
from worldatlas_eval.run.memory import release_freed_memory
from worldatlas_eval.services import Item, Result, Services, Task

PULSE_SECONDS = 0.5
ITEMS_PER_CORE_AND_LEASE = 2


class SharedServices(Services):
    """Asks the run for everything."""

    def __init__(self, parent: Parent) -> None:
        self._parent, self._last_asked = parent, time.monotonic()

    def _ask(self, *question: Any) -> Any:
        self._parent.send(question)
        answer = self._parent.receive()
        self._last_asked = time.monotonic()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def start(self, task: Task, items: Sequence[Any], weights_file: str | None = None) -> Callable[[], list[Any]]:
        ticket = self._ask("start", task, items, weights_file)
        return lambda: self._ask("wait", ticket)

    def has_gpu(self) -> bool:
        return bool(self._ask("has_gpu"))

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], scratch_bytes: int = 0) -> list[Result]:
        results: list[Result] = []
        try:
            while remaining := items[len(results) :]:
                cores = self._ask("renew_lease", len(remaining), scratch_bytes)
                with ThreadPoolExecutor(cores) as pool:
                    results += pool.map(function, remaining[: ITEMS_PER_CORE_AND_LEASE * cores])
        finally:
            if scratch_bytes:
                release_freed_memory()
            self._ask("end_lease")
        return results

    def pulse(self) -> None:
        if time.monotonic() - self._last_asked > PULSE_SECONDS:
            self._ask("pulse")


def main() -> None:
    parent = Parent()
    parent.send("ready")
    gc.freeze()
    while True:
        parent.send(("done", evaluate(parent.receive(), SharedServices(parent))))
        gc.collect()  # remembered errors hold the analysis, and its frames, in a cycle
        release_freed_memory()
