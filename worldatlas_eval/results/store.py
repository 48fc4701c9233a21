"""Reading what `score` stored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import SCORES_FILE, SUMMARY_FILE
from worldatlas_eval.core.records import FORMAT, Record, Summary
from worldatlas_eval.core.registry import suite_named
from worldatlas_eval.core.suite import Suite

T = TypeVar("T")
BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class StoredModel:
    name: str
    summary: Summary
    records: list[Record[Raw]]

    @property
    def suite(self) -> Suite:
        return suite_named(self.summary.suite)


class _Versioned(msgspec.Struct):
    format: int


def pretty_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(BYTE_ORDER_MARK)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from error


def _decoded(content: bytes, decoder: msgspec.json.Decoder[T], where: str | Path) -> T:
    try:
        try:
            value = decoder.decode(content)
        except msgspec.ValidationError:
            require_known_format(msgspec.json.decode(content, type=_Versioned), where)
            raise
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"{where} is damaged: {error}. Run the command that wrote it again.") from error
    require_known_format(value, where)
    return value


def require_known_format(value: Any, where: str | Path) -> None:
    if value.format != FORMAT:
        raise UsageError(f"{where} has format {value.format}, and this wa-eval reads format {FORMAT}. Upgrade it.")


def read_document(path: Path, kind: type[T]) -> T:
    return _decoded(_content(path), msgspec.json.Decoder(kind), path)


def _lines(path: Path, kind: type[T]) -> list[T]:
    decoder = msgspec.json.Decoder(kind)
    lines = enumerate(_content(path).split(b"\n"), 1)
    return [_decoded(line, decoder, f"{path}, line {number}") for number, line in lines if line and not line.isspace()]


def read_scores(folder: str | Path) -> list[Record[dict[str, Any]]]:
    """The records in OUT/<model>, with their details."""
    return _lines(Path(folder) / SCORES_FILE, Record[dict[str, Any]])


def read_summary(folder: str | Path) -> Summary:
    return read_document(Path(folder) / SUMMARY_FILE, Summary)


def readable_summaries(out: Path) -> dict[str, Summary]:
    summaries = {}
    for path in sorted(out.glob(f"*/{SUMMARY_FILE}")):
        with suppress(UsageError):
            summaries[path.parent.name] = read_summary(path.parent)
    return summaries


def read_stored(folder: Path) -> StoredModel:
    # A run that is writing this model replaces its two files one after the other, so a mismatch gets a second look.
    for _ in range(2):
        records, summary = _lines(folder / SCORES_FILE, Record[Raw]), read_summary(folder)
        if {record.config_fingerprint for record in records} <= {summary.config_fingerprint, None}:
            break
    else:
        raise UsageError(f"{folder}: {SCORES_FILE} and {SUMMARY_FILE} are from different runs. Run `score` again.")
    if not records:
        raise UsageError(f"{folder / SCORES_FILE} is empty. Run `score` again.")
    seen = set()
    for record in records:
        if record.sample_id in seen:
            raise UsageError(f"{folder / SCORES_FILE} has the sample {record.sample_id} twice. Run `score` again.")
        seen.add(record.sample_id)
    return StoredModel(folder.name, summary, records)


def model_folders(out: Path) -> list[Path]:
    return sorted(path.parent for path in out.glob(f"*/{SCORES_FILE}"))


def read_models(out: Path) -> list[StoredModel]:
    """Every model in OUT, by name. Raises UsageError unless they were scored under one protocol."""
    folders = model_folders(out)
    if not folders and (out / SCORES_FILE).exists():
        raise UsageError(f"{out} holds one model's scores. Name the folder above it, {out.parent}.")
    if not folders:
        raise UsageError(f"No scores in {out}. Run `wa-eval score RESULTS --out {out}` first.")
    models = [read_stored(folder) for folder in folders]
    require_comparable(out, models)
    return models


def require_comparable(out: Path, models: Sequence[StoredModel]) -> None:
    if len(suites := sorted({model.summary.suite for model in models})) > 1:
        raise UsageError(f"{out} holds scores of the suites {' and '.join(suites)}. Give each suite its own --out.")
    first_seen: dict[str, StoredModel] = {}
    differences = {}
    for model in models:
        for key, value in model.summary.protocol.items():
            other = first_seen.setdefault(key, model)
            if (expected := other.summary.protocol[key]) != value:
                shown = [msgspec.json.encode(one).decode() for one in (expected, value)]
                differences[key] = f"  {key}: {shown[0]} for {other.name}, {shown[1]} for {model.name}"
    truths: dict[str, tuple[str, str]] = {}
    for model, record in ((one, record) for one in models for record in one.records):
        if record.reference_sha256:
            digest, first = truths.setdefault(record.sample_id, (record.reference_sha256, model.name))
            if digest != record.reference_sha256:
                differences["reference"] = (
                    f"  the reference video of {record.sample_id}: one for {first}, another for {model.name}"
                )
    if differences:
        raise UsageError(
            "These models were scored under different protocols, and cannot be compared:\n"
            + "\n".join(differences.values())
            + "\nScore them all with one config, give each config its own --out, or delete an old model's folder."
        )
