"""Keeping a copy of what a command is about to replace, wherever replacing it would lose something."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Raw

from worldatlas_eval.core.errors import NOTHING_TO_MEASURE, UsageError
from worldatlas_eval.core.outdir import SCORES_FILE, SUMMARY_FILE, SUPERSEDED_FOLDER, OutDir, short_hash
from worldatlas_eval.core.records import FORMAT, MetricResult, Record
from worldatlas_eval.results import store

_log = logging.getLogger(__name__)


class _Header(msgspec.Struct):
    """What every format of every file that we store starts with."""

    format: int
    suite: str


def require_replaceable(path: Path, suite: str | None = None) -> None:
    """Raises UsageError if the file is ours, but of a later format or of a suite other than `suite`."""
    try:
        with path.open("rb") as file:
            content = file.readline() if path.suffix == ".jsonl" else file.read()
        header = msgspec.json.decode(content.removeprefix(store.BYTE_ORDER_MARK), type=_Header)
    except (OSError, msgspec.DecodeError, UnicodeError, RecursionError):
        return
    if header.format > FORMAT:
        store.require_known_format(header, path)
    if suite and header.suite != suite:
        raise UsageError(f"{path} holds scores of the suite {header.suite}. Give each suite its own --out.")


def starts_with(path: Path, start: bytes) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(start)) == start
    return False


def replace_documents(out: OutDir, files: Mapping[Path, bytes], foreign: Sequence[Path]) -> None:
    """Writes `files`, after keeping a copy of those in `foreign`, which this version did not write."""
    for path in foreign:
        require_replaceable(path)
    if kept := _keep(out, foreign):
        names = ", ".join(sorted(path.name for path in kept.iterdir()))
        _log.warning("wa-eval could not read %s as its own. A copy is kept in %s.", names, kept)
    out.write(files)


def keep_what_is_lost(out: OutDir, model: str, results_folder: Path, records: Sequence[Record[Raw]]) -> list[str]:
    """Before a model's two files are replaced by these records. Says what had to be kept."""
    folder = out.path / model
    try:
        count = _count_lost(store.read_stored(folder), results_folder, records)
        loss = f"{count} earlier scores are not among the new ones" if count else None
    except UsageError:
        loss = "the earlier files cannot be read as scores"
    kept = loss and _keep(out, [folder / SCORES_FILE, folder / SUMMARY_FILE])
    return [f"{model}: {loss}. They are kept in {kept}."] if kept else []


def _keep(out: OutDir, paths: Sequence[Path]) -> Path | None:
    """Copies those of the files that exist to a folder beside them, and returns it."""
    try:
        contents = {path.name: path.read_bytes() for path in paths if path.is_file()}
    except OSError as error:
        raise UsageError(f"{error.filename}: {error.strerror}, so no copy can be kept. Move it away.") from error
    if not contents:
        return None
    kept = paths[0].parent / SUPERSEDED_FOLDER / short_hash(msgspec.msgpack.encode(contents))
    out.write({kept / name: content for name, content in contents.items()})
    return kept


def _count_lost(earlier: store.StoredModel, results_folder: Path, records: Sequence[Record[Raw]]) -> int:
    """The earlier scores that this run did not redo."""
    now, other_folder = dict(_results(records)), earlier.summary.results_folder != str(results_folder)

    def lost(key: tuple[str, str], raw: float) -> bool:
        new = now.get(key)
        unmeasured_now = not new or (new.reason is not None and new.reason.code not in NOTHING_TO_MEASURE)
        return unmeasured_now or bool(other_folder and new and new.raw != raw)

    return sum(lost(key, old.raw) for key, old in _results(earlier.records) if old.raw is not None)


def _results(records: Sequence[Record[Raw]]) -> Iterator[tuple[tuple[str, str], MetricResult[Raw]]]:
    return (((record.sample_id, name), result) for record in records for name, result in record.metrics.items())
