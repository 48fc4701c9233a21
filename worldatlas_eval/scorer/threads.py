"""Running as a worker would, in a process that is somebody else's."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import cv2

from worldatlas_eval.rollout.resources import THREAD_NAME

_turn = threading.RLock()  # thread counts belong to the whole process


def taking_turns() -> AbstractContextManager[object]:
    """One scorer works at a time, whatever thread calls it."""
    return _turn


def _is_within_a_call() -> bool:
    return threading.current_thread().name.startswith(THREAD_NAME)


def _before_fork() -> None:
    """A fork waits for the call in progress. The child would inherit its locks, without the threads that hold them."""
    if not _is_within_a_call():  # a metric that forks would wait for itself
        _turn.acquire()


def _after_fork() -> None:
    if not _is_within_a_call():
        _turn.release()


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """Our own threads use the cores. The libraries get their thread counts back afterwards. Take a turn first."""
    with ExitStack() as restore:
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
