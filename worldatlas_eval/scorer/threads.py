"""Running as a worker would, in a process that is somebody else's."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import cv2

_ONE_AT_A_TIME = threading.RLock()  # thread counts belong to the whole process


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """Our own threads use the cores. The libraries get their thread counts back afterwards."""
    with _ONE_AT_A_TIME, ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            _hold_at_one(restore, torch.get_num_threads, torch.set_num_threads)
        _hold_at_one(restore, cv2.getNumThreads, cv2.setNumThreads)
        restore.enter_context(_threadpoolctl().threadpool_limits(1, "blas"))
        yield


def _threadpoolctl() -> Any:
    """Importing it sets a variable, which the caller's child processes would inherit."""
    was_set = "KMP_DUPLICATE_LIB_OK" in os.environ
    import threadpoolctl

    if not was_set:
        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
    return threadpoolctl


def _hold_at_one(restore: ExitStack, get: Any, put: Any) -> None:
    restore.callback(put, get())
    put(1)
