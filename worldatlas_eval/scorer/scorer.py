"""One rollout's arrays in, its record out."""

import itertools
import numbers
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from worldatlas_eval.core.config import Config, load_config, with_options
from worldatlas_eval.core.errors import NotApplicable, UsageError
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
from worldatlas_eval.readers.frames import ArrayVideo
from worldatlas_eval.readers.held import holding
from worldatlas_eval.readers.in_memory import in_memory, path_of
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.results.divisions import divide
from worldatlas_eval.rollout.outcome import Request, unless_short
from worldatlas_eval.rollout.resources import Resources
from worldatlas_eval.run.assembly import Assembly
from worldatlas_eval.run.cache_keys import CacheKeys
from worldatlas_eval.run.evaluate import evaluate
from worldatlas_eval.run.pool import PoolOptions
from worldatlas_eval.scorer.arrays import Frames, as_array, without_batch
from worldatlas_eval.scorer.threads import single_threaded_libraries

_calls = itertools.count(1)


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
        options = PoolOptions(str(device), precision, threads)
        metrics = metrics if metrics is None or isinstance(metrics, str) else list(metrics)
        known = suite_named(suite or suite_of(metrics))
        self._metrics, self._model = select_metrics(metrics, known.name), model
        resolved = with_options(load_config(config), estimate_poses, **settings)
        self._assembly = Assembly(known, resolved, CacheKeys(resolved, precision, None, known.name))
        self._resources = Resources(options.device, precision, threads or usable_cores())
        self._records: dict[str, Record[Raw]] = {}
        self._runtimes: set[tuple[str, str]] = set()
        self._load_networks()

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
        sample_id: str | None = None,
        loop: str | None = None,
        seed: int | None = None,
        step: int | None = None,
    ) -> Record[dict[str, Any]]:
        """Raises UsageError for frames that can be read in more than one way. Other trouble is in the record."""
        if not isinstance(fps, numbers.Real) or not 0.01 <= float(fps) <= 1000:
            raise UsageError(f"`fps` is {fps!r}. Give the frames in a second of video, from 0.01 to 1000.")
        if poses is None and (intrinsics is not None or depth is not None):
            raise UsageError("`intrinsics` and `depth` are of no use without `poses`.")
        require_loop(loop)
        sample = self._sample(sample_id, loop, seed, step)
        arrays = {"poses": poses, "intrinsics": intrinsics, "depth": depth, "commanded_poses": commanded_poses}
        call = next(_calls)
        names = {
            role: in_memory(f"<{role} {call}>.npy", _array(value, role))
            for role, value in arrays.items()
            if value is not None
        }
        held = {name: path_of(name) for name in names.values()}
        truth = None if reference is None else RolloutFiles(_video(reference, fps, "reference"), "")
        files = RolloutFiles(_video(frames, fps, "frames"), "", "loose" if poses is not None else None, reference=truth)
        files = msgspec.structs.replace(files, **names)

        chosen = tuple(metric.name for metric in self._metrics)
        request = Request(files, sample, self._assembly.config.settings, chosen)
        with holding(held), single_threaded_libraries(), self._resources.for_one_call():
            outcomes = unless_short(evaluate(request, self._resources), request)
        self._runtimes |= {outcome.runtime for outcome in outcomes.values() if outcome.runtime}
        estimated = estimates_poses(files, request.settings)
        record = self._assembly.record(self._model, sample, outcomes, chosen, estimated_poses=estimated)
        self._records[sample.sample_id] = record
        return msgspec.json.decode(msgspec.json.encode(record), type=Record[dict[str, Any]])

    def summary(self) -> Summary:
        """Of the samples scored since the last `reset`. One that was scored twice counts by its latest record."""
        if not self._records:
            raise UsageError("Nothing has been scored yet.")
        records = list(self._records.values())
        division = divide({self._model: records}, {self._model: None})[0]
        return self._assembly.summary(self._model, division, records[0].metrics, self._runtimes)

    def reset(self) -> None:
        self._records, self._runtimes = {}, set()

    def _load_networks(self) -> None:
        """Now, so that missing weights stop a training run at its start."""
        settings = self._assembly.config.settings
        for name in sorted({name for metric in self._metrics for name in networks_of(metric, settings)}):
            try:
                self._resources.model(all_networks()[name], settings)
            except NotApplicable as error:
                raise UsageError(f"{error.message} Or leave its metrics out of `metrics`.") from error

    def _sample(self, sample_id: str | None, loop: str | None, seed: int | None, step: int | None) -> Sample:
        name = f"sample-{len(self._records):04d}" if sample_id is None else str(sample_id)
        name = name if SEED_IN_NAME.search(name) else variant_name(name, None if seed is None else int(seed))
        fields = {key: int(value) for key, value in (("seed", seed), ("step", step)) if value is not None}
        if not all(0 <= value < 2**64 for value in fields.values()):
            raise UsageError("`seed` and `step` must be whole numbers from 0 to 2**64 - 1.")
        suite = self._assembly.suite
        return suite.complete_sample(
            Sample(sample_id=name, suite=suite.name, loop=loop, seed=fields.get("seed"), step=fields.get("step"))
        )


def _video(frames: Any, fps: float, role: str) -> str:
    return in_memory(f"<{role}>", ArrayVideo(Frames(frames, role), fps, f"<{role}>"))


def _array(value: Any, role: str) -> Any:
    array = as_array(value, role)
    # Depth may have an axis for its one channel.
    return (
        array
        if role == "depth" and array.ndim == 4 and len(array) > 1
        else without_batch(array, 4 if role == "depth" and array.ndim > 4 else 3, role)
    )
