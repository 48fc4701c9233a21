"""Writing a kit's files without losing any that are there."""

import json
import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from worldatlas_eval.core import limits, userfiles
from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import OutputError, holds
from worldatlas_eval.core.words import some
from worldatlas_eval.kit.images import MANIFEST_FILE, is_kit, upright


def write_kit(kit: Path, files: Mapping[str, bytes | Path], manifest: dict[str, Any]) -> None:
    """A path stands for its image, and those are read one at a time. A kit that has a manifest is whole."""

    def content(name: str) -> bytes:
        return upright(source)[0] if isinstance(source := files[name], Path) else source

    there = {name for name in files if os.path.lexists(kit / name)}
    changed = [name for name in sorted(there) if not holds(kit / name, content(name))]
    if os.path.lexists(kit / MANIFEST_FILE) and not _only_gains_rows(kit, manifest):
        changed.append(MANIFEST_FILE)
    if changed:
        raise UsageError(f"{kit} has other files under these names: {some(changed)}. Choose a new folder with --out.")
    for name in sorted(files.keys() - there):
        _write(kit / name, content(name))
    if not holds(kit / MANIFEST_FILE, listing := msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n"):
        _write(kit / MANIFEST_FILE, listing)


def _only_gains_rows(kit: Path, manifest: dict[str, Any]) -> bool:
    """Whether all that the kit's manifest says is in the new one too."""
    try:
        old = json.loads(userfiles.read_bytes(kit / MANIFEST_FILE, limits.MANIFEST_BYTES)) if is_kit(kit) else None
    except (ValueError, RecursionError):
        return False
    new = msgspec.json.decode(msgspec.json.encode(manifest))
    if not isinstance(old, dict) or not isinstance(rows := old.pop("samples", None), list):
        return False
    kept = {json.dumps(row, sort_keys=True) for row in new["samples"]}
    return all(new.get(key) == old[key] for key in old) and all(json.dumps(row, sort_keys=True) in kept for row in rows)


def _write(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
