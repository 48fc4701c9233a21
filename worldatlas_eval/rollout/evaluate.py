"""The unit of work: a rollout in, its outcomes out. Statuses are given here, and one metric's failure stops here."""

import logging
import math
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import msgspec

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Metric
from worldatlas_eval.core.records import Reason, Status
from worldatlas_eval.core.registry import all_networks, select_metrics, suite_named
from worldatlas_eval.readers.frames import FrameSource, frames_at
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.outcome import Outcome, Request, VideoFacts, unmeasured
from worldatlas_eval.rollout.resources import Resources

_log = logging.getLogger(__name__)
_encode = partial(msgspec.json.encode, enc_hook=lambda value: value.tolist())  # numpy's arrays and scalars


def analysis_of(request: Request, resources: Resources, frames: FrameSource | None = None) -> RolloutAnalysis:
    kind: type[RolloutAnalysis] = suite_named(request.sample.suite).analysis or RolloutAnalysis
    return kind(
        *(request.files, request.sample, request.settings, resources),
        estimate_poses=request.estimate_poses,
        track_file=request.track_file,
        reference_file=request.reference_file,
        frames=frames,
    )


def evaluate(request: Request, resources: Resources, frames: FrameSource | None = None) -> dict[str, Outcome]:
    """Each metric has a thread in which to wait for frames or a network. `resources.map` does the heavy work."""
    rollout = analysis_of(request, resources, frames)
    metrics = select_metrics(request.metrics, request.sample.suite)
    ready = [] if request.check_only else _announce(metrics, rollout)
    networks = {name for metric in ready for name in metric.networks_under(request.settings)}
    with ThreadPoolExecutor(len(metrics) + len(networks) or 1) as threads:
        # Networks load while the frames are decoded. A failure is remembered, and the metric reports it.
        for name in networks & all_networks().keys():
            threads.submit(resources.model, all_networks()[name], request.settings)
        outcomes = threads.map(lambda metric: _outcome(metric, rollout, request.check_only), metrics)
        found = {metric.name: outcome for metric, outcome in zip(metrics, outcomes, strict=True)}
    facts = None
    with suppress(Exception):  # the metrics have said why the video cannot be read
        facts = _facts(rollout.video)
    return {name: msgspec.structs.replace(outcome, video=facts) for name, outcome in found.items()}


def _facts(video: FrameSource) -> VideoFacts:
    opening = frames_at(video, [0])[0]
    return VideoFacts(video.frame_count, round(video.frame_count / video.fps, 3), opening.grey((8, 4)).tobytes())


def _announce(metrics: list[Metric], rollout: RolloutAnalysis) -> list[Metric]:
    """Tells the pass which frames the metrics will want. Returns those that are not sure to fail."""
    ready = []
    # An error is passed over here: the metric meets it again, and reports it.
    for metric in metrics:
        with suppress(Exception):
            rollout.announce(metric)
            if metric.prepare:
                metric.prepare(rollout)
    # These come last, because pairs from an estimated track are known only after a pass.
    for metric in metrics:
        with suppress(Exception):
            if metric.frames:
                rollout.pictures.expect(metric.frames(rollout))
            ready.append(metric)
    return ready


def _require_inputs(metric: Metric, rollout: RolloutAnalysis) -> None:
    """Raises the NotApplicable that scoring would, as far as headers, poses and first frames can tell."""
    for need in metric.needs:
        if need == "video":
            _ = rollout.video.size
        elif need == "depth" or (need == "depth if any" and rollout.files.depth):
            next(rollout.depth_views([0]))
        elif need in ("poses", "intrinsics") and not rollout.estimates_poses:
            _ = rollout.track if need == "poses" else rollout.cameras
    rollout.require_trust(metric)
    if not ("poses" in metric.needs and rollout.estimates_poses):
        for step in filter(None, (metric.check, metric.frames)):
            step(rollout)


def _outcome(metric: Metric, rollout: RolloutAnalysis, check_only: bool) -> Outcome:
    started, resources, video = time.perf_counter(), rollout.resources, rollout.files.video
    resources.pulse()
    estimated = "poses" in metric.needs and rollout.estimates_poses
    status: Status = "experimental" if metric.experimental or estimated else "official"
    shared: Details = {}
    try:
        if check_only:
            _require_inputs(metric, rollout)
            return Outcome(None, status)
        shared = rollout.shared_details(metric)
        rollout.require_trust(metric)
        score = metric.compute(rollout, rollout.settings)
        if not math.isfinite(score.value):
            raise NotApplicable("backend_failed", f"{video}: the score came out as {score.value}.")
        status = "experimental" if score.estimated or "estimated_fov_degrees" in shared else status
        networks = metric.networks_under(rollout.settings)
        runtime = resources.runtime(all_networks()[networks[0]]) if networks else None
        return Outcome(float(score.value), status, None, _encode(shared | score.details), runtime)
    except NotApplicable as error:
        message = error.message.encode(errors="backslashreplace").decode()
        return unmeasured(Reason(error.code, message), _encode(shared | error.details))
    except MemoryError:
        return unmeasured(Reason("worker_failed", f"{video}: out of memory."), _encode(shared))
    except Exception as error:
        message = f"{video}: a bug in {metric.name}: {error!a}. The details have the traceback."
        return unmeasured(Reason("backend_failed", message), _encode(shared | {"traceback": traceback.format_exc()}))
    finally:
        _log.debug("%s: %s was done after %.2f s", video, metric.name, time.perf_counter() - started)
