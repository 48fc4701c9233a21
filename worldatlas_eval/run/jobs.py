"""The unit of work: a rollout in, its outcomes out. A laptop, a shard and a cluster all run this."""

from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import msgspec

from worldatlas_eval.core.hardware import usable_cores
from worldatlas_eval.core.outdir import CacheFile, OutDir
from worldatlas_eval.core.records import Reason
from worldatlas_eval.rollout.outcome import Outcome, Request, unmeasured
from worldatlas_eval.run.cache_keys import ESTIMATOR_REVISION
from worldatlas_eval.run.engine import Engine, EngineOptions
from worldatlas_eval.run.identity import Identity, identify

Work = TypeVar("Work")
Done = TypeVar("Done")


@dataclass(frozen=True)
class Job:
    model: str
    request: Request
    recipes: Mapping[str, str] = field(default_factory=dict)
    known: Identity | None = None  # the inputs as the cache last saw them
    cached: frozenset[str] = frozenset()  # the keys of outcomes that need not be made again
    out: OutDir | None = None  # where estimated tracks are kept


@dataclass(frozen=True)
class JobResult:
    identity: Identity
    outcomes: dict[str, Outcome]  # only what was computed


def run_job(job: Job, engine: Engine) -> JobResult:
    request = job.request
    identity = identify(request.files, request.sample, job.known)
    missing = tuple(name for name in request.metrics if identity.key(name, job.recipes.get(name, "")) not in job.cached)
    if not missing:
        return JobResult(identity, {})
    video_hash = identity.states["video"].digest
    name = f"tracks/{video_hash}-{request.settings.fps}-{ESTIMATOR_REVISION}"
    track_file = CacheFile(job.out, name) if job.out and video_hash else None
    outcomes = engine.evaluate(msgspec.structs.replace(request, metrics=missing, track_file=track_file))
    if not identity.is_unchanged():
        if track_file:
            Path(track_file.path).unlink(missing_ok=True)
        reason = Reason("read_failed", f"{request.files.video}: its files changed while it was being scored.")
        outcomes = dict.fromkeys(missing, unmeasured(reason))
    return JobResult(identity, outcomes)


def run_here(
    perform: Callable[[Work, Engine], Done], work: Sequence[Work], options: EngineOptions, workers: int | None
) -> Generator[tuple[Work, Done], None, None]:
    """Each piece of work with its result, as it finishes."""
    pool = ThreadPoolExecutor(workers or usable_cores())
    with Engine(options) as engine:
        try:
            engine.require_device()
            pending = {pool.submit(perform, piece, engine): piece for piece in work}
            for future in as_completed(pending):
                yield pending.pop(future), future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
