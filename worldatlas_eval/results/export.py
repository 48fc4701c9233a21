"""`wa-eval export`: the scores as tidy tables, and figures for a paper."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

from worldatlas_eval.core.outdir import DEFAULT_OUT, PAIRS_FILE, SAMPLES_FILE, OutDir
from worldatlas_eval.core.records import SUITE_SCORE, Record
from worldatlas_eval.results import store
from worldatlas_eval.results.aggregate import ScoreTable
from worldatlas_eval.results.columns import columns_in
from worldatlas_eval.results.escaping import csv_of, csv_text
from worldatlas_eval.results.ranking import divisions_of
from worldatlas_eval.results.superseded import replace_documents, starts_with

_LABELS = ("seed", "step", "loop", "style", "environment", "scene")


class Export(Struct, frozen=True):
    files: list[Path]
    notices: list[str]


class _Pair(Struct, gc=False):
    first_frame: int
    revisit_frame: int
    gap_seconds: float | None = None
    score: float | None = None
    pose_distance: float | None = None
    seconds_out_of_view: float | None = None
    weight: float | None = None


def export(out: str | Path = DEFAULT_OUT, *, figures: bool = False) -> Export:
    """Writes samples.csv and pairs.csv in OUT and, with `figures`, PDF and PNG files in OUT/figures."""
    folder = OutDir(out)
    models = store.read_models(folder.path)
    files = {
        folder.path / SAMPLES_FILE: csv_of(list(_sample_rows(models))).encode(),
        folder.path / PAIRS_FILE: _pairs(models),
    }
    foreign = [path for path, content in files.items() if not starts_with(path, content[:30])]
    replace_documents(folder, files, foreign)
    if not figures:
        return Export(list(files), [])
    from worldatlas_eval.results.figures import write_figures  # matplotlib takes a second to import

    drawn, notices = write_figures(folder, models)
    return Export([*files, *drawn], notices)


def _sample_rows(models: Sequence[store.StoredModel]) -> Iterator[dict[str, object]]:
    durations = {
        (name, record.sample_id): division.duration
        for division in divisions_of(models)
        for name, records in (division.records | division.references).items()
        for record in records
    }
    for model in models:
        table = ScoreTable(model.suite, model.records)
        scores = table.per_sample(table.headline)
        estimates = ScoreTable(model.suite, model.records, provisional=True)
        provisional = estimates.per_sample(estimates.headline)
        for record, gate in zip(model.records, estimates.gates, strict=True):
            row: dict[str, object] = {
                "model": model.name,
                "sample_id": record.sample_id,
                "cluster": record.cluster_name,
            }
            row |= {key: getattr(record, key) for key in _LABELS}
            row |= {
                "duration": durations.get((model.name, record.sample_id)),
                "counted": (model.name, record.sample_id) in durations,
                "is_reference": bool(model.summary.is_reference),
                "verdict": record.verdict,
                "gate_passed": gate if model.suite.gate else None,
                SUITE_SCORE: scores.get(record.sample_id),
                "provisional_score": None if record.sample_id in scores else provisional.get(record.sample_id),
            }
            row |= {name: result.raw for name, result in record.metrics.items()}
            row |= {
                f"{name}_status": one.reason.code if one.reason else one.status for name, one in record.metrics.items()
            }
            for name, result in record.metrics.items():
                row |= {f"{name}_{key}": value for key, value in columns_in(name, result.details).items()}
            yield row


def _pairs(models: Sequence[store.StoredModel]) -> bytes:
    parts = [_line("model", "sample_id", "metric", *_Pair.__struct_fields__) + b"\n"]
    for model in models:
        for record in model.records:
            parts += _pair_lines(model.name, record, model.suite.exported_pairs)
    return b"".join(parts)


@cache
def _decoder(key: str) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(msgspec.defstruct("Pairs", [("pairs", list[_Pair], [])], rename={"pairs": key}))


def _pair_lines(model: str, record: Record[Raw], keys: Mapping[str, str]) -> Iterator[bytes]:
    """There may be millions of rows, all numbers after their names, so the JSON encoder writes them."""
    for name, result in record.metrics.items():
        if name in keys and result.raw is not None and (pairs := _decoder(keys[name]).decode(result.details).pairs):
            start = _line(model, record.sample_id, name) + b","
            numbers = msgspec.json.encode(list(map(astuple, pairs)))[2:-2].replace(b"null", b"")
            yield start + numbers.replace(b"],[", b"\n" + start) + b"\n"


def _line(*cells: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(map(csv_text, cells))
    return text.getvalue()[:-1].encode()
