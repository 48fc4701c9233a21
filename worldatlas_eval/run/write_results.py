"""From the cache to each model's scores.jsonl and summary.json."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import msgspec
from msgspec import Raw

from worldatlas_eval.core.errors import TRANSIENT
from worldatlas_eval.core.file_state import stamp_of
from worldatlas_eval.core.outdir import SCORES_FILE, SUMMARY_FILE, OutDir, holds
from worldatlas_eval.core.records import Record, Summary
from worldatlas_eval.core.registry import estimates_poses
from worldatlas_eval.core.settings import LOCAL_KEYS
from worldatlas_eval.results import store
from worldatlas_eval.results.brief import brief
from worldatlas_eval.results.carry_over import Merged, carry_over
from worldatlas_eval.results.divisions import Division, divide
from worldatlas_eval.results.superseded import keep_what_is_lost
from worldatlas_eval.rollout.identity import identify
from worldatlas_eval.rollout.outcome import Outcome, Request, facts_of, unless_short
from worldatlas_eval.run.assembly import Assembly
from worldatlas_eval.run.cache import Cache, Entry
from worldatlas_eval.run.plan import Model
from worldatlas_eval.run.recap import Recap, Recaps, stamps_digest
from worldatlas_eval.run.samples import SampleFiles


@dataclass
class _Made:
    """One model's part. Its whole records are let go at once, so that memory holds those of one model at a time."""

    merged: Merged  # with brief records
    recap: Recap | None  # None if the next run has work to do, or something to say
    scores: bytes | None = None  # scores.jsonl, unless that is there already


