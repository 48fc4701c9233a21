"""Logging. Every module logs under `worldatlas_eval`, and only warnings show until the caller or --verbose asks."""

import logging

LOGGER = logging.getLogger("worldatlas_eval")


def log_to_stderr(level: int = logging.DEBUG) -> None:
    if LOGGER.handlers:
        return
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d [%(process)d] %(message)s", "%H:%M:%S"))
    LOGGER.addHandler(handler)
    LOGGER.setLevel(level)
