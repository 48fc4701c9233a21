"""Manifests: the samples that a model is expected to have."""

import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from worldatlas_eval.core import limits, userfiles
from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.registry import suite_named
from worldatlas_eval.core.sample import CLOUD_KEYS, DEFAULT_SUITE, Sample, is_plain_name


def load_manifest(source: str | Path, suite: str = DEFAULT_SUITE) -> list[Sample]:
    """The suite's samples, sorted by id, from a shipped manifest's name or a JSON or JSON Lines file."""
    path = userfiles.locate("manifest", source)
    complete, samples = suite_named(suite).complete_sample, []
    first_at: dict[tuple[str, str], str] = {}
    other_suites = set()
    for where, row in _rows(path):
        if not isinstance(row, dict):
            raise UsageError(f"{path}, {where}: a sample must be an object with a sample_id.")
        if (row_suite := _value(row.get("suite")) or suite) != suite:
            other_suites.add(str(row_suite))
            continue
        sample = complete(_sample(row | {"suite": suite}, path, where))
        for key, name in (("sample_id", sample.sample_id), ("prediction_stem", sample.stem)):
            if not is_plain_name(name):
                raise UsageError(f"{path}, {where}: {key} {name!r} must be a plain name, not a path.")
            if (earlier := first_at.setdefault((key, name), where)) != where:
                raise UsageError(f"{path}, {where}: duplicate {key} '{name}', also at {earlier}. Keep one of them.")
        samples.append(sample)
    if not samples:
        found = f" It has: {', '.join(sorted(other_suites))}." if other_suites else ""
        raise UsageError(f"{path}: no samples of the suite {suite}.{found}")
    return sorted(samples, key=lambda sample: sample.sample_id)


def _rows(path: Path) -> Iterator[tuple[str, object]]:
    content = userfiles.read_bytes(path, limits.MANIFEST_BYTES)
    try:
        documents = list(_documents(content.decode(json.detect_encoding(content))))
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: not valid JSON or JSON Lines: {error.msg}.") from error
    except RecursionError as error:
        raise UsageError(f"{path}: the JSON is nested deeper than the limit of about 1,000 levels.") from error
    except ValueError as error:
        raise UsageError(f"{path}: not JSON in UTF-8: {error}.") from error
    for line, document in documents:
        rows = document.get("samples") if isinstance(document, dict) and "sample_id" not in document else document
        if isinstance(rows, list):
            yield from ((f"sample {number}", row) for number, row in enumerate(rows, 1))
        elif len(documents) == 1 and rows is not document:
            raise UsageError(f'{path}: expected {{"samples": [...]}}, or one object with a sample_id on each line.')
        else:
            yield f"line {line}", document


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text with its line: one for JSON, many for JSON Lines."""
    decoder, visible = json.JSONDecoder(), re.compile(r"[^\s\ufeff]")
    line, start, end = 1, 0, 0
    while found := visible.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        document, end = decoder.raw_decode(text, start)
        yield line, document


def _value(value: object) -> object:
    """A cell as spreadsheets and pandas leave it: padded, empty, NaN, or a number that was text."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float) and math.isnan(value):
        return None
    return str(value) if type(value) is int else value


def _sample(row: dict[str, Any], path: Path, where: str) -> Sample:
    fields: dict[str, Any] = {
        key: value for key in Sample.__struct_fields__ if (value := _value(row.get(key))) is not None
    }
    if isinstance(fields.get("camera_path"), str):
        fields["camera_path"] = re.findall(r"\w+", fields["camera_path"])
    for key in CLOUD_KEYS:
        if isinstance(name := fields.get(key), str) and os.path.isfile(path.parent / name):
            fields[key] = str((path.parent / name).absolute())
    try:
        sample = msgspec.convert(fields, Sample)
        msgspec.json.encode(sample)  # JSON can spell text that UTF-8 cannot
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"{path}, {where}: {str(error).replace('`$.', '`')}.") from error
    return sample
