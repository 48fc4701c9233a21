"""A child process of our own, and the pipe to it.

multiprocessing would re-run the caller's script, and cannot be used inside a Dask worker.
"""

import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

# Ctrl-C is the parent's to handle. The child sees the parent's sys.path, and so its plug-ins.
_BOOT = (
    "import importlib, json, signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "sys.path[:] = json.loads(sys.argv[2]); importlib.import_module(sys.argv[1]).main()"
)
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_ENVIRONMENT = {
    # The run shares out the cores itself.
    **dict.fromkeys((*_THREAD_COUNTS, "OPENCV_FOR_THREADS_NUM"), "1"),
    # glibc would hand each large buffer back to the system, and SIFT would spend a third of its time on page faults.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "MALLOC_ARENA_MAX": "1",
    # Huge pages, where the system offers them, for SIFT's pyramids and the network's weights.
    "GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),
    # oneDNN keeps generated code for each shape, and no two frames have the same number of keypoints.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
}


class ChildDied(Exception):
    """Its text completes "The process ..."."""


class _Sender:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._sending = pipe, threading.Lock()

    def send(self, message: object) -> None:
        with self._sending:
            pickle.dump(message, self._pipe, pickle.HIGHEST_PROTOCOL)
            self._pipe.flush()


class Child:
    """Runs `module.main()`. Only our own two processes write to the pipes, so pickle is safe on them."""

    def __init__(self, module: str) -> None:
        command = [sys.executable, "-P", "-c", _BOOT, module, json.dumps([str(entry) for entry in sys.path])]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | _ENVIRONMENT)
        assert self._process.stdin and self._process.stdout
        self._sender, self._replies = _Sender(self._process.stdin), self._process.stdout
        self._stalled_for: float | None = None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: object) -> None:
        with self._noticing_death():
            self._sender.send(message)

    def receive(self) -> Any:
        with self._noticing_death():
            return pickle.load(self._replies)

    def exchange(self, message: object, patience: float) -> Any:
        """Sends, and returns the answer. A child that takes over `patience` seconds is killed."""

        def give_up() -> None:
            self._stalled_for = patience
            self._process.kill()

        watchdog = threading.Timer(patience, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            self.send(message)
            return self.receive()
        finally:
            watchdog.cancel()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._replies):
            with suppress(OSError, ValueError):
                pipe and pipe.close()

    @contextmanager
    def _noticing_death(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self.close()
            code = self._process.returncode
            if self._stalled_for:
                raise ChildDied(f"made no progress for {self._stalled_for:g} s and was stopped") from error
            ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise ChildDied(f"died ({ending})") from error


class Parent(_Sender):
    """The child's end. The child exits as soon as its parent is gone, whatever it is doing."""

    def __init__(self) -> None:
        super().__init__(os.fdopen(os.dup(1), "wb"))
        os.dup2(2, 1)  # what libraries print must not get into the pipe
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(os.fdopen(os.dup(0), "rb"),), daemon=True).start()

    def receive(self) -> Any:
        return self._inbox.get()

    def send(self, message: object) -> None:
        try:
            super().send(message)
        except BrokenPipeError:
            os._exit(0)

    def _listen(self, pipe: IO[bytes]) -> None:
        try:
            while True:
                self._inbox.put(pickle.load(pipe))
        finally:
            os._exit(0)
