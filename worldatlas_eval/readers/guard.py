"""Turns whatever a parser raises on a damaged file into a reason that names the file."""

import json
import stat
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from worldatlas_eval.core import limits
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.outdir import short_hash

_PARSERS = sys.stdlib_module_names | {"av", "numpy", "isal", "open3d", "PIL"}


def invalid(path: Path, problem: str) -> NotApplicable:
    return NotApplicable("invalid_input", f"{path}: {problem}")


def count_mismatch(path: Path, count: int, other_path: Path, other_count: int) -> NotApplicable:
    return NotApplicable(
        "invalid_input", f"{path} has {count} rows, but {other_path} has {other_count}. Export them together again."
    )


@contextmanager
def reading(path: Path, what: str, max_bytes: int, also: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Wraps the library calls that parse `path`, which should be `what`. `also` is how a compiled one complains."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise invalid(path, "not a regular file.")
        if not status.st_size:
            raise invalid(path, "the file is empty.")
        limits.require_within(path, status.st_size, max_bytes, "bytes")
        yield
    except (NotApplicable, MemoryError):
        raise
    # Parsers raise a long and changing list of types on damaged bytes.
    except Exception as error:
        # EINVAL is a seek to an offset that a damaged file gave; FFmpeg's own errors borrow errno values.
        if isinstance(error, OSError) and type(error).__module__ == "builtins" and error.errno not in (None, 22):
            link = " It is a link to a file that is not there." if path.is_symlink() and not path.exists() else ""
            raise NotApplicable("read_failed", f"{path}: {error.strerror}.{link}") from error
        if _is_ours(error) and not isinstance(error, also):
            raise
        cause = str(getattr(error, "strerror", None) or error or type(error).__name__)
        raise invalid(path, f"cannot be read as {what}: {cause[:200].rstrip('.')}.") from error


def _is_ours(error: Exception) -> bool:
    """A bug is not the file's fault. It is one of Python's own kinds of error, and no parser raised it."""
    if type(error).__module__ != "builtins" or isinstance(error, ValueError | EOFError | OSError | OverflowError):
        return False
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _PARSERS


def read_json(path: Path) -> Any:
    with reading(path, "JSON", limits.SIDECAR_TEXT_BYTES):
        return json.loads(path.read_bytes())


def read_json_object(path: Path) -> dict[str, Any]:
    if not isinstance(content := read_json(path), dict):
        raise invalid(path, "expected a JSON object.")
    return content


@cache
def readers_fingerprint() -> str:
    return short_hash(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))
