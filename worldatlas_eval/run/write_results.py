"""From the cache to a model's scores.jsonl and summary.json."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Raw

from worldatlas_eval.core.config import Config
from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.outdir import OutDir
from worldatlas_eval.core.records import FORMAT, MetricResult, Reason, Record, StoredConfig, Summary
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.version import __version__
from worldatlas_eval.results import store
from worldatlas_eval.results.aggregate import ScoreTable
from worldatlas_eval.results.superseded import replace_scores
from worldatlas_eval.rollout.identity import identify
from worldatlas_eval.rollout.outcome import Outcome, unmeasured
from worldatlas_eval.run.cache import Cache, Entry
from worldatlas_eval.run.cache_keys import CacheKeys
from worldatlas_eval.run.plan import Model, Rollout

NOT_SCORED = Reason("not_scored", "No run has scored these files with these settings yet.")
_UNCHANGED = Normalization()


@dataclass(frozen=True)
class ResultWriter:
    out: OutDir
    suite: Suite
    config: Config
    keys: CacheKeys
    metrics: Collection[str]  # listed for every sample; others are listed once any sample has them
    estimate_poses: bool
    total: int

    def write(self, model: Model) -> tuple[Summary, list[str]]:
        """Writes the model's files. Returns its summary, and anything the user should be told."""
        with self.out.locked(model.name):
            cache = Cache(self.out, model.name)
            entries = [_current_entry(cache, rollout) for rollout in model.rollouts]
            found = [self._outcomes(*pair) for pair in zip(model.rollouts, entries, strict=True)]
            names = [name for name in self.keys.metrics if name in self.metrics or any(name in one for one in found)]
            records = [self._record(model, *row, names) for row in zip(model.rollouts, entries, found, strict=True)]
            runtimes = {outcome.runtime for one in found for outcome in one.values() if outcome.runtime}
            summary = self._summary(model, records, runtimes)
            return summary, replace_scores(self.out, model.name, model.folder, records, store.pretty_json(summary))

    def _estimated(self, rollout: Rollout) -> bool:
        return self.estimate_poses and rollout.files is not None and not rollout.files.poses

    def _outcomes(self, rollout: Rollout, entry: Entry | None) -> dict[str, Outcome]:
        keys = self.keys.of(self._estimated(rollout))
        return entry.current(entry.identity, keys) if entry else {}

    def _record(
        self, model: Model, rollout: Rollout, entry: Entry | None, outcomes: dict[str, Outcome], names: Sequence[str]
    ) -> Record[Raw]:
        absent = unmeasured(rollout.reason or NOT_SCORED)
        return Record(
            **msgspec.structs.asdict(rollout.sample),
            format=FORMAT,
            model=model.name,
            prediction_path=rollout.files.video if rollout.files else None,
            prediction_sha256=entry.identity.states["video"].digest if entry else None,
            estimated_poses=self._estimated(rollout),
            config_fingerprint=self.keys.fingerprint,
            metrics={name: self._result(name, outcomes.get(name, absent)) for name in names},
        )

    def _result(self, name: str, outcome: Outcome) -> MetricResult[Raw]:
        rule = self.config.normalization.get(name, _UNCHANGED)
        normalized = None if outcome.raw is None else rule.apply(outcome.raw)
        backend = self.keys.metrics[name].backend_under(self.config.settings)
        return MetricResult(outcome.raw, normalized, outcome.status, backend, outcome.reason, Raw(outcome.details))

    def _summary(self, model: Model, records: list[Record[Raw]], runtimes: set[tuple[str, str]]) -> Summary:
        table = ScoreTable(self.suite, records)
        memory_score, memory_bounds = table.score(self.total)
        estimated = any(record.estimated_poses for record in records)
        return Summary(
            format=FORMAT,
            version=__version__,
            model=model.name,
            suite=self.suite.name,
            total=self.total,
            memory_score=memory_score,
            memory_bounds=memory_bounds,
            gate_rate=table.gate_rate(),
            metrics=table.summaries(self.total),
            provisional=ScoreTable(self.suite, records, provisional=True).summaries(self.total) if estimated else None,
            config=msgspec.convert(msgspec.to_builtins(self.config), StoredConfig),
            config_fingerprint=self.keys.fingerprint,
            protocol=self.keys.protocol,
            weights=self.keys.weights,
            device=",".join(sorted({device for device, _ in runtimes})) or None,
            precision=",".join(sorted({precision for _, precision in runtimes})) or None,
            results_folder=str(model.folder),
            named_folder=model.named_folder,
            vipe_results=model.vipe_results,
            unmatched_videos=model.unmatched_videos,
        )


def _current_entry(cache: Cache, rollout: Rollout) -> Entry | None:
    """The rollout's cached outcomes, with the identity of its files as they are now."""
    entry = cache.load(rollout.sample.sample_id, rollout.files) if rollout.files else None
    if entry and rollout.files and not entry.identity.is_current(rollout.files, rollout.sample):
        return Entry(identify(rollout.files, rollout.sample, entry.identity), entry.outcomes)
    return entry
