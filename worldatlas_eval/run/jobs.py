"""A job: the metrics of one rollout that the cache does not have. A laptop, a shard and a cluster all run these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from worldatlas_eval.core.outdir import CacheFile, OutDir, short_hash
from worldatlas_eval.core.records import Reason
from worldatlas_eval.core.registry import all_metrics
from worldatlas_eval.core.settings import Settings, keys_of
from worldatlas_eval.rollout.evaluate import evaluate
from worldatlas_eval.rollout.identity import Identity, identify
from worldatlas_eval.rollout.outcome import Outcome, Request, unmeasured
from worldatlas_eval.run.cache_keys import ANALYSIS_REVISION, ODOMETRY_REVISION
from worldatlas_eval.run.pool import Pool, WorkerLost


@dataclass(frozen=True)
class Job:
    model: str
    request: Request
    keys: Mapping[str, str] = field(default_factory=dict)  # each metric's cache key, without its files
    known: Identity | None = None  # the inputs as the cache last saw them
    cached: frozenset[str] = frozenset()  # the full keys of outcomes that need not be made again
    out: OutDir | None = None  # where estimated tracks are kept


@dataclass(frozen=True)
class JobResult:
    identity: Identity
    outcomes: dict[str, Outcome]  # only what was computed


def use_networks(jobs: Sequence[Job]) -> bool:
    requests = (job.request for job in jobs)
    return any(all_metrics()[name].networks_under(one.settings) for one in requests for name in one.metrics)


def evaluated(request: Request, pool: Pool) -> dict[str, Outcome]:
    try:
        return pool.call(evaluate, request)
    except WorkerLost as error:
        return dict.fromkeys(request.metrics, unmeasured(Reason("worker_failed", f"{request.files.video}: {error}")))


def run_job(job: Job, pool: Pool) -> JobResult:
    request = job.request
    identity = identify(request.files, request.sample, job.known)
    missing = tuple(name for name in request.metrics if identity.key(name, job.keys.get(name, "")) not in job.cached)
    if not missing:
        return JobResult(identity, {})
    video_hash = identity.states["video"].digest
    name = f"tracks/{video_hash}-{short_hash(repr((request.settings.fps, request.settings.crop)))}-{ODOMETRY_REVISION}"
    track_file = CacheFile(job.out, name) if job.out and video_hash else None
    shared = [getattr(request.settings, key) for key in keys_of(Settings)], ANALYSIS_REVISION, ODOMETRY_REVISION
    name = f"references/{identity.contents['reference']}-{short_hash(repr(shared))}"
    reference_file = CacheFile(job.out, name) if job.out and request.files.reference else None
    request = msgspec.structs.replace(request, metrics=missing, track_file=track_file, reference_file=reference_file)
    outcomes = evaluated(request, pool)
    if not identity.is_unchanged():
        for kept in filter(None, (track_file, reference_file)):
            Path(kept.path).unlink(missing_ok=True)
        reason = Reason("read_failed", f"{request.files.video}: its files changed while it was being scored.")
        outcomes = dict.fromkeys(missing, unmeasured(reason))
    return JobResult(identity, outcomes)
