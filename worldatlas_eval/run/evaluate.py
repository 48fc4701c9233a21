"""The unit of work: a rollout in, its outcomes out. Statuses are given here, and one metric's failure stops here."""

import logging
import math
import time
import traceback
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from worldatlas_eval.core.dependencies import Dependencies
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.metric import Details, Metric, Score
from worldatlas_eval.core.records import Reason, Status
from worldatlas_eval.core.registry import all_networks, dependencies, estimators_for, select_metrics, suite_named
from worldatlas_eval.inputs.facts import BRIEF_FACTS, FACTS
from worldatlas_eval.inputs.pictures import PICTURES
from worldatlas_eval.inputs.streams import Streams
from worldatlas_eval.rollout.analysis import RolloutAnalysis, Undeclared, Workspace
from worldatlas_eval.rollout.outcome import Outcome, Request, unmeasured
from worldatlas_eval.rollout.resources import THREAD_NAME, Resources

_log = logging.getLogger(__name__)
_encode = partial(msgspec.json.encode, enc_hook=lambda value: value.tolist())  # numpy's arrays and scalars


def workspace_of(request: Request, resources: Resources, known: Mapping[Input[Any], Any] | None = None) -> Workspace:
    """`known` has the inputs that need not be made."""
    return Workspace(request.files, request.sample, request.settings, resources, request.stored, known or {})


def evaluate(request: Request, resources: Resources) -> dict[str, Outcome]:
    """Each metric has a thread in which to wait for frames or a network. `resources.map` does the heavy work."""
    workspace = workspace_of(request, resources)
    rollout = RolloutAnalysis(workspace)
    runs = [_MetricRun(metric, workspace) for metric in select_metrics(request.metrics, request.sample.suite)]
    wanted_facts = BRIEF_FACTS if request.check_only else FACTS
    with suppress(Exception):
        rollout.announce(wanted_facts)
    ready = [] if request.check_only else _announce(runs, rollout)
    networks = {name for run in ready for name in run.networks} & all_networks().keys()
    with ThreadPoolExecutor(len(runs) + len(networks) or 1, THREAD_NAME) as threads:
        # Networks load while the frames are decoded. A failure is remembered, and the metric reports it.
        for name in networks:
            threads.submit(resources.model, all_networks()[name], request.settings)
        streaming = {run.metric: run.view for run in runs if run.metric.streams and not request.check_only}
        streams = None if request.check_only else Streams(rollout, streaming)
        outcomes = list(threads.map(lambda run: run.outcome(streams), runs))
    facts = None
    with suppress(Exception):  # the metrics have said why the video cannot be read
        facts = rollout[wanted_facts]
    return {run.metric.name: msgspec.structs.replace(one, video=facts) for run, one in zip(runs, outcomes, strict=True)}


def _announce(runs: list["_MetricRun"], rollout: RolloutAnalysis) -> list["_MetricRun"]:
    """Tells the pass which frames the metrics will want. Returns those that are not sure to fail.

    An error is passed over here: the metric meets it again, and reports it.
    """
    hopeful = []
    for run in runs:
        with suppress(Exception):
            for source in run.dependencies.needed.values():
                if source.announce:
                    source.announce(rollout.as_seen_by(source))
            hopeful.append(run)
        with suppress(Exception):
            if run.metric.prepare:
                run.metric.prepare(run.view)
    ready = []
    # These come last, because pairs from an estimated track are known only after a pass.
    for run in runs:
        with suppress(Exception):
            if run.metric.frames:
                rollout[PICTURES].expect(run.metric.frames(run.view))
            ready += [run] if run in hopeful else []
    return ready


class _MetricRun:
    """One metric on one rollout."""

    def __init__(self, metric: Metric, workspace: Workspace) -> None:
        kind: type[RolloutAnalysis] = suite_named(metric.suite).analysis or RolloutAnalysis
        self.metric, self.view = metric, kind(workspace, metric)
        self._estimators = estimators_for(workspace.files, workspace.settings)
        self.dependencies: Dependencies = dependencies(metric, self._estimators)
        self.networks = self.dependencies.networks(workspace.settings)

    def outcome(self, streams: Streams | None) -> Outcome:
        """Without `streams`, it only checks."""
        started, name, video = time.perf_counter(), self.metric.name, self.view.files.video
        self.view.resources.pulse()
        shared: Details = {}
        try:
            if not streams:
                self._check()
                return Outcome(None, self._status())
            shared = self._shared_details()
            self._vet()
            score = self._score(streams)
            runtime = self.view.resources.runtime(all_networks()[self.networks[0]]) if self.networks else None
            return Outcome(float(score.value), self._status(), None, _encode(shared | score.details), runtime)
        except NotApplicable as error:
            message = error.message.encode(errors="backslashreplace").decode()
            return unmeasured(Reason(error.code, message), _encode(shared | error.details))
        except MemoryError:
            return unmeasured(Reason("worker_failed", f"{video}: out of memory."), _encode(shared))
        except Exception as error:
            cause = str(error) if isinstance(error, Undeclared) else ascii(error)
            message = f"{video}: a bug in {name}: {cause}. The details have the traceback."
            details = shared | {"traceback": traceback.format_exc()}
            return unmeasured(Reason("backend_failed", message), _encode(details))
        finally:
            _log.debug("%s: %s was done after %.2f s", video, name, time.perf_counter() - started)

    def _score(self, streams: Streams) -> Score:
        metric, view = self.metric, self.view
        score: Score = streams.score(metric) if metric.streams else metric.compute(view, view.settings)
        if not math.isfinite(score.value):
            raise NotApplicable("backend_failed", f"{view.files.video}: the score came out as {score.value}.")
        return score

    def _status(self) -> Status:
        rests_on_estimate = self.view.rests_on_estimate or any(
            one.estimated for one in self.dependencies.needed.values()
        )
        return "experimental" if self.metric.experimental or rests_on_estimate else "official"

    def _shared_details(self) -> Details:
        """What the metric's inputs say about themselves, whether or not it can be measured."""
        shared: Details = {}
        for source in self.dependencies.needed.values():
            with suppress(NotApplicable):
                own = source.details(self.view.as_seen_by(source)) if source.details else {}
                warnings = [*shared.get("warnings", []), *own.get("warnings", [])]
                shared |= own | ({"warnings": warnings} if warnings else {})
        return shared

    def _vet(self) -> None:
        for source in self.dependencies.needed.values():
            if source.vet:
                source.vet(self.view.as_seen_by(source))

    def _check(self) -> None:
        """Raises the NotApplicable that scoring would, as far as the inputs that are quick to make can tell."""
        needed = self.dependencies.needed
        for wanted, source in needed.items():
            below = dependencies(source, self._estimators).needed.values()
            if all(one.checked for one in (source, *below)):
                _ = self.view[wanted]
            if source.vet:
                source.vet(self.view.as_seen_by(source))
        if not any(source.estimated for source in needed.values()):
            for step in filter(None, (self.metric.check, self.metric.frames)):
                step(self.view)
