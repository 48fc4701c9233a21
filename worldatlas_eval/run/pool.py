"""Worker processes, from loky. Each has one rollout at a time, so that a crash or a hang costs one file."""

import logging
import math
import os
import queue
import re
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import cache
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any, TypeVar

import loky
from loky.backend import resource_tracker as loky_tracker

from worldatlas_eval.core.errors import UsageError, WaEvalError
from worldatlas_eval.core.hardware import may_have_gpu, usable_cores
from worldatlas_eval.core.logs import LOGGER
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.run import worker

Work = TypeVar("Work")
Done = TypeVar("Done")
# Each worker holds its own copy of the networks. More threads than this would wait for Python's lock.
THREADS_WITH_NETWORKS = 4
IDLE_SECONDS = 60
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_ENVIRONMENT = {
    **dict.fromkeys((*_THREAD_COUNTS, "OPENCV_FOR_THREADS_NUM"), "1"),  # the worker's own threads use the cores
    # glibc would hand each large buffer back to the system, and SIFT would spend a third of its time on page faults.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),
    # oneDNN keeps generated code for each shape, and no two frames have the same number of keypoints.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32",
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take the loading of a network for a leak
    "PYTHONFAULTHANDLER": os.environ.get("PYTHONFAULTHANDLER", ""),
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
}


@dataclass(frozen=True)
class PoolOptions:
    device: str = "auto"
    precision: str = "auto"
    workers: int | None = None
    stall_seconds: float = 120.0

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise UsageError(f"--device is '{self.device}'. Choose from: auto, cpu, cuda, cuda:N.")
        if self.precision not in ("auto", "fp32"):
            raise UsageError(f"--precision is '{self.precision}'. Choose from: auto, fp32.")
        if self.workers is not None and self.workers < 1:
            raise UsageError("--workers must be 1 or more.")
        if not 0 < self.stall_seconds <= 1e6:
            raise UsageError("--stall-seconds must be above 0, and at most a million.")


class WorkerLost(WaEvalError):
    """A worker crashed or hung."""


class Pool:
    """Any number of threads may each `call` it. Processes start when they are first needed."""

    def __init__(self, options: PoolOptions, jobs: int, networks: bool = False, cores: int | None = None) -> None:
        cores = cores or usable_cores()
        count = min(options.workers or (math.ceil(cores / THREADS_WITH_NETWORKS) if networks else cores), max(jobs, 1))
        self._options, self._threads = options, max(cores // count, 1)
        self._device = "cpu" if options.device == "auto" and not may_have_gpu() else options.device
        self._executors: dict[int, tuple[Any, Any]] = {}  # by place, each with its heartbeat
        self._idle: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._lock, self._first_in_line, self._closed = threading.Lock(), threading.Lock(), False
        self.notices: list[str] = []
        if jobs and (self._device.startswith("cuda") or (networks and self._device == "auto")):
            count = self._enough_for_every_gpu(count)
        self.size = count
        for place in range(count):
            self._idle.put(place)
        LOGGER.debug("%d workers with %d threads each", count, self._threads)

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        with self._lock:
            places = list(self._executors)
        for place in places:
            self._stop(place)

    def call(self, function: Callable[[Work, Resources], Done], argument: Work) -> Done:
        """`function(argument, resources)` in the next idle worker."""
        with self._first_in_line:
            place = self._idle.get()
        try:
            return self._call_at(place, function, argument)
        finally:
            self._idle.put(place)

    def each(
        self,
        perform: Callable[[Work, "Pool"], Done],
        work: Sequence[Work],
        meanwhile: Callable[[], None] = lambda: None,
    ) -> Generator[tuple[Work, Done], None, None]:
        """Each piece of work with its result, as it finishes. `perform` runs here, and may `call` a worker.

        `meanwhile` runs on the caller's thread once the work is under way.
        """
        threads = ThreadPoolExecutor(self.size + 1)  # one more, to hash the next rollout's files meanwhile
        try:
            pending = {threads.submit(perform, piece, self): piece for piece in work}
            meanwhile()
            for future in as_completed(pending):
                yield pending.pop(future), future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _enough_for_every_gpu(self, count: int) -> int:
        """Every worker is asked, so that they all import torch at once."""
        threads = ThreadPoolExecutor(count)
        try:
            (gpus, self.notices), *_ = threads.map(
                lambda at: self._call_at(at, worker.devices, self._device), range(count)
            )
        except BaseException:
            self.close()
            raise
        finally:
            threads.shutdown(wait=False)
        return self._options.workers or math.ceil(count / gpus) * gpus

    def _call_at(self, place: int, function: Callable[[Work, Resources], Done], argument: Work) -> Done:
        try:
            with self._lock:
                if self._closed:
                    raise WaEvalError("The run was stopped.")
                executor, heartbeat = self._executors.get(place) or self._executors.setdefault(
                    place, self._start(place)
                )
                future = executor.submit(worker.call, function, argument)
            future.add_done_callback(lambda _: heartbeat.release())
            while not future.done():
                if not heartbeat.acquire(timeout=self._options.stall_seconds):
                    self._stop(place)
                    raise WorkerLost(
                        f"The worker made no progress for {self._options.stall_seconds:g} s, and was stopped."
                    )
            result: Done = future.result()
        except loky.BrokenProcessPool as error:
            self._stop(place)
            by_signal = re.search(r"\(-(\d+)\)", str(error))
            raise WorkerLost(
                f"The worker died{f' ({signal.strsignal(int(by_signal[1]))})' if by_signal else ''}."
            ) from error
        return result

    def _start(self, place: int) -> tuple[Any, Any]:
        _start_trackers()
        heartbeat = loky.backend.get_context("loky").Semaphore(0)
        log_level = LOGGER.getEffectiveLevel() if LOGGER.isEnabledFor(logging.DEBUG) else None
        arguments = (heartbeat, os.getpid(), log_level, self._device, self._options.precision, self._threads, place)
        environment = _ENVIRONMENT | _safe_path()
        options = {"initializer": worker.start, "initargs": arguments, "env": environment, "timeout": IDLE_SECONDS}
        return loky.ProcessPoolExecutor(1, context=loky.backend.get_context("loky"), **options), heartbeat

    def _stop(self, place: int) -> None:
        if stopped := self._executors.pop(place, None):
            stopped[0].shutdown(kill_workers=True)


def _safe_path() -> dict[str, str]:
    """Variables under which a child imports nothing from the current folder, which may be a submission."""
    folders = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    return {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(filter(None, folders))}


@cache
def _start_trackers() -> None:
    """The two helpers that clean up semaphores take their environment from ours, and need a safe path too."""
    safe = _safe_path()
    before = {name: os.environ[name] for name in safe if name in os.environ}
    os.environ.update(safe)
    try:
        resource_tracker.ensure_running()
        loky_tracker.ensure_running()
    finally:
        for name in safe.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
