"""Handing freed memory back to the system, which our children otherwise keep for reuse."""

import ctypes
import sys


def release_freed_memory() -> None:
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
