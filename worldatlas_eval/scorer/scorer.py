"""One rollout's arrays in, its record out."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from worldatlas_eval.core.config import Config, load_config, with_options
from worldatlas_eval.core.errors import NotApplicable, UsageError, unknown_name
from worldatlas_eval.core.hardware import usable_cores
from worldatlas_eval.core.loops import require_loop
from worldatlas_eval.core.records import Record, Summary
from worldatlas_eval.core.registry import (
    all_networks,
    estimates_poses,
    networks_of,
    select_metrics,
    suite_named,
    suite_of,
)
from worldatlas_eval.core.sample import SEED_IN_NAME, Sample, variant_name
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.results.divisions import divide
from worldatlas_eval.rollout.outcome import Request, unless_short
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.run.assembly import Assembly
from worldatlas_eval.run.cache_keys import CacheKeys
from worldatlas_eval.run.evaluate import evaluate
from worldatlas_eval.run.pool import PoolOptions
from worldatlas_eval.scorer.batches import split_batch
from worldatlas_eval.scorer.given import files_in_memory
from worldatlas_eval.scorer.tally import Tally, made_up_name
from worldatlas_eval.scorer.threads import single_threaded_libraries, taking_turns

# The arguments of `score` that describe a rollout.
_ARGUMENTS = (
    *("frames", "fps", "poses", "intrinsics", "depth", "commanded_poses", "reference"),
    *("actions", "sample_id", "loop", "seed", "step"),
)


class Scorer:
    """Keeps its networks loaded between calls, and writes no file. docs/training.md describes it."""

    def __init__(
        self,
        metrics: str | Iterable[str] | None = None,
        config: str | Path | Config = "default",
        device: Any = "auto",
        precision: str = "auto",
        *,
        suite: str | None = None,
        model: str = "model",
        threads: int | None = None,
        estimate_poses: bool = False,
        **settings: Any,
    ) -> None:
        """Further keywords are settings of the config, such as `dino_weights` or `context_frames`."""
        self._options = PoolOptions(str(device), precision, threads)
        metrics = metrics if metrics is None or isinstance(metrics, str) else list(metrics)
        self._suite = suite_named(suite or suite_of(metrics)).name
        self._metrics = tuple(metric.name for metric in select_metrics(metrics, self._suite))
        self._config = with_options(load_config(config), estimate_poses, **settings)
        self._model, self._tally = model, Tally()
        self._set_up()
        with taking_turns():
            self._load_networks()  # now, so that missing weights stop a training run at its start

    def __getstate__(self) -> dict[str, Any]:
        """Without the networks. A copy loads its own when it first scores, on the device of its process."""
        tally = Tally()
        with taking_turns():
            tally.update(self._tally)
        state = {name: value for name, value in vars(self).items() if name not in ("_assembly", "_resources")}
        return state | {"_tally": tally}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._set_up()

    def score(
        self,
        frames: Any,
        fps: float,
        poses: Any = None,
        intrinsics: Any = None,
        depth: Any = None,
        commanded_poses: Any = None,
        reference: Any = None,
        *,
        actions: Any = None,
        sample_id: str | None = None,
        loop: str | None = None,
        seed: int | None = None,
        step: int | None = None,
    ) -> Record[dict[str, Any]]:
        """Raises UsageError for frames that can be read in more than one way. Other trouble is in the record."""
        values = (frames, fps, poses, intrinsics, depth, commanded_poses, reference)
        return self._score_all([dict(zip(_ARGUMENTS, (*values, actions, sample_id, loop, seed, step), strict=True))])[0]

    def score_batch(self, frames: Any, fps: Any, **more: Any) -> list[Record[dict[str, Any]]]:
        """Takes the arguments of `score`, each with one entry for each video. If one is refused, none is scored."""
        if unknown := sorted(more.keys() - set(_ARGUMENTS)):
            raise UsageError(unknown_name("argument", unknown[0], _ARGUMENTS))
        return self._score_all(split_batch(dict.fromkeys(_ARGUMENTS) | more | {"frames": frames, "fps": fps}))

    def merge(self, *others: "Scorer") -> None:
        """Takes in their records. A copy of this scorer may be among them, as after `all_gather_object`."""
        for other in others:
            ours, theirs = self._terms(), other._terms()
            if differing := sorted(key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key)):
                raise UsageError(f"These scorers cannot be merged. They differ in: {', '.join(differing)}.")
        with taking_turns():
            for other in others:
                self._tally.update(other._tally)

    def summary(self) -> Summary:
        """Of the samples scored since the last `reset`. One that was scored twice counts by its latest record."""
        with taking_turns():
            records, runtimes = self._tally.records(), set(self._tally.runtimes)
        if not records:
            raise UsageError("Nothing has been scored yet.")
        division = divide({self._model: records}, {self._model: None})[0]
        return self._assembly.summary(self._model, division, records[0].metrics, runtimes)

    def reset(self) -> None:
        with taking_turns():
            self._tally = Tally()

    def _set_up(self) -> None:
        """Makes what cannot be pickled."""
        options, keys = self._options, CacheKeys(self._config, self._options.precision, None, self._suite)
        self._assembly = Assembly(suite_named(self._suite), self._config, keys)
        self._resources = Resources(options.device, options.precision, options.workers or usable_cores(), place=None)

    def _terms(self) -> dict[str, Any]:
        """What must be equal for two scorers' records to belong in one summary."""
        return self._assembly.keys.protocol | {"model": self._model, "metrics": self._metrics}

    def _load_networks(self) -> None:
        """On the caller's thread, because torch keeps the current GPU for each thread."""
        settings, metrics = self._config.settings, select_metrics(self._metrics, self._suite)
        for name in sorted({name for metric in metrics for name in networks_of(metric, settings)}):
            try:
                self._resources.model(all_networks()[name], settings)
            except NotApplicable as error:
                raise UsageError(f"{error.message} Or leave its metrics out of `metrics`.") from error

    def _score_all(self, rollouts: list[dict[str, Any]]) -> list[Record[dict[str, Any]]]:
        with taking_turns():
            self._load_networks()  # before the libraries are held, because this may import torch
            with single_threaded_libraries(), self._resources.for_one_call():
                ready = [
                    (files_in_memory(given), self._sample(given, number), given["sample_id"] is not None)
                    for number, given in enumerate(rollouts, len(self._tally))
                ]
                return [self._score_one(*one) for one in ready]

    def _score_one(self, files: RolloutFiles, sample: Sample, is_named: bool) -> Record[dict[str, Any]]:
        request = Request(files, sample, self._config.settings, self._metrics)
        outcomes = unless_short(evaluate(request, self._resources), request)
        estimated = estimates_poses(files, request.settings)
        record = self._assembly.record(self._model, sample, outcomes, self._metrics, estimated_poses=estimated)
        self._tally.add(record, is_named)
        self._tally.runtimes |= {outcome.runtime for outcome in outcomes.values() if outcome.runtime}
        return msgspec.json.decode(msgspec.json.encode(record), type=Record[dict[str, Any]])

    def _sample(self, given: Mapping[str, Any], number: int) -> Sample:
        require_loop(given["loop"])
        seed, step = (None if given[key] is None else int(given[key]) for key in ("seed", "step"))
        if not all(0 <= (value or 0) < 2**64 for value in (seed, step)):
            raise UsageError("`seed` and `step` must be whole numbers from 0 to 2**64 - 1.")
        name = made_up_name(number) if given["sample_id"] is None else str(given["sample_id"])
        name = name if SEED_IN_NAME.search(name) else variant_name(name, seed)
        sample = Sample(sample_id=name, suite=self._suite, loop=given["loop"], seed=seed, step=step)
        return self._assembly.suite.complete_sample(sample)
