"""The layout of OUT, and writing to it so that a reader sees a whole file or the one before it."""

import hashlib
import os
import time
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock

from worldatlas_eval.core.errors import WaEvalError

Value = TypeVar("Value")

DEFAULT_OUT = Path("wa-eval-out")
SCORES_FILE = "scores.jsonl"
SUMMARY_FILE = "summary.json"
AUDIT_FILE = "audit.json"
REPORT_FOLDER = "report"
SAMPLES_FILE, PAIRS_FILE = "samples.csv", "pairs.csv"
SUPERSEDED_FOLDER = "superseded"
RESERVED_NAMES = (
    REPORT_FOLDER,
    SUPERSEDED_FOLDER,
    AUDIT_FILE,
    SAMPLES_FILE,
    PAIRS_FILE,
    "nightly.log",
    "leaderboard.json",
    "leaderboard.csv",
    "leaderboard.md",
)
ABANDONED_AFTER_SECONDS = 24 * 3600


class OutputError(WaEvalError):
    """OUT cannot be written. What was in it is unharmed."""


def short_hash(content: str | bytes) -> str:
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    return hashlib.blake2b(data, digest_size=10).hexdigest()


class OutDir:
    """Uses only renames and advisory locks, both of which NFS honours."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(os.path.expanduser(path)).absolute()
        self.cache = self.path / ".cache"
        self._drafts = self.cache / "drafts"

    def prepare(self) -> None:
        """Makes the folder, and clears away the drafts of runs that were killed."""
        with self._writing(self.path):
            self._drafts.mkdir(parents=True, exist_ok=True)
        for draft in self._drafts.iterdir():
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                    draft.unlink()

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Keeps other runs out of a read-modify-write. The system lets go of the lock if its holder dies."""
        lock = FileLock(self.cache / "locks" / short_hash(name))
        with self._writing(self.path):
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def write(self, files: Mapping[Path, bytes], durable: bool = True) -> None:
        """Writes all the files aside, then moves them into place. Files that would not change are not touched."""
        drafts = {}
        try:
            for path, content in files.items():
                with self._writing(path):
                    if not holds(path, content):
                        path.parent.mkdir(parents=True, exist_ok=True)
                        self._drafts.mkdir(parents=True, exist_ok=True)
                        # A rename cannot cross file systems, and part of OUT may be a link to another.
                        near = self._drafts if self._drafts.stat().st_dev == path.parent.stat().st_dev else path.parent
                        drafts[path] = near / f".{uuid.uuid4().hex}"
                        with drafts[path].open("wb") as file:
                            file.write(content)
                            file.flush()
                            if durable:
                                os.fsync(file.fileno())
            for path, draft in drafts.items():
                with self._writing(path):
                    draft.replace(path)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)

    @contextmanager
    def _writing(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputError(f"Cannot write {path}: {error.strerror}. Earlier results are unharmed.") from error


def holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


@dataclass(frozen=True)
class CacheFile:
    """A value under OUT/.cache that can be made again. Its checksum stands in for syncing it to disk."""

    out: OutDir
    name: str

    @property
    def path(self) -> str:
        return f"{self.out.cache}/{self.name}"

    def read(self, kind: type[Value]) -> Value | None:
        """None if it is absent, damaged, or from a release that stored it otherwise."""
        try:
            with open(self.path, "rb", buffering=0) as file:
                content = memoryview(file.readall())
            return msgspec.msgpack.decode(content[4:], type=kind) if content[:4] == _checksum(content[4:]) else None
        except (OSError, msgspec.DecodeError):
            return None

    def write(self, value: object) -> None:
        content = msgspec.msgpack.encode(value)
        self.out.write({Path(self.path): _checksum(content) + content}, durable=False)


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4, "big")
