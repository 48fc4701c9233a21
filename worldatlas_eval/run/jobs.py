"""A job: the metrics of one rollout that the cache does not have. A laptop, a shard and a cluster all run these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from worldatlas_eval.core.outdir import CacheFile, OutDir
from worldatlas_eval.core.records import Reason
from worldatlas_eval.core.registry import all_metrics, networks_of
from worldatlas_eval.rollout.identity import Identity, Key, identify
from worldatlas_eval.rollout.outcome import Outcome, Request, unmeasured
from worldatlas_eval.run.evaluate import evaluate
from worldatlas_eval.run.pool import Pool, WorkerLost


@dataclass(frozen=True)
class Job:
    model: str
    request: Request
    keys: Mapping[str, Key] = field(default_factory=dict)  # by metric
    known: Identity | None = None  # the inputs as the cache last saw them
    cached: frozenset[str] = frozenset()  # the full keys of outcomes that need not be made again
    out: OutDir | None = None  # where inputs that outlast a run are kept
    stored_inputs: Mapping[str, Key] = field(default_factory=dict)


@dataclass(frozen=True)
class JobResult:
    identity: Identity
    outcomes: dict[str, Outcome]  # only what was computed


def use_networks(jobs: Sequence[Job]) -> bool:
    requests = (job.request for job in jobs)
    return any(networks_of(all_metrics()[name], one.settings, one.files) for one in requests for name in one.metrics)


def evaluated(request: Request, pool: Pool) -> dict[str, Outcome]:
    try:
        return pool.call(evaluate, request)
    except WorkerLost as error:
        return dict.fromkeys(request.metrics, unmeasured(Reason("worker_failed", f"{request.files.video}: {error}")))


def run_job(job: Job, pool: Pool) -> JobResult:
    request = job.request
    identity = identify(request.files, request.sample, job.known)
    done = {name for name, key in job.keys.items() if identity.key(key) in job.cached}
    missing = tuple(name for name in request.metrics if name not in done)
    if not missing:
        return JobResult(identity, {})
    names = {name: f"inputs/{name}/{identity.key(key)}" for name, key in job.stored_inputs.items()}
    stored = {name: CacheFile(job.out, path) for name, path in names.items()} if job.out else {}
    outcomes = evaluated(msgspec.structs.replace(request, metrics=missing, stored=stored), pool)
    if not identity.is_unchanged():
        for file in stored.values():
            Path(file.path).unlink(missing_ok=True)
        reason = Reason("read_failed", f"{request.files.video}: its files changed while it was being scored.")
        outcomes = dict.fromkeys(missing, unmeasured(reason))
    return JobResult(identity, outcomes)
