"""The one process that imports torch. It holds the networks and serves every worker."""

import gc
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from worldatlas_eval.core.errors import NotApplicable, WaEvalError
from worldatlas_eval.rollout.resources import Services
from worldatlas_eval.run.child import Parent
from worldatlas_eval.run.memory import release_freed_memory, release_library_pages


def main() -> None:
    parent = Parent()
    device, precision, threads = parent.receive()
    if device == "cpu":
        # torchvision imports this GPU compiler if it is installed. Nothing is compiled here, and it takes 70 MB.
        sys.modules["triton"] = None  # type: ignore[assignment]
    services = Services(device, precision)
    loading = threading.Lock()

    def shrink() -> None:
        release_freed_memory()
        if device == "cpu":
            release_library_pages()

    def answer(call: str, *arguments: Any) -> Any:
        if call == "run":
            task, items, weights_file = arguments
            return list(map(pickle.dumps, services.start(task, list(map(pickle.loads, items)), weights_file)()))
        with loading:
            gc.disable()  # importing torch makes a million objects, and no garbage
            try:
                return services.load(arguments[0], arguments[1], shrink) if call == "load" else services.runtime()
            finally:
                gc.freeze()
                gc.enable()
                shrink()

    def serve(ticket: int, request: tuple[Any, ...]) -> None:
        try:
            parent.send((ticket, answer(*request)))
        except WaEvalError as error:
            parent.send((ticket, error))
        except Exception as error:
            message = f"The network failed: {type(error).__name__}: {str(error)[:300]}"
            parent.send((ticket, NotApplicable("backend_failed", message)))

    with ThreadPoolExecutor(threads) as pool:
        while True:
            pool.submit(serve, *parent.receive())