@dataclass
class Written:
    models: list[store.StoredModel] = field(default_factory=list)  # with brief records
    summaries: list[Summary] = field(default_factory=list)  # for each model and duration. Its first is stored
    notices: list[str] = field(default_factory=list)
    alerts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ResultWriter:
    out: OutDir
    assembly: Assembly
    recaps: Recaps
    metrics: Collection[str]  # listed for every sample; others are listed once any sample has them
    manifest_order: int | None
    carries_over: bool

    def write(self, models: Sequence[Model], unchanged: Mapping[str, tuple[Recap, Merged]]) -> Written:
        written = Written()
        with ExitStack() as locks:
            for name in sorted(model.name for model in models):
                locks.enter_context(self.out.locked(name))
            made = {model.name: self._made(model, unchanged.get(model.name)) for model in models}
            divisions = divide(
                {name: one.merged.records for name, one in made.items()},
                dict.fromkeys(made, self.manifest_order),
                [model.name for model in models if model.is_reference],
                whole_videos_only=self.assembly.config.settings.refuse_short_videos,
            )
            written.notices += [note for division in divisions for note in division.notes(self.assembly.suite)]
            for model in models:
                own, entered = (
                    made.pop(model.name),
                    (one for one in divisions if one.records_of(model.name) is not None),
                )
                summaries = [self._summary(model, own.merged, division) for division in entered]
                content = store.pretty_json(summaries[0])
                written.notices += self._store(model, own, content)
                # As it is read back, with lists for tuples, or its protocol would differ from a stored model's.
                stored = msgspec.json.decode(content, type=Summary)
                written.models.append(store.StoredModel(model.name, stored, own.merged.records))
                written.summaries += summaries
                written.alerts += own.merged.alerts(model.name)
        return written

    def _store(self, model: Model, made: _Made, summary: bytes) -> list[str]:
        """Returns what had to be kept of the earlier files."""
        folder, notices = self.out.path / model.name, []
        files = ({} if made.scores is None else {folder / SCORES_FILE: made.scores}) | {folder / SUMMARY_FILE: summary}
        if made.scores is not None or not holds(folder / SUMMARY_FILE, summary):
            notices = keep_what_is_lost(self.out, model.name, model.folder, made.merged.records)
            self.out.write(files)
        if made.recap:
            self.recaps.keep(model, made.recap)
        return notices

    def _made(self, model: Model, unchanged: tuple[Recap, Merged] | None) -> _Made:
        # Another run may have written this model since its recap was read.
        if unchanged and self.recaps.is_written(model, unchanged[0]):
            return _Made(unchanged[1], unchanged[0])
        cache = Cache(self.out, model.name)
        paths = [cache.file(rollout.sample.sample_id).path for rollout in model.rollouts]
        watched = {path: stamp_of(path) for path in paths}  # before they are read, so that a later write shows
        entries = [_current_entry(cache, rollout) for rollout in model.rollouts]
        watched |= {state.path: state.stamp for entry in entries if entry for state in entry.identity.states.values()}
        found = [self._outcomes(*pair) for pair in zip(model.rollouts, entries, strict=True)]
        merged = self._merged(model, entries, found)
        scores = msgspec.json.Encoder().encode_lines(merged.records)
        merged.records = [brief(self.assembly.suite, record) for record in merged.records]
        recap = None
        if self._is_settled(merged):
            facts = {one.sample.sample_id: facts_of(own) for one, own in zip(model.rollouts, found, strict=True)}
            recap = Recap(
                question=self.recaps.question(model),
                watched=list(watched),
                stamps=stamps_digest(watched.values()),
                records=msgspec.json.encode(merged.records),
                runtimes=merged.runtimes,
                openings={sample_id: one.opening for sample_id, one in facts.items() if one},
            )
        return _Made(merged, recap, None if holds(self.out.path / model.name / SCORES_FILE, scores) else scores)

    def _is_settled(self, merged: Merged) -> bool:
        reasons = (record.metrics[name].reason for record in merged.records for name in self.metrics)
        codes = {reason.code for reason in reasons if reason}
        return not (merged.kept or merged.gone or codes & {*TRANSIENT, "not_scored"})

    def _merged(self, model: Model, entries: Sequence[Entry | None], found: Sequence[Mapping[str, Outcome]]) -> Merged:
        known = self.assembly.keys.metrics
        names = [name for name in known if name in self.metrics or any(name in one for one in found)]
        records = [self._record(model, *row, names) for row in zip(model.rollouts, entries, found, strict=True)]
        merged = (
            carry_over(self.out.path / model.name, records, partial(self._has_same_options, model))
            if self.carries_over
            else Merged(records)
        )
        merged.runtimes |= {outcome.runtime for one in found for outcome in one.values() if outcome.runtime}
        return merged

    def _has_same_options(self, model: Model, stored: Summary) -> bool:
        now = msgspec.to_builtins(self.assembly.config.settings)
        same = all(
            msgspec.json.encode(stored.config.settings.get(key)) == msgspec.json.encode(now[key]) for key in LOCAL_KEYS
        )
        return same and stored.reference_folder == model.places.reference

    def _estimated(self, rollout: SampleFiles) -> bool:
        return rollout.files is not None and estimates_poses(rollout.files, self.assembly.config.settings)

    def _outcomes(self, rollout: SampleFiles, entry: Entry | None) -> Mapping[str, Outcome]:
        if not entry or not rollout.files:
            return {}
        outcomes = entry.current(entry.identity, self.assembly.keys.of(rollout.files).metrics)
        return unless_short(outcomes, Request(rollout.files, rollout.sample, self.assembly.config.settings, ()))

    def _record(
        self,
        model: Model,
        rollout: SampleFiles,
        entry: Entry | None,
        outcomes: Mapping[str, Outcome],
        names: Sequence[str],
    ) -> Record[Raw]:
        states = entry.identity.states if entry else {}
        return self.assembly.record(
            *(model.name, rollout.sample, outcomes, names, rollout.reason),
            prediction_path=rollout.files.video if rollout.files else None,
            prediction_sha256=states["video"].digest if states else None,
            reference_sha256=states["reference"].digest if "reference" in states else None,
            estimated_poses=self._estimated(rollout),
            open_seed=rollout.open_seed or None,
        )

    def _summary(self, model: Model, made: Merged, division: Division) -> Summary:
        return self.assembly.summary(
            *(model.name, division, made.records[0].metrics, made.runtimes),
            results_folder=str(model.folder),
            named_folder=model.named_folder,
            vipe_results=model.places.vipe_results,
            commands_folder=model.places.commands,
            reference_folder=model.places.reference,
            is_reference=model.is_reference or None,
            unmatched_videos=model.unmatched_videos,
            manifest_order=self.manifest_order,
            carried_over=made.kept or None,
        )


def _current_entry(cache: Cache, rollout: SampleFiles) -> Entry | None:
    """The rollout's cached outcomes, with the identity of its files as they are now."""
    entry = cache.load(rollout.sample.sample_id, rollout.files) if rollout.files else None
    if entry and rollout.files and not entry.identity.is_current(rollout.files, rollout.sample):
        return Entry(identify(rollout.files, rollout.sample, entry.identity), entry.outcomes)
    return entry
