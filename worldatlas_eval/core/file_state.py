"""Telling whether a file has changed, with one `stat` when it has not."""

import hashlib
import os
import stat
import time
from pathlib import Path
from typing import TypeAlias

import msgspec

from worldatlas_eval.core.frame_files import numbered_pictures

BLOCK_BYTES = 2**18
# Size, modification time, inode and change time. No program can set the last, so it betrays every write.
Stamp: TypeAlias = tuple[int, int, int, int]


class FileState(msgspec.Struct, frozen=True, array_like=True, gc=False):
    path: str
    stamp: Stamp | None  # None if the file is absent, or could not be read
    digest: str | None  # SHA-256


def sha256_of(path: str | Path) -> str:
    """A folder of frames has that of its frames' own, in order."""
    if os.path.isdir(path):
        return hashlib.sha256(" ".join(sha256_of(one) for _, one in numbered_pictures(path)).encode()).hexdigest()
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def stamp_of(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            return status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns
        return _stamp_of_frames(path, status) if stat.S_ISDIR(status.st_mode) else None
    except (OSError, ValueError):
        return None


def _stamp_of_frames(folder: str, status: os.stat_result) -> Stamp | None:
    frames = [os.stat(path) for _, path in numbered_pictures(folder)]
    if not frames or not all(stat.S_ISREG(one.st_mode) for one in frames):
        return None
    inodes, changed = sum(one.st_ino for one in frames) % 2**63, max(one.st_ctime_ns for one in (*frames, status))
    return sum(one.st_size for one in frames), max(one.st_mtime_ns for one in frames), inodes, changed


def state_of(path: str, known: FileState | None, hashed_bytes: int) -> FileState:
    """Hashes a file of up to `hashed_bytes`, unless its stamp is the known one."""
    stamp = stamp_of(path)
    if known and (known.path, known.stamp) == (path, stamp):
        return known
    if not stamp:
        return FileState(path, None, None)
    _outlast_clock_tick(stamp[3])
    try:
        return FileState(path, stamp, sha256_of(path) if stamp[0] <= hashed_bytes else None)
    except OSError:
        return FileState(path, None, None)  # with no stamp, the next run tries again


def _outlast_clock_tick(changed_ns: int) -> None:
    """A second write within one tick of the file system's clock would leave the stamp as it is."""
    tick = 2.0 if changed_ns % 10**9 == 0 else 0.02
    if 0 <= (age := time.time() - changed_ns / 1e9) < tick:
        time.sleep(tick - age)
