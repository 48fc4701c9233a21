"""Manifests: the samples that a model is expected to have."""

import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from worldatlas_eval.core import limits, userfiles
from worldatlas_eval.core.errors import UsageError, unknown_name
from worldatlas_eval.core.registry import suite_named
from worldatlas_eval.core.sample import (
    CLOUD_KEYS,
    DEFAULT_SUITE,
    DIALECT_NAMES,
    Sample,
    dialect_spelling,
    is_plain_name,
    variant_name,
)

# Beside a manifest: each sample's commanded poses and actions.
COMMANDS_FOLDER = "commands"
_IMAGE_KEYS = ("image", "path", "relative_path")


def load_manifest(source: str | Path, suite: str = DEFAULT_SUITE) -> list[Sample]:
    """The suite's samples, sorted by id, from a shipped manifest's name or a JSON or JSON Lines file."""
    path = userfiles.locate("manifest", source)
    known, rows, other_suites = suite_named(suite), [], set()
    for where, row in _rows(path):
        if not isinstance(row, dict):
            raise UsageError(f"{path}, {where}: a sample must be an object with a sample_id.")
        row_suite = _value(row.get("suite")) or suite
        # Any rollout can be compared with its ground truth.
        if row_suite == suite or (known.reference == "truth" and row_suite == DEFAULT_SUITE):
            rows.append((where, known.complete_sample(_sample(row | {"suite": suite}, path, where))))
        else:
            other_suites.add(str(row_suite))
    if not rows:
        found = f" It has: {', '.join(sorted(other_suites))}." if other_suites else ""
        raise UsageError(f"{path}: no samples of the suite {suite}.{found}")
    samples = _clustered(_told_apart([sample for _, sample in rows]))
    first_at: dict[tuple[str, str, int | None], str] = {}
    for (where, _), sample in zip(rows, samples, strict=True):
        for key, name, step in (("sample_id", sample.sample_id, sample.step), ("prediction_stem", sample.stem, None)):
            if not is_plain_name(name):
                raise UsageError(f"{path}, {where}: {key} {name!r} must be a plain name, not a path.")
            if (earlier := first_at.setdefault((key, name, step), where)) != where:
                raise UsageError(f"{path}, {where}: duplicate {key} '{name}', also at {earlier}. Keep one of them.")
    return sorted(samples, key=lambda sample: sample.sample_id)


def stated_images(path: Path) -> dict[str, list[str]]:
    """The paths that each row gives for its start image, as a kit's and WorldAtlas's do, by sample id."""
    return {
        str(_value(row.get("sample_id"))): [row[key] for key in _IMAGE_KEYS if isinstance(row.get(key), str)]
        for _, row in _rows(path)
        if isinstance(row, dict)
    }


def _told_apart(samples: list[Sample]) -> list[Sample]:
    """Rows that share an id get their seed added to it. Without a stem of their own, that has their step too."""
    seeds, steps = defaultdict(set), defaultdict(set)
    for sample in samples:
        seeds[sample.sample_id].add(sample.seed)
        steps[sample.sample_id].add(sample.step)

    def apart(sample: Sample) -> Sample:
        name = variant_name(sample.sample_id, sample.seed) if len(seeds[sample.sample_id]) > 1 else sample.sample_id
        stem = variant_name(name, step=sample.step) if len(steps[sample.sample_id]) > 1 else None
        return msgspec.structs.replace(sample, sample_id=name, prediction_stem=sample.prediction_stem or stem)

    return list(map(apart, samples))


def _clustered(samples: list[Sample]) -> list[Sample]:
    """Ids such as a_0, a_1, b_0 and b_1 that end in their seed. If no seed recurs, it may just be a row number."""
    scenes = {
        sample.sample_id: found[1]
        for sample in samples
        if sample.seed is not None and (found := re.fullmatch(rf"(.+)[-_.]s?0*{sample.seed}", sample.sample_id))
    }
    seeds = [sample.seed for sample in samples if sample.seed is not None]
    if len(set(seeds)) == len(seeds) or any(one.seed is not None and one.sample_id not in scenes for one in samples):
        return samples
    return [msgspec.structs.replace(one, cluster=one.cluster or scenes.get(one.sample_id)) for one in samples]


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


def _steps_in(text: str) -> list[str]:
    """A list that a spreadsheet made one cell of. Where commas part the steps, a step may be several words."""
    cells = re.split(r"[,;]", text) if re.search(r"[,;]", text) else re.split(r"[\s|>]+", text)
    return [step for cell in cells if re.search(r"[\w←→↑↓]", step := cell.strip(" \t\r\n[]()'\""))]


def _sample(row: dict[str, Any], path: Path, where: str) -> Sample:
    fields: dict[str, Any] = {
        key: value for key in Sample.__struct_fields__ if (value := _value(row.get(key))) is not None
    }
    if isinstance(fields.get("duration_bucket"), float):
        fields["duration_bucket"] = f"{fields['duration_bucket']:g}"
    if isinstance(fields.get("camera_path"), str):
        fields["camera_path"] = _steps_in(fields["camera_path"])
    if isinstance(fields.get("dialect"), str):
        fields["dialect"] = dialect_spelling(name := fields["dialect"])
        if fields["dialect"] not in DIALECT_NAMES:
            raise UsageError(f"{path}, {where}: {unknown_name('dialect', name[:40], DIALECT_NAMES)}")
    for key in CLOUD_KEYS:
        if isinstance(name := fields.get(key), str) and os.path.isfile(path.parent / name):
            fields[key] = str((path.parent / name).absolute())
    try:
        sample = msgspec.convert(fields, Sample, strict=False)
        msgspec.json.encode(sample)  # JSON can spell text that UTF-8 cannot
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"{path}, {where}: {str(error).replace('`$.', '`')}.") from error
    return sample
