"""From outcomes to records, and from records to a summary."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw

from worldatlas_eval.core.config import Config
from worldatlas_eval.core.records import FORMAT, MetricResult, Reason, Record, StoredConfig, Summary
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.version import __version__
from worldatlas_eval.results.aggregate import ScoreTable, has_estimates
from worldatlas_eval.results.divisions import Division
from worldatlas_eval.rollout.outcome import Outcome, facts_of, unmeasured
from worldatlas_eval.run.cache_keys import CacheKeys

NOT_SCORED = Reason("not_scored", "No run has scored these files with these settings yet.")
_NO_FILES: dict[str, Any] = {"results_folder": "", "vipe_results": None, "unmatched_videos": []}


@dataclass(frozen=True)
class Assembly:
    suite: Suite
    config: Config
    keys: CacheKeys

    def record(
        self,
        model: str,
        sample: Sample,
        outcomes: Mapping[str, Outcome],
        metrics: Iterable[str],
        reason: Reason | None = None,
        **provenance: Any,
    ) -> Record[Raw]:
        """`reason` is given for the metrics that have no outcome."""
        absent, facts = unmeasured(reason or NOT_SCORED), facts_of(outcomes)
        record = Record(
            **msgspec.structs.asdict(sample),
            **provenance,
            format=FORMAT,
            model=model,
            video_frames=facts.frames if facts else None,
            video_seconds=facts.seconds if facts else None,
            video_sketch=facts.sketch if facts else None,
            copies_reference=True if facts and facts.is_reference else None,
            config_fingerprint=self.keys.fingerprint,
            metrics={name: self._result(name, outcomes.get(name, absent)) for name in metrics},
        )
        return msgspec.structs.replace(record, verdict=self.suite.verdict(record))

    def summary(
        self, model: str, division: Division, metrics: Iterable[str], runtimes: set[tuple[str, str]], **provenance: Any
    ) -> Summary:
        table, total = ScoreTable.of(self.suite, division, model, metrics=metrics), division.total(model)
        estimated = ScoreTable.of(self.suite, division, model, True) if has_estimates(table.records) else None
        score, bounds = table.score(total)
        return Summary(
            **_NO_FILES | provenance,
            format=FORMAT,
            version=__version__,
            model=model,
            suite=self.suite.name,
            total=total,
            memory_score=score,
            memory_bounds=bounds,
            gate_rate=table.gate_rate(),
            metrics=table.summaries(total),
            provisional=estimated.summaries(total) if estimated else None,
            verdicts={verdict: len(samples) for verdict, samples in table.verdicts().items()},
            config=msgspec.convert(msgspec.to_builtins(self.config), StoredConfig),
            config_fingerprint=self.keys.fingerprint,
            protocol=self.keys.protocol,
            weights=self.keys.weights,
            device=",".join(sorted({device for device, _ in runtimes})) or None,
            precision=",".join(sorted({precision for _, precision in runtimes})) or None,
            duration=division.duration,
        )

    def _result(self, name: str, outcome: Outcome) -> MetricResult[Raw]:
        metric = self.keys.metrics[name]
        normalized = None if outcome.raw is None else self.config.rule_for(metric).apply(outcome.raw)
        backend = metric.backend_under(self.config.settings)
        return MetricResult(outcome.raw, normalized, outcome.status, backend, outcome.reason, Raw(outcome.details))
