"""Finding and reading the files that steer a run: configs and manifests."""

import os
from pathlib import Path

from worldatlas_eval.core.errors import UsageError, unknown_name

_PACKAGE = Path(__file__).parents[1]
# A wheel holds configs/ and manifests/ inside the package; a checkout holds them beside it.
_SHIPPED = _PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent


def shipped(kind: str) -> dict[str, Path]:
    """The shipped files of a kind ("config" or "manifest"), by name."""
    return {path.stem: path for path in sorted((_SHIPPED / f"{kind}s").iterdir()) if path.suffix in (".yaml", ".json")}


def locate(kind: str, name_or_path: str | Path, relative_to: Path = Path()) -> Path:
    """A shipped file by its bare name, else the user's file."""
    known = shipped(kind)
    if isinstance(name_or_path, str) and name_or_path in known:
        return known[name_or_path]
    path = relative_to / os.path.expanduser(name_or_path)
    if os.path.exists(path):
        return path
    if Path(name_or_path).suffix:
        raise UsageError(f"There is no {kind} file at {path}. Shipped with wa-eval: {', '.join(known)}.")
    raise UsageError(unknown_name(kind, name_or_path, known))


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1) if path.stat().st_size <= limit else None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from error
    if content is None or len(content) > limit:
        raise UsageError(f"{path}: the file is over the limit of {limit:,} bytes.")
    return content
