"""The same jobs on a dask.distributed cluster. Workers read the rollouts; only the client writes scores."""

import multiprocessing
import threading
import uuid
from collections.abc import Generator, Sequence
from contextlib import suppress

from worldatlas_eval.core.errors import UsageError, WaEvalError
from worldatlas_eval.core.extras import import_distributed
from worldatlas_eval.core.hardware import usable_cores
from worldatlas_eval.core.records import Reason
from worldatlas_eval.core.version import __version__
from worldatlas_eval.rollout.identity import identify
from worldatlas_eval.rollout.outcome import unmeasured
from worldatlas_eval.run.jobs import Job, JobResult, run_job, use_networks
from worldatlas_eval.run.pool import Pool, PoolOptions

CONNECT_SECONDS = 15

# On a Dask worker: each run's pool. If the client is killed, the pool's processes end once they are idle.
_pools: dict[str, Pool] = {}
_pools_lock = threading.Lock()


def run_on_cluster(
    address: str, jobs: Sequence[Job], options: PoolOptions
) -> Generator[tuple[Job, JobResult], None, None]:
    distributed = import_distributed()
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    run = uuid.uuid4().hex
    pending = {}
    try:
        for number, job in enumerate(jobs):
            pending[client.submit(_run, job, options, run, __version__, key=f"wa_eval-{run}-{number}")] = job
        for future in distributed.as_completed(list(pending), loop=client.loop):
            job = pending.pop(future)
            try:
                result = future.result()
            except Exception as error:
                result = _failure(job, error)
            yield job, result
    finally:
        with suppress(Exception):  # the scheduler may be gone
            client.cancel(list(pending))
            client.run(_close_pool, run, on_error="ignore")
        client.close()


def _failure(job: Job, error: Exception) -> JobResult:
    request = job.request
    reason = Reason("worker_failed", f"{request.files.video}: the cluster failed on it: {error!r:.300}")
    identity = identify(request.files, request.sample, job.known)
    return JobResult(identity, dict.fromkeys(request.metrics, unmeasured(reason)))


def _run(job: Job, options: PoolOptions, run: str, version: str) -> JobResult:
    if version != __version__:
        raise WaEvalError(f"a worker has wa-eval {__version__}, and the client has {version}")
    with _pools_lock:
        if run not in _pools:
            threads = import_distributed().get_worker().state.nthreads
            multiprocessing.current_process().daemon = False  # a nanny's workers may otherwise have no children
            _pools[run] = Pool(options, threads, use_networks([job]), min(threads, usable_cores()))
    return run_job(job, _pools[run])


def _close_pool(run: str) -> None:
    if pool := _pools.pop(run, None):
        pool.close()
