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
from worldatlas_eval.suites.memory_loop.loops import CAMERA_PATHS, PROMPT_SOURCE, PROMPTS, SUITE, loop_of

CLOUD_KEYS = ("observation_point_cloud_path", "revisit_point_cloud_path")


class Sample(msgspec.Struct, frozen=True, kw_only=True):
    """One row of a manifest."""

    sample_id: str
    suite: str = SUITE
    loop: str | None = None
    style: str | None = None
    environment: str | None = None
    scene: str | None = None
    prediction_stem: str | None = None
    prompt_target: str | None = None
    prompt_source: str | None = None
    camera_path: tuple[str, ...] | None = None
    observation_point_cloud_path: str | None = None
    revisit_point_cloud_path: str | None = None

    @property
    def stem(self) -> str:
        return self.prediction_stem or self.sample_id


def completed(sample: Sample) -> Sample:
    """Fills in the loop and its prompt, where the id or the camera path tells them."""
    by_path = (name for name, steps in CAMERA_PATHS.items() if steps == sample.camera_path)
    loop = sample.loop or loop_of(sample.sample_id) or loop_of(sample.stem) or next(by_path, None)
    standard = PROMPTS.get(loop or "")
    prompt = sample.prompt_target or standard
    source = sample.prompt_source or (prompt and (PROMPT_SOURCE if prompt == standard else "prompt_target"))
    return msgspec.structs.replace(sample, loop=loop, prompt_target=prompt, prompt_source=source)


def sample_of(record: Sample) -> Sample:
    """The manifest row inside a record."""
    return Sample(**{key: getattr(record, key) for key in Sample.__struct_fields__})


def is_plain_name(name: str) -> bool:
    """Whether a name stays inside the folder it is joined to."""
    return name not in ("", ".", "..") and not re.search(r"[/\\\x00-\x1f\ud800-\udfff]", name)


def load_manifest(source: str | Path, suite: str = SUITE) -> list[Sample]:
    """The suite's samples, sorted by id, from a shipped manifest's name or a JSON or JSON Lines file."""
    path = userfiles.locate("manifest", source)
    samples = []
    first_at: dict[tuple[str, str], str] = {}
    other_suites = set()
    for where, row in _rows(path):
        if not isinstance(row, dict):
            raise UsageError(f"{path}, {where}: a sample must be an object with a sample_id.")
        if (row_suite := _value(row.get("suite")) or suite) != suite:
            other_suites.add(str(row_suite))
            continue
        sample = _sample(row, path, where)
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
    return completed(sample)
