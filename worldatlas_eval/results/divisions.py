"""Which records count in a ranking. A division is the samples of one duration, and is ranked by itself."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from msgspec import Raw, Struct

from worldatlas_eval.core.durations import USUAL_DURATION, USUAL_SECONDS, duration_of, stated_seconds, too_short
from worldatlas_eval.core.errors import NOTHING_TO_MEASURE
from worldatlas_eval.core.records import Record
from worldatlas_eval.core.registry import title_of
from worldatlas_eval.core.sample import cluster_of
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.words import count, some
from worldatlas_eval.results.copies import Twins, contents_of, copies_of_the_reference, twins_among
from worldatlas_eval.results.seeds import agreed_seeds

Records: TypeAlias = Mapping[str, Sequence[Record[Raw]]]  # by model
Cause: TypeAlias = Literal["not_in_manifest", "not_shared", "copy", "too_short", "gone"]
# Where nothing states a sample's length, the models' own videos do, and they may differ more.
MIN_SHARE_OF_OTHERS = 1 / 3
MOST_NOTES, MOST_SAMPLES_NAMED = 12, 12
CAUSES: dict[Cause, str] = {
    "not_in_manifest": "not in the latest manifest",
    "not_shared": "no more than half of the models have it",
    "copy": "a copy of another of its videos",
    "too_short": "shorter than the sample",
    "gone": "all of the model's videos are gone",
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


@dataclass(frozen=True)
class Division:
    duration: str
    submitted: Records  # all of this duration
    records: dict[str, list[Record[Raw]]]  # those that count
    expected: frozenset[str]  # the ids that make N; empty if the models share none
    untested: dict[str, frozenset[str]]  # by metric, the ids that leave its N, because they ask for no revisit
    left_out: list[LeftOut]
    twins: list[Twins]
    references: dict[str, list[Record[Raw]]]  # the reference videos' own records, which are not ranked
    truths: dict[str, list[str]]  # by model, the samples whose video is the reference itself

    def records_of(self, name: str) -> list[Record[Raw]] | None:
        return self.records.get(name, self.references.get(name))

    def total(self, model: str) -> int:
        return len(self.expected) or max(len(self.records_of(model) or ()), 1)

    def untested_of(self, model: str) -> dict[str, frozenset[str]]:
        samples = self.expected or {record.sample_id for record in self.records_of(model) or ()}
        return {metric: ids & samples for metric, ids in self.untested.items()}

    def notes(self, suite: Suite) -> list[str]:
        """What a reader of the ranking must be told about the samples behind it."""
        notes = [
            f"{name} has the reference itself as its video of {count(len(ids), 'sample')}: {some(ids)}"
            for name, ids in self.truths.items()
        ]
        notes += [
            f"{one.model}: {count(len(one.samples), 'sample')} left out ({CAUSES[one.cause]}): {some(one.samples)}"
            for one in self.left_out
        ]
        shared = defaultdict(list)
        for one in self.twins:
            if len(names := [name for name in one.samples if name in self.records]) > 1:
                shared[", ".join(names)].append(one.samples[names[0]][0])
        notes += [f"{names} have {count(len(ids), 'identical video')}: {some(ids)}" for names, ids in shared.items()]
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"... and {len(notes) - MOST_NOTES} more. leaderboard.json names every sample."]
        notes += self._untested_notes()
        references = (record for listed in self.references.values() for record in listed)
        if idle := [record.sample_id for record in references if record.verdict in suite.idle_verdicts]:
            named = some(idle, MOST_SAMPLES_NAMED)
            notes.append(f"The reference itself makes no revisit in {count(len(idle), 'sample')}: {named}")
        return notes if self.expected else [*notes, NOTHING_SHARED]

    def _untested_notes(self) -> Iterator[str]:
        titles = defaultdict(list)
        for metric, ids in self.untested.items():
            titles[ids].append(title_of(metric))
        for ids, listed in titles.items():
            named = some(sorted(ids), MOST_SAMPLES_NAMED)
            yield f"{some(listed)}: {count(len(ids), 'sample')} left out for all, with no revisit to make: {named}"


def divide(
    models: Records,
    manifest_orders: Mapping[str, int | None],
    references: Collection[str] = (),
    gone: Collection[str] = (),
    whole_videos_only: bool = False,
) -> list[Division]:
    """Those that most models entered come first, and of those the usual duration.

    `manifest_orders` are those of the models' summaries. The models that are `gone` have no videos any more.
    """
    truths = {name: records for name, records in models.items() if name in references and len(references) < len(models)}
    ranked = {name: records for name, records in models.items() if name not in truths}
    by_duration = _by_duration(ranked, manifest_orders)

    def precedence(duration: str) -> tuple[bool, bool, int, str]:
        return 2 * len(by_duration[duration]) <= len(ranked), duration != USUAL_DURATION, -len(duration), duration

    return [
        _division(duration, by_duration[duration], manifest_orders, truths, gone, whole_videos_only)
        for duration in sorted(by_duration, key=precedence)
    ]


def _by_duration(models: Records, manifest_orders: Mapping[str, int | None]) -> dict[str, dict[str, list[Record[Raw]]]]:
    by_duration: dict[str, dict[str, list[Record[Raw]]]] = defaultdict(dict)
    votes = Counter(record.sample_id for records in models.values() for record in records)
    for name, records in models.items():
        own, strays = defaultdict(list), []
        for record in records:
            is_backed = manifest_orders[name] or 2 * votes[record.sample_id] > len(models) or record.duration_bucket
            if is_backed or stated_seconds(record, name):
                own[duration_of(record, name)].append(record)
            else:
                strays.append(record)
        # A name that states no length, and that few models have, must not open a ranking of its own.
        if strays:
            own[max(own, key=lambda duration: len(own[duration]), default=USUAL_DURATION)] += strays
        # One manifest may list every duration, and a model enters only those that it has videos for.
        entered = [duration for duration, listed in own.items() if any(one.prediction_path for one in listed)]
        for duration in entered or own:
            by_duration[duration][name] = sorted(own[duration], key=lambda record: record.sample_id)
    return by_duration


def _division(
    duration: str,
    models: Records,
    manifest_orders: Mapping[str, int | None],
    references: Records,
    gone: Collection[str],
    whole_videos_only: bool,
) -> Division:
    present = {name: records for name, records in models.items() if name not in gone}
    electorate = _Electorate(present or models, manifest_orders)
    ceilings = {
        name: [record for record in records if record.sample_id in (electorate.expected or electorate.votes)]
        for name, records in references.items()
    }
    every_reference = [record for records in references.values() for record in records]
    contents = contents_of([*every_reference, *(record for records in models.values() for record in records)])
    lengths = _Lengths(models, whole_videos_only)
    counted, left_out, originals = {}, [], set()
    for name, records in models.items():
        causes: dict[str, Cause] = dict.fromkeys((record.sample_id for record in records), "gone")
        if name in present:
            causes = dict(_causes(records, electorate, lengths, contents))
        counted[name] = [record for record in records if record.sample_id not in causes]
        originals |= {record.sample_id for record in records if causes.get(record.sample_id) != "copy"}
        for cause in sorted(set(causes.values())):
            left_out.append(LeftOut(name, cause, sorted(one for one in causes if causes[one] == cause)))
    return Division(
        duration=duration,
        submitted=models,
        records=counted,
        expected=frozenset(electorate.expected if electorate.listed else electorate.expected & originals),
        untested=_untested([record for records in counted.values() for record in records]),
        left_out=left_out,
        twins=twins_among({**models, **ceilings}, contents),
        references=ceilings,
        truths=copies_of_the_reference(models, every_reference, contents),
    )


class _Electorate:
    """Settles N. The latest manifest does, through the models that were scored with it. Without one, all vote."""

    def __init__(self, models: Records, manifest_orders: Mapping[str, int | None]) -> None:
        orders = [order for name in models if (order := manifest_orders[name])]
        latest = max(orders) if 2 * len(orders) >= len(models) else None
        voters = [records for name, records in models.items() if not latest or manifest_orders[name] == latest]
        self.listed = bool(latest)  # whether a manifest does
        self.votes = Counter(record.sample_id for records in voters for record in records)
        self.expected = {sample_id for sample_id, backers in self.votes.items() if 2 * backers > len(voters)}
        self._open_scenes = {cluster_of(one.sample_id) for records in voters for one in records if one.open_seed}
        if self._open_scenes:
            fixed = {sample_id for sample_id in self.expected if cluster_of(sample_id) not in self._open_scenes}
            self.expected = fixed | self._with_agreed_seeds(models.values())

    def why_unexpected(self, sample_id: str) -> Cause:
        return "not_in_manifest" if self.listed and cluster_of(sample_id) not in self._open_scenes else "not_shared"

    def _with_agreed_seeds(self, models: Iterable[Sequence[Record[Raw]]]) -> set[str]:
        """Every model has a say in these, or the one that was scored last would set them for all."""
        ids, by_model = {}, []
        for records in models:
            by_model.append(seeds := defaultdict[str, set[int | None]](set))
            for record in records:
                if (scene := cluster_of(record.sample_id)) in self._open_scenes and record.prediction_path:
                    ids[scene, record.seed] = record.sample_id
                    seeds[scene].add(record.seed)
        agreed = agreed_seeds(by_model)
        filmed = {ids[scene, seed] for scene, seeds in agreed.items() for seed in seeds}
        return filmed | (self._open_scenes - agreed.keys())


class _Lengths:
    def __init__(self, models: Records, whole_videos_only: bool) -> None:
        self._whole_only = whole_videos_only
        lengths = defaultdict(list)
        for record in (record for records in models.values() for record in records):
            if record.video_seconds is not None:
                lengths[record.sample_id].append(record.video_seconds)
        # Capped, so that one very long video cannot put the others out.
        self._usual = {sample: min(statistics.median(listed), USUAL_SECONDS) for sample, listed in lengths.items()}

    def is_short(self, record: Record[Raw]) -> bool:
        frames, seconds = record.video_frames, record.video_seconds
        if frames is None or seconds is None:
            return False
        if seconds < MIN_SHARE_OF_OTHERS * self._usual[record.sample_id]:
            return True
        return bool(too_short(record, None, frames, seconds, record.model, self._whole_only))


def _causes(
    records: Sequence[Record[Raw]], electorate: _Electorate, lengths: _Lengths, contents: Mapping[str, str]
) -> Iterator[tuple[str, Cause]]:
    # A model that ignores its seed gives one video for a scene's seeds, which is no trick.
    clusters: dict[str | None, str] = {}
    # Of several copies, the one that counts is the one that most models have.
    for record in sorted(records, key=lambda record: (-electorate.votes[record.sample_id], record.sample_id)):
        content = contents.get(record.prediction_sha256 or "")
        if (first := clusters.get(content)) and first != record.cluster_name:
            yield record.sample_id, "copy"
        elif electorate.expected and record.sample_id not in electorate.expected:
            yield record.sample_id, electorate.why_unexpected(record.sample_id)
        elif lengths.is_short(record):
            yield record.sample_id, "too_short"
        elif content:
            clusters[content] = record.cluster_name


def _untested(records: Sequence[Record[Raw]]) -> dict[str, frozenset[str]]:
    """By metric, the samples that asked no model for a revisit. One that brought an easier command is outvoted.

    A video that is missing, broken or not yet scored tells nothing about its command.
    """
    idle = defaultdict(set)
    for record in records:
        for metric, result in record.metrics.items():
            if result.reason and result.reason.code == "no_revisit":
                idle[metric].add(record.sample_id)
    for metric, samples in idle.items():
        for record in records:
            if found := record.metrics.get(metric):
                code = found.reason.code if found.reason else None
                if code is None or (code in NOTHING_TO_MEASURE and code != "no_revisit"):
                    samples.discard(record.sample_id)
    return {metric: frozenset(samples) for metric, samples in idle.items() if samples}
