"""Keeping a rollout's scores while files that they were made from are away, as when a disk is not mounted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import msgspec
from msgspec import Raw

from worldatlas_eval.core.errors import BROKEN_INPUT, UsageError
from worldatlas_eval.core.records import Record, Summary
from worldatlas_eval.core.registry import uses_poses
from worldatlas_eval.core.sample import sample_of
from worldatlas_eval.core.words import count, some
from worldatlas_eval.results import store
from worldatlas_eval.results.aggregate import has_estimates

_AWAY = frozenset(
    ("missing_poses", "missing_intrinsics", "missing_depth", "missing_actions", "missing_reference", "read_failed")
)
_FAULTY = BROKEN_INPUT | {"short_track"}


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


def carry_over(folder: Path, records: Sequence[Record[Raw]], same_options: Callable[[Summary], bool]) -> Merged:
    """The records, with the stored ones in `folder` standing in where input has gone.

    `same_options` says whether the stored run read its input as this one does. If not, the user took it away.
    """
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
        if old.as_dict() and not record.prediction_path:
            merged.gone.append(record.sample_id)
        elif same_options(stored.summary) and _same_question(old, record) and _lost_input(old, record):
            metrics = {name: old.metrics.get(name, result) for name, result in record.metrics.items()}
            merged.records[place] = msgspec.structs.replace(old, metrics=metrics)
            merged.kept.append(record.sample_id)
    if merged.kept and (device := stored.summary.device) and (precision := stored.summary.precision):
        merged.runtimes = set(product(device.split(","), precision.split(",")))
    return merged


def _lacking(record: Record[Raw]) -> set[str]:
    return {name for name, result in record.metrics.items() if result.reason and result.reason.code in _AWAY}


def _lost_input(old: Record[Raw], new: Record[Raw]) -> bool:
    """A metric lacks a file now, or rests on an estimate in its place. A file that is broken now is not away."""
    pairs = [(name, old.metrics[name], new.metrics[name]) for name in old.metrics.keys() & new.metrics.keys()]
    if old.estimated_poses or any(
        now.reason and now.reason.code in _FAULTY and then.raw is not None for _, then, now in pairs
    ):
        return False
    estimated = any(
        uses_poses(name) and (then.status, now.status) == ("official", "experimental") for name, then, now in pairs
    )
    return estimated or any(then.raw is not None and name in _lacking(new) for name, then, _ in pairs)


def _same_question(old: Record[Raw], new: Record[Raw]) -> bool:
    """The same video, sample and protocol. A video that cannot be read has no checksum, and goes by its path."""
    same_video = new.prediction_sha256 in (old.prediction_sha256, None) and old.prediction_path == new.prediction_path
    return same_video and old.config_fingerprint == new.config_fingerprint and sample_of(old) == sample_of(new)
