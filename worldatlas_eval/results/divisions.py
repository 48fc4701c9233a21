"""Which records count in a ranking. A division is the samples of one duration, and is ranked by itself."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Raw, Struct

from worldatlas_eval.core.durations import USUAL_DURATION, USUAL_SECONDS, duration_of, too_short
from worldatlas_eval.core.records import Record
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.words import count, some

Records: TypeAlias = Mapping[str, Sequence[Record[Raw]]]  # by model
Cause: TypeAlias = Literal["not_in_manifest", "not_shared", "copy", "too_short"]
# Where nothing states a sample's length, the models' own videos do, and they may differ more.
MIN_SHARE_OF_OTHERS = 1 / 3
MOST_NOTES = 12
CAUSES: dict[Cause, str] = {
    "not_in_manifest": "not in the latest manifest",
    "not_shared": "no more than half of the models have it",
    "copy": "a copy of another of its videos",
    "too_short": "far shorter than the sample",
}
NOTHING_SHARED = (
    "No sample is shared by most of the models, so each is scored on its own, and the ranks compare different scenes. "
    "Give a sample's video the same name in every model's folder."
)


class LeftOut(Struct, frozen=True):
    """Samples of one model that were scored, and do not count."""

    model: str
    cause: Cause
    samples: list[str]


class Twins(Struct, frozen=True):
    """Videos that are the same file, byte for byte."""

    sha256: str
    samples: Annotated[dict[str, list[str]], Meta(description="By model.")]


@dataclass(frozen=True)
class Division:
    duration: str
    records: dict[str, list[Record[Raw]]]  # those that count
    expected: frozenset[str]  # the ids that make N; empty if the models share none
    left_out: list[LeftOut]
    twins: list[Twins]
    references: dict[str, list[Record[Raw]]]  # the reference videos' own records, which are not ranked

    def records_of(self, name: str) -> list[Record[Raw]] | None:
        return self.records.get(name, self.references.get(name))

    def total(self, model: str) -> int:
        return len(self.expected) or max(len(self.records_of(model) or ()), 1)

    def notes(self, suite: Suite) -> list[str]:
        """What a reader of the ranking must be told about the samples behind it."""
        notes = [
            f"{one.model}: {count(len(one.samples), 'sample')} left out ({CAUSES[one.cause]}): {some(one.samples)}"
            for one in self.left_out
        ]
        shared = defaultdict(list)
        for one in (one for one in self.twins if len(one.samples) > 1):
            shared[", ".join(one.samples)].append(next(iter(one.samples.values()))[0])
        notes += [f"{names} have {count(len(ids), 'identical video')}: {some(ids)}" for names, ids in shared.items()]
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"... and {len(notes) - MOST_NOTES} more. leaderboard.json names every sample."]
        if idle := [
            one.sample_id for listed in self.references.values() for one in listed if one.verdict in suite.idle_verdicts
        ]:
            notes.append(f"The reference itself makes no revisit in {count(len(idle), 'sample')}: {some(idle, 12)}")
        return notes if self.expected else [*notes, NOTHING_SHARED]


def divide(
    models: Records, manifest_orders: Mapping[str, int | None], references: Collection[str] = ()
) -> list[Division]:
    """The usual duration comes first. `manifest_orders` are those of the models' summaries."""
    by_duration: dict[str, dict[str, list[Record[Raw]]]] = defaultdict(dict)
    truths = {name: records for name, records in models.items() if name in references and len(references) < len(models)}
    for name, records in ((name, records) for name, records in models.items() if name not in truths):
        own = defaultdict(list)
        for record in records:
            own[duration_of(record, name)].append(record)
        # One manifest may list every duration, and a model enters only those that it has videos for.
        entered = [duration for duration, listed in own.items() if any(one.prediction_path for one in listed)]
        for duration in entered or own:
            by_duration[duration][name] = own[duration]
    order = sorted(by_duration, key=lambda duration: (duration != USUAL_DURATION, -len(duration), duration))
    return [_division(duration, by_duration[duration], manifest_orders, truths) for duration in order]


def _division(
    duration: str, models: Records, manifest_orders: Mapping[str, int | None], references: Records
) -> Division:
    # The models that were scored with the latest manifest all list just its samples. Without one, every model votes.
    orders = [order for name in models if (order := manifest_orders[name])]
    latest = max(orders) if 2 * len(orders) >= len(models) else None
    voters = [records for name, records in models.items() if not latest or manifest_orders[name] == latest]
    votes = Counter(record.sample_id for records in voters for record in records)
    expected = {sample_id for sample_id, backers in votes.items() if 2 * backers > len(voters)}
    usual_seconds = _usual_seconds(models)
    counted, left_out, originals = {}, [], set()
    for name, records in models.items():
        causes = dict(_causes(records, expected, votes, usual_seconds, "not_in_manifest" if latest else "not_shared"))
        counted[name] = [record for record in records if record.sample_id not in causes]
        originals |= {record.sample_id for record in records if causes.get(record.sample_id) != "copy"}
        for cause in sorted(set(causes.values())):
            left_out.append(LeftOut(name, cause, sorted(one for one in causes if causes[one] == cause)))
    ceilings = {
        name: [record for record in records if record.sample_id in (expected or votes)]
        for name, records in references.items()
    }
    expected &= expected if latest else originals
    return Division(duration, counted, frozenset(expected), left_out, _twins({**models, **ceilings}), ceilings)


def _causes(
    records: Sequence[Record[Raw]],
    expected: set[str],
    votes: Counter[str],
    usual_seconds: Mapping[str, float],
    unexpected: Cause,
) -> Iterator[tuple[str, Cause]]:
    # A model that ignores its seed gives one video for a scene's seeds, which is no trick.
    clusters: dict[str | None, str] = {}
    # Of several copies, the one that counts is the one that most models have.
    for record in sorted(records, key=lambda record: (-votes[record.sample_id], record.sample_id)):
        if (first := clusters.get(record.prediction_sha256)) and first != record.cluster_name:
            yield record.sample_id, "copy"
        elif expected and record.sample_id not in expected:
            yield record.sample_id, unexpected
        elif _is_short(record, usual_seconds):
            yield record.sample_id, "too_short"
        elif record.prediction_sha256:
            clusters[record.prediction_sha256] = record.cluster_name


def _is_short(record: Record[Raw], usual_seconds: Mapping[str, float]) -> bool:
    if record.video_frames is None or record.video_seconds is None:
        return False
    by_others = record.video_seconds < MIN_SHARE_OF_OTHERS * usual_seconds[record.sample_id]
    return by_others or bool(too_short(record, None, record.video_frames, record.video_seconds, record.model))


def _usual_seconds(models: Records) -> dict[str, float]:
    """Each sample's median length. It is capped, so that one very long video cannot put the others out."""
    lengths = defaultdict(list)
    for record in (record for records in models.values() for record in records):
        if record.video_seconds is not None:
            lengths[record.sample_id].append(record.video_seconds)
    return {sample_id: min(statistics.median(listed), USUAL_SECONDS) for sample_id, listed in lengths.items()}


def _twins(models: Records) -> list[Twins]:
    owners: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, records in models.items():
        for record in records:
            if record.prediction_sha256:
                owners[record.prediction_sha256][name].append(record.sample_id)
    return [Twins(digest, dict(found)) for digest, found in owners.items() if sum(map(len, found.values())) > 1]
