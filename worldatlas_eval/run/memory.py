"""Handing memory back to the system. Schedulers such as Slurm stop a job by its resident size."""

import ctypes
import mmap
import re
import sys
from contextlib import suppress
from pathlib import Path

# A read-only mapping of a shared library, none of whose pages the loader has written to.
_CLEAN_LIBRARY = re.compile(rb"^(\w+)-(\w+) r-[-x]p .*\.so[.\d]*\n(?:[A-Z](?!nonymous).*\n)*Anonymous: +0 kB", re.M)


def release_freed_memory() -> None:
    """Our children otherwise keep what they free, for reuse."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def release_library_pages() -> None:
    """Importing torch touches 200 MB of GPU libraries that a CPU run never calls. Pages in use come back on demand."""
    if sys.platform == "linux":
        with suppress(OSError):
            for mapping in _CLEAN_LIBRARY.finditer(Path("/proc/self/smaps").read_bytes()):
                start, stop = (int(address, 16) for address in mapping.groups())
                ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), mmap.MADV_DONTNEED)
