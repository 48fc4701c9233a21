"""The report's folder, and a ledger of what each part of it was made from."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import REPORT_FOLDER, CacheFile, OutDir, OutputError
from worldatlas_eval.pages.publishing import is_slug

# Those that the built-in suites draw. A plug-in's are known by the page that shows them.
_PICTURE = re.compile(r"\d+-(first|revisit|ssim)\.jpg|film\.mp4|(observation|revisit)\.(png|ply)")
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
        listed = {name for part in self._ledger.values() for name in part.files}
        found = (path.relative_to(self.root).as_posix() for path in (self.root / "models").rglob("*.*"))
        self._present = {name for name in found if name in listed or self._looks_ours(name)}
        self._present |= {path.name for path in self.root.glob("*.*") if path.name in _AT_THE_TOP}
        self._kept: dict[str, _Part] = {}
        self.written = 0

    def _looks_ours(self, name: str) -> bool:
        """For a file that the ledger does not list, as when the cache was deleted. Any other is the user's."""
        *folders, file = name.split("/")[1:]
        if not folders or not all(map(is_slug, folders)):
            return False
        if len(folders) == 1:
            return file == "index.html" or (file.endswith(".html") and is_slug(file.removesuffix(".html")))
        page = (self.root / name).parent.with_suffix(".html")
        return bool(_PICTURE.fullmatch(file)) or (
            page.is_file() and f'{folders[-1]}/{file}"'.encode() in page.read_bytes()
        )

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
        """Removes every page and picture that this command did not make or reuse, so that it is not published."""
        wanted = {name for part in self._kept.values() for name in part.files}
        remove([self.root / name for name in self._present - wanted], self.root)
        self._ledger = {}


def remove(files: Iterable[Path], root: Path) -> None:
    """With the folders under `root` that this leaves empty, which are named after models and samples."""
    for path in files:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise OutputError(f"Cannot remove {path}: {error.strerror}. Do so before you publish {root}.") from error
        with suppress(OSError):
            for folder in path.relative_to(root).parents[:-1]:
                (root / folder).rmdir()
