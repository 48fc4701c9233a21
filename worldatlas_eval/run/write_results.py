"""From the cache to each model's scores.jsonl and summary.json."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec import Raw

from worldatlas_eval.core.outdir import OutDir
from worldatlas_eval.core.records import Record, Summary
from worldatlas_eval.core.registry import estimates_poses
from worldatlas_eval.core.settings import LOCAL_KEYS
from worldatlas_eval.results import store
from worldatlas_eval.results.carry_over import Merged, carry_over
from worldatlas_eval.results.divisions import Division, divide
from worldatlas_eval.results.superseded import replace_scores
from worldatlas_eval.rollout.identity import identify
from worldatlas_eval.rollout.outcome import Outcome, Request, unless_short
from worldatlas_eval.run.assembly import Assembly
from worldatlas_eval.run.cache import Cache, Entry
from worldatlas_eval.run.plan import Model
from worldatlas_eval.run.samples import Rollout


@dataclass(frozen=True)
class ResultWriter:
    out: OutDir
    caches: Mapping[str, Cache]  # by model
    assembly: Assembly
    metrics: Collection[str]  # listed for every sample; others are listed once any sample has them
    manifest_order: int | None
    carries_over: bool

    def write(self, models: Sequence[Model], notices: list[str], alerts: list[str]) -> list[Summary]:
        """Writes the models' files, and adds what the user should be told to the two lists.

        Returns a summary for each model and duration. A model's first is the one that is stored.
        """
        with ExitStack() as locks:
            for name in sorted(model.name for model in models):
                locks.enter_context(self.out.locked(name))
            made = {model.name: self._records(model) for model in models}
            divisions = divide(
                {name: one.records for name, one in made.items()},
                dict.fromkeys(made, self.manifest_order),
                [model.name for model in models if model.is_reference],
            )
            notices += [note for division in divisions for note in division.notes(self.assembly.suite)]
            summaries = []
            for model in models:
                own, entered = made[model.name], (one for one in divisions if one.records_of(model.name) is not None)
                summary, *others = (self._summary(model, own, division) for division in entered)
                summaries += [summary, *others]
                notices += replace_scores(self.out, model.name, model.folder, own.records, store.pretty_json(summary))
                alerts += own.alerts(model.name)
        return summaries

    def _records(self, model: Model) -> Merged:
        entries = [_current_entry(self.caches[model.name], rollout) for rollout in model.rollouts]
        found = [self._outcomes(*pair) for pair in zip(model.rollouts, entries, strict=True)]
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

    def _estimated(self, rollout: Rollout) -> bool:
        return rollout.files is not None and estimates_poses(rollout.files, self.assembly.config.settings)

    def _outcomes(self, rollout: Rollout, entry: Entry | None) -> Mapping[str, Outcome]:
        if not entry or not rollout.files:
            return {}
        outcomes = entry.current(entry.identity, self.assembly.keys.of(rollout.files).metrics)
        return unless_short(outcomes, Request(rollout.files, rollout.sample, self.assembly.config.settings, ()))

    def _record(
        self, model: Model, rollout: Rollout, entry: Entry | None, outcomes: Mapping[str, Outcome], names: Sequence[str]
    ) -> Record[Raw]:
        states = entry.identity.states if entry else {}
        return self.assembly.record(
            *(model.name, rollout.sample, outcomes, names, rollout.reason),
            prediction_path=rollout.files.video if rollout.files else None,
            prediction_sha256=states["video"].digest if states else None,
            reference_sha256=states["reference"].digest if "reference" in states else None,
            estimated_poses=self._estimated(rollout),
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


def _current_entry(cache: Cache, rollout: Rollout) -> Entry | None:
    """The rollout's cached outcomes, with the identity of its files as they are now."""
    entry = cache.load(rollout.sample.sample_id, rollout.files) if rollout.files else None
    if entry and rollout.files and not entry.identity.is_current(rollout.files, rollout.sample):
        return Entry(identify(rollout.files, rollout.sample, entry.identity), entry.outcomes)
    return entry
