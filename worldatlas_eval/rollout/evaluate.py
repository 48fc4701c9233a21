"""Runs metrics on one rollout. Statuses are given here, and one metric's failure stops here."""

import math
import traceback
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.records import Reason, Status
from worldatlas_eval.core.registry import Metric, Score, select_metrics
from worldatlas_eval.rollout.analysis import RolloutAnalysis, analyze_memory_rollout
from worldatlas_eval.rollout.outcome import Outcome, Request, unmeasured
from worldatlas_eval.rollout.resources import Services

_encode = partial(msgspec.json.encode, enc_hook=lambda value: value.tolist())  # numpy's arrays and scalars


def evaluate(request: Request, services: Services) -> dict[str, Outcome]:
    rollout = analyze_memory_rollout(
        request.files,
        request.settings,
        sample=request.sample,
        services=services,
        estimate_poses=request.estimate_poses,
        track_file=request.track_file,
    )
    metrics = select_metrics(request.metrics)
    for metric in metrics:
        if metric.frames and not request.check_only:
            with suppress(Exception):  # the metric meets the same error, and reports it
                rollout.pictures.expect(metric.frames(rollout), embed=metric.uses_dino)
    # Metrics that wait for a network go last, so that it works while the others run.
    metrics.sort(key=lambda metric: (bool(metric.networks(request.settings)), not metric.frames))
    return {metric.name: _outcome(metric, rollout, request.check_only) for metric in metrics}


def _outcome(metric: Metric, rollout: RolloutAnalysis, check_only: bool) -> Outcome:
    rollout.services.pulse()
    uses_poses = "poses" in metric.needs
    status: Status = "experimental" if metric.experimental or (uses_poses and rollout.estimates_poses) else "official"
    shared: dict[str, Any] = {}
    try:
        if check_only:
            from worldatlas_eval.rollout.readiness import require_inputs

            require_inputs(metric, rollout)
            return Outcome(None, status)
        shared = rollout.closed_loop_details() if uses_poses else {}
        score: Score = metric.compute(rollout, rollout.settings)
        if not math.isfinite(score.value):
            raise NotApplicable("backend_failed", f"{rollout.files.video}: the score came out as {score.value}.")
        return Outcome(float(score.value), status, None, _encode(shared | score.details))
    except NotApplicable as error:
        message = error.message.encode(errors="backslashreplace").decode()
        return unmeasured(Reason(error.code, message), _encode(shared | error.details))
    except MemoryError:
        return unmeasured(Reason("worker_failed", f"{rollout.files.video}: out of memory."), _encode(shared))
    except Exception as error:
        message = f"{rollout.files.video}: a bug in {metric.name}: {error!a}. The details have the traceback."
        return unmeasured(Reason("backend_failed", message), _encode(shared | {"traceback": traceback.format_exc()}))
