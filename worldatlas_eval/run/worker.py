"""What runs inside a worker process."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from worldatlas_eval.core.logs import log_to_stderr
from worldatlas_eval.rollout.resources import PULSE_SECONDS, Resources

_resources: Resources


def start(heartbeat: Any, parent: int, log_level: int | None, *arguments: Any) -> None:
    global _resources
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the run's to handle
    os.dup2(2, 1)  # what libraries print must not get into `check --json`
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    if log_level is not None:
        log_to_stderr(log_level)
    last_pulse = 0.0

    def pulse() -> None:
        nonlocal last_pulse
        if time.monotonic() - last_pulse > PULSE_SECONDS:
            last_pulse = time.monotonic()
            heartbeat.release()

    _resources = Resources(*arguments, pulse=pulse)  # type: ignore[misc]


def call(function: Callable[[Any, Resources], Any], argument: object) -> Any:
    _resources.pulse()
    try:
        return function(argument, _resources)
    finally:
        gc.collect()  # an analysis and its frames are held in cycles
        gc.freeze()  # what is left stays, and with torch loaded takes 0.1 s to look through


def devices(request: str, resources: Resources) -> tuple[int, list[str]]:
    """How many devices `--device` stands for, and notices of the GPUs that are passed over."""
    with resources.patiently():
        from worldatlas_eval.networks.device import usable_devices

        found, notices = usable_devices(request)
    return len(found), notices


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(PULSE_SECONDS)
    os._exit(0)
