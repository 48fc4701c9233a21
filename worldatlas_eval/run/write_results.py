"""From the cache to a model's scores.jsonl and summary.json."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import msgspec
from msgspec import Raw

from worldatlas_eval.core.config import Config
from worldatlas_eval.core.outdir import OutDir
from worldatlas_eval.core.records import FORMAT, MetricResult, Reason, Record, StoredConfig, Summary
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.version import __version__
from worldatlas_eval.results import store
from worldatlas_eval.results.aggregate import ScoreTable, has_estimates
from worldatlas_eval.results.carry_over import carry_over
from worldatlas_eval.results.divisions import Division, divide
from worldatlas_eval.results.superseded import replace_scores
from worldatlas_eval.rollout.identity import identify
from worldatlas_eval.rollout.outcome import Outcome, Request, length_of, unless_short, unmeasured
from worldatlas_eval.run.cache import Cache, Entry
from worldatlas_eval.run.cache_keys import CacheKeys
from worldatlas_eval.run.plan import Model
from worldatlas_eval.run.samples import Rollout

NOT_SCORED = Reason("not_scored", "No run has scored these files with these settings yet.")


@dataclass(frozen=True)
class _Made:
    records: list[Record[Raw]]
    runtimes: set[tuple[str, str]]
    carried_over: list[str]


@dataclass(frozen=True)
class ResultWriter:
    out: OutDir
    suite: Suite
    config: Config
    keys: CacheKeys
    metrics: Collection[str]  # listed for every sample; others are listed once any sample has them
    estimate_poses: bool
    manifest_order: int | None
    carries_over: bool

    def write(self, models: Sequence[Model], notices: list[str], alerts: list[str]) -> dict[str, Summary]:
        """Writes the models' files, and adds what the user should be told to the two lists."""
        with ExitStack() as locks:
            for name in sorted(model.name for model in models):
                locks.enter_context(self.out.locked(name))
            made = {model.name: self._records(model, alerts) for model in models}
            divisions = divide(
                {name: one.records for name, one in made.items()},
                dict.fromkeys(made, self.manifest_order),
                [one.name for one in models if one.is_reference],
            )
            notices += [note for division in divisions for note in division.notes()]
            summaries = {}
            for model in models:
                division = next(one for one in divisions if one.records_of(model.name) is not None)
                summaries[model.name] = summary = self._summary(model, made[model.name], division)
                records = made[model.name].records
                notices += replace_scores(self.out, model.name, model.folder, records, store.pretty_json(summary))
        return summaries

    def _records(self, model: Model, alerts: list[str]) -> _Made:
        cache = Cache(self.out, model.name)
        entries = [_current_entry(cache, rollout) for rollout in model.rollouts]
        found = [self._outcomes(*pair) for pair in zip(model.rollouts, entries, strict=True)]
        names = [name for name in self.keys.metrics if name in self.metrics or any(name in one for one in found)]
        records = [self._record(model, *row, names) for row in zip(model.rollouts, entries, found, strict=True)]
        runtimes = {outcome.runtime for one in found for outcome in one.values() if outcome.runtime}
        if not self.carries_over:
            return _Made(records, runtimes, [])
        merged = carry_over(self.out.path / model.name, records)
        alerts += merged.alerts(model.name)
        return _Made(merged.records, runtimes | merged.runtimes, merged.kept)

    def _estimated(self, rollout: Rollout) -> bool:
        return self.estimate_poses and rollout.files is not None and not rollout.files.poses

    def _outcomes(self, rollout: Rollout, entry: Entry | None) -> Mapping[str, Outcome]:
        if not entry or not rollout.files:
            return {}
        outcomes = entry.current(entry.identity, self.keys.of(self._estimated(rollout)))
        return unless_short(outcomes, Request(rollout.files, rollout.sample, self.config.settings, ()))

    def _record(
        self, model: Model, rollout: Rollout, entry: Entry | None, outcomes: Mapping[str, Outcome], names: Sequence[str]
    ) -> Record[Raw]:
        absent = unmeasured(rollout.reason or NOT_SCORED)
        frames, seconds = length_of(outcomes) or (None, None)
        record = Record(
            **msgspec.structs.asdict(rollout.sample),
            format=FORMAT,
            model=model.name,
            prediction_path=rollout.files.video if rollout.files else None,
            prediction_sha256=entry.identity.states["video"].digest if entry else None,
            reference_sha256=(entry and (state := entry.identity.states.get("reference")) and state.digest) or None,
            video_frames=frames,
            video_seconds=seconds,
            estimated_poses=self._estimated(rollout),
            config_fingerprint=self.keys.fingerprint,
            metrics={name: self._result(name, outcomes.get(name, absent)) for name in names},
        )
        return msgspec.structs.replace(record, verdict=self.suite.verdict(record))

    def _result(self, name: str, outcome: Outcome) -> MetricResult[Raw]:
        rule = self.config.rule_for(self.keys.metrics[name])
        normalized = None if outcome.raw is None else rule.apply(outcome.raw)
        backend = self.keys.metrics[name].backend_under(self.config.settings)
        return MetricResult(outcome.raw, normalized, outcome.status, backend, outcome.reason, Raw(outcome.details))

    def _summary(self, model: Model, made: _Made, division: Division) -> Summary:
        records, runtimes, total = division.records_of(model.name) or [], made.runtimes, division.total(model.name)
        table = ScoreTable(self.suite, records, metrics=made.records[0].metrics)
        memory_score, memory_bounds = table.score(total)
        estimated = has_estimates(records)
        return Summary(
            format=FORMAT,
            version=__version__,
            model=model.name,
            suite=self.suite.name,
            total=total,
            memory_score=memory_score,
            memory_bounds=memory_bounds,
            gate_rate=table.gate_rate(),
            metrics=table.summaries(total),
            provisional=ScoreTable(self.suite, records, provisional=True).summaries(total) if estimated else None,
            config=msgspec.convert(msgspec.to_builtins(self.config), StoredConfig),
            config_fingerprint=self.keys.fingerprint,
            protocol=self.keys.protocol,
            weights=self.keys.weights,
            device=",".join(sorted({device for device, _ in runtimes})) or None,
            precision=",".join(sorted({precision for _, precision in runtimes})) or None,
            results_folder=str(model.folder),
            named_folder=model.named_folder,
            vipe_results=model.places.vipe_results,
            unmatched_videos=model.unmatched_videos,
            commands_folder=model.places.commands,
            reference_folder=model.places.reference,
            is_reference=model.is_reference or None,
            duration=division.duration,
            manifest_order=self.manifest_order,
            carried_over=made.carried_over or None,
        )


def _current_entry(cache: Cache, rollout: Rollout) -> Entry | None:
    """The rollout's cached outcomes, with the identity of its files as they are now."""
    entry = cache.load(rollout.sample.sample_id, rollout.files) if rollout.files else None
    if entry and rollout.files and not entry.identity.is_current(rollout.files, rollout.sample):
        return Entry(identify(rollout.files, rollout.sample, entry.identity), entry.outcomes)
    return entry
