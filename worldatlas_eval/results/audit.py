"""`wa-eval audit`: for each metric, the samples on which models differ most."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Raw, Struct

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.outdir import AUDIT_FILE, DEFAULT_OUT, OutDir
from worldatlas_eval.core.records import FORMAT, Record, Status
from worldatlas_eval.core.sample import Sample, sample_of
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.results import store
from worldatlas_eval.results.aggregate import ScoreTable
from worldatlas_eval.results.brief import gate_passed
from worldatlas_eval.results.ranking import divisions_of
from worldatlas_eval.results.superseded import replace_documents

DEFAULT_CASES = 6


class Side(Struct, frozen=True):
    model: str
    score: Annotated[float, Meta(description="As the ranking counts it: normalized, and 0 where a gate failed.")]
    raw: float
    status: Status
    gate_passed: bool | None
    estimated_poses: bool
    video_path: str | None
    video_sha256: str | None


class Case(Struct, frozen=True):
    sample_id: str
    suite: str
    loop: str | None
    scene: str | None
    prompt: str | None
    prompt_source: str | None
    higher: Side
    lower: Side
    gap: float


class Provenance(Struct, frozen=True):
    """What it takes to score a model's cases again."""

    results_folder: str
    vipe_results: str | None
    precision: str | None
    settings: dict[str, Any]
    commands_folder: str | None = None
    reference_folder: str | None = None


class Audit(Struct, frozen=True):
    """The cases on which models differ most. `samples` makes this file a manifest."""

    format: int
    suite: str
    cases: Annotated[dict[str, list[Case]], Meta(description="By metric, largest gap first.")]
    samples: list[Sample]
    models: dict[str, Provenance]


def audit(out: str | Path = DEFAULT_OUT, *, cases: int = DEFAULT_CASES) -> Audit:
    """Picks up to `cases` cases for each metric, and writes audit.json in OUT."""
    if cases < 1:
        raise UsageError("--cases must be 1 or more.")
    folder = OutDir(out)
    found = pick_cases(store.read_models(folder.path), cases)
    path = folder.path / AUDIT_FILE
    replace_documents(folder, {path: store.pretty_json(found)}, foreign=[] if stored_audit(folder) else [path])
    return found


def stored_audit(folder: OutDir) -> Audit | None:
    with suppress(UsageError):
        return store.read_document(folder.path / AUDIT_FILE, Audit)
    return None


def pick_cases(models: Sequence[store.StoredModel], most: int = DEFAULT_CASES) -> Audit:
    suite, widest = models[0].suite, defaultdict[str, list[Case]](list)
    by_id = {record.sample_id: record for model in reversed(models) for record in model.records}
    for division in divisions_of(models):
        tables = {name: ScoreTable.of(suite, division, name, provisional=True) for name in division.records}
        for metric in dict.fromkeys(metric for table in tables.values() for metric in table.metrics):
            widest[metric] += filter(None, (_widest(suite, rows, metric) for rows in _by_sample(tables, metric)))
    cases = {metric: _spread_over_loops(listed, most) for metric, listed in widest.items()}
    chosen = [case for listed in cases.values() for case in listed]
    involved = {side.model for case in chosen for side in (case.higher, case.lower)}
    samples = [sample_of(by_id[sample_id]) for sample_id in sorted({case.sample_id for case in chosen})]
    provenance = {
        model.name: Provenance(
            made.results_folder,
            made.vipe_results,
            made.precision,
            made.config.settings,
            made.commands_folder,
            made.reference_folder,
        )
        for model in models
        if model.name in involved and (made := model.summary)
    }
    return Audit(FORMAT, suite.name, cases, samples, provenance)


class _Entry(NamedTuple):
    score: float
    usual_score: float  # the model's, which settles ties
    model: str
    record: Record[Raw]


def _by_sample(tables: Mapping[str, ScoreTable], metric: str) -> Iterable[list[_Entry]]:
    """What the ranking counts, so that a camera which stood still is not shown as the better one."""
    entries = defaultdict(list)
    for name, table in tables.items():
        usual = mean(scores := table.task_scores(metric)) or 0.0
        for record, score, plain in zip(table.records, scores, table.scores(metric), strict=True):
            if score is not None and plain is not None:
                entries[record.sample_id].append(_Entry(score, usual, name, record))
    return entries.values()


def _widest(suite: Suite, entries: list[_Entry], metric: str) -> Case | None:
    """The best and the worst model on one sample. An official score is compared only with an official one."""

    def side(entry: _Entry) -> Side:
        record, result = entry.record, entry.record.metrics[metric]
        gate = gate_passed(suite, record)
        video = record.prediction_path, record.prediction_sha256
        return Side(entry.model, entry.score, result.raw or 0.0, result.status, gate, record.estimated_poses, *video)

    for status in ("official", "experimental"):
        if len(alike := [entry for entry in entries if entry.record.metrics[metric].status == status]) >= 2:
            higher, lower = (pick(alike, key=lambda entry: entry[:2]) for pick in (max, min))
            sample, gap = higher.record, higher.score - lower.score
            described = (sample.suite, sample.loop, sample.scene, sample.prompt_target, sample.prompt_source)
            return Case(sample.sample_id, *described, side(higher), side(lower), gap) if gap else None
    return None


def _spread_over_loops(cases: list[Case], most: int) -> list[Case]:
    """Each loop's widest gap, then each loop's second widest, and so on."""

    def widest_first(case: Case) -> tuple[float, str]:
        return -case.gap, case.sample_id

    turns: dict[str | None, itertools.count[int]] = defaultdict(itertools.count)
    ordered = sorted(cases, key=widest_first)
    return sorted(sorted(ordered, key=lambda case: next(turns[case.loop]))[:most], key=widest_first)
