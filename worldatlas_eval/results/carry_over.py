"""Keeping a rollout's scores while files that they were made from are away, as when a disk is not mounted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import msgspec
from msgspec import Raw

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.records import Record
from worldatlas_eval.core.sample import sample_of
from worldatlas_eval.core.words import count, some
from worldatlas_eval.results import store
from worldatlas_eval.results.aggregate import has_estimates

_AWAY = frozenset(
    ("missing_poses", "missing_intrinsics", "missing_depth", "missing_actions", "missing_reference", "read_failed")
)


@dataclass
class Merged:
    records: list[Record[Raw]]
    kept: list[str] = field(default_factory=list)  # the samples whose stored record stands in
    gone: list[str] = field(default_factory=list)  # those that had scores, and now have no video
    runtimes: set[tuple[str, str]] = field(default_factory=set)  # where the kept scores' networks ran, and how

    def alerts(self, model: str) -> Iterator[str]:
        if self.kept:
            yield (
                f"{model}: files that its scores were made from are gone for {count(len(self.kept), 'sample')} "
                f"({some(self.kept)}). The earlier scores are kept. If the files were removed on purpose, "
                "score this model once with --no-cache."
            )
        if self.gone:
            yield f"{model}: {count(len(self.gone), 'video')} that had scores went missing: {some(self.gone)}."


def carry_over(folder: Path, records: Sequence[Record[Raw]]) -> Merged:
    """The records, with the stored ones in `folder` standing in where input has gone."""
    merged = Merged(list(records))
    if not (any(_lacking(record) or not record.prediction_path for record in records) or has_estimates(records)):
        return merged
    try:
        stored = store.read_stored(folder)
    except UsageError:
        return merged
    earlier = {record.sample_id: record for record in stored.records}
    for place, record in enumerate(records):
        if not (old := earlier.get(record.sample_id)):
            continue
        scored = {name for name, result in old.metrics.items() if result.raw is not None}
        official = {name for name in scored if old.metrics[name].status == "official"}
        lost = _lacking(record) & scored or any(
            record.metrics[name].status == "experimental" for name in official & record.metrics.keys()
        )
        if scored and not record.prediction_path:
            merged.gone.append(record.sample_id)
        elif lost and _same_question(old, record):
            metrics = {name: old.metrics.get(name, result) for name, result in record.metrics.items()}
            merged.records[place] = msgspec.structs.replace(old, metrics=metrics)
            merged.kept.append(record.sample_id)
    if merged.kept and (device := stored.summary.device) and (precision := stored.summary.precision):
        merged.runtimes = set(product(device.split(","), precision.split(",")))
    return merged


def _lacking(record: Record[Raw]) -> set[str]:
    return {name for name, result in record.metrics.items() if result.reason and result.reason.code in _AWAY}


def _same_question(old: Record[Raw], new: Record[Raw]) -> bool:
    """The same video, sample and protocol. A video that cannot be read has no checksum, and goes by its path."""
    same_video = new.prediction_sha256 in (old.prediction_sha256, None) and old.prediction_path == new.prediction_path
    return same_video and old.config_fingerprint == new.config_fingerprint and sample_of(old) == sample_of(new)
