"""The report's folder, and a ledger of what each part of it was made from."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import REPORT_FOLDER, CacheFile, OutDir

# The names that `slug` gives. Files of any other name are the user's.
_OURS = re.compile(r"models/[\w-]*[0-9a-f]{8}/(index\.html|[\w-]*[0-9a-f]{8}(\.html|/[\w-]+\.(jpg|png|ply|mp4)))")
_AT_THE_TOP = ("index.html", "audit.html", "report.css", "report.js")


class _Part(msgspec.Struct, array_like=True, gc=False):
    key: str
    files: list[str]


class Site:
    def __init__(self, out: OutDir) -> None:
        self._out, self.root = out, out.path / REPORT_FOLDER
        self._ledger_file = CacheFile(out, "report")
        self._ledger = self._ledger_file.read(dict[str, _Part]) or {}
        index = self.root / "index.html"
        if index.is_file() and b"Made by wa-eval" not in index.read_bytes():
            raise UsageError(f"{index} was not made by wa-eval, and would be replaced. Move {self.root} away first.")
        found = (path.relative_to(self.root).as_posix() for path in (self.root / "models").rglob("*.*"))
        self._present = set(filter(_OURS.fullmatch, found))
        self._present |= {path.name for path in self.root.glob("*.*") if path.name in _AT_THE_TOP}
        self._kept: dict[str, _Part] = {}
        self.written = 0

    def has(self, part: str) -> bool:
        return part in self._ledger

    def reuse(self, part: str, key: str) -> list[str] | None:
        """The part's files, if they are all there and were made from `key`."""
        known = self._ledger.get(part)
        if known and known.key == key and self._present.issuperset(known.files):
            self._kept[part] = known
            return known.files
        return None

    def put(self, part: str, key: str, files: Mapping[str, bytes]) -> None:
        if self._ledger.pop(part, None):
            # Until it is saved again, the ledger would vouch for files that have changed.
            Path(self._ledger_file.path).unlink(missing_ok=True)
        self._out.write({self.root / name: content for name, content in files.items()}, durable=False)
        self._kept[part] = _Part(key, list(files))
        self.written += 1

    def page(self, name: str, key: str, render: Callable[[], bytes]) -> None:
        if self.reuse(name, key) is None:
            self.put(name, key, {name: render()})

    def save(self) -> None:
        self._ledger_file.write(self._ledger | self._kept)

    def sweep(self) -> None:
        """Removes the pages and pictures of models and samples that are gone, so that they are not published."""
        self._ledger = {}
        for name in self._present - {name for part in self._kept.values() for name in part.files}:
            with suppress(OSError):
                (self.root / name).unlink()
                (self.root / name).parent.rmdir()
