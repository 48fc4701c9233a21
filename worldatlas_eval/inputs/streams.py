"""Metrics that see a video's frames one by one. They share the one pass, and only a few frames are held at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from worldatlas_eval.core.arrays import Array, Image
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Metric, Score
from worldatlas_eval.core.registry import dependencies
from worldatlas_eval.inputs.pairing import PAIRING
from worldatlas_eval.inputs.reference import REFERENCE
from worldatlas_eval.inputs.video import FRAME_PASS, VIDEO
from worldatlas_eval.readers.frames import Frame
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.rollout.analysis import RolloutAnalysis, Undeclared

Value = TypeVar("Value")
# Enough frames to keep a few threads or a GPU busy, and few enough for 4K video to fit in memory.
BATCH = 8


@dataclass
class _Decoded:
    frame: Frame
    reference: Frame | None
    measured: dict[Hashable, Any] = field(default_factory=dict)  # shared by every metric that sees the frame


class StreamFrame:
    """One frame, as a streaming metric sees it."""

    def __init__(self, number: int, decoded: _Decoded, rollout: RolloutAnalysis, batch: list["StreamFrame"]) -> None:
        self.number, self.seconds, self.size = number, number / rollout[VIDEO].fps, decoded.frame.size
        self._decoded, self._rollout, self._batch = decoded, rollout, batch

    def rgb(self) -> Image:
        """(height, width, 3), 8-bit."""
        return self._decoded.frame.rgb()

    def small(self, size: tuple[int, int]) -> Image:
        """At (width, height). This is quicker than shrinking `rgb`."""
        return self._decoded.frame.small(size)

    @property
    def reference(self) -> Frame:
        """The reference's frame of the same moment, which has `rgb`, `small` and `size` too."""
        if not self._decoded.reference or not self._rollout[REFERENCE]:
            raise Undeclared("A frame's `reference` is read. Add 'reference' to the metric's `needs`")
        return self._decoded.reference

    def measured(self, measure: Callable[["StreamFrame"], Value]) -> Value:
        """`measure(self)`. It is run on several frames side by side, and once for all metrics that use it."""
        return self._for_batch(measure, lambda frames: self._rollout.resources.map(measure, frames))

    def features(self, network: str, picture: Callable[["StreamFrame"], Any] = rgb) -> Array:
        """What the network makes of this frame, or of the `picture` that is made of it."""
        self._rollout.require_network(network)
        return self._for_batch((network, picture), lambda frames: self._rollout.features(network, picture, frames))

    def _for_batch(self, key: Hashable, compute: Callable[[Sequence["StreamFrame"]], Sequence[Value]]) -> Value:
        if key not in self._decoded.measured:
            lacking = [one for one in self._batch if one.number >= self.number and key not in one._decoded.measured]
            for one, value in zip(lacking, compute(lacking), strict=True):
                one._decoded.measured[key] = value
        found: Value = self._decoded.measured[key]
        return found


class StreamingMetric(ABC):
    """Subclass this and decorate it with `metric`. docs/api.md has an example."""

    def __init__(self, rollout: RolloutAnalysis, settings: Any) -> None:
        self.rollout, self.settings = rollout, settings

    def frames(self) -> Iterable[int] | None:
        """The numbers of the frames to see. None stands for all or, with a reference, all that it has too."""
        return None

    @abstractmethod
    def update(self, frame: StreamFrame) -> None:
        """Called for each frame, in order."""

    @abstractmethod
    def compute(self) -> Score: ...


class _Listener:
    """One streaming metric. Its failure leaves the others standing."""

    def __init__(self, metric: Metric, rollout: RolloutAnalysis) -> None:
        self._metric, self.rollout = metric, rollout
        self.error: Exception | None = None
        self.waiting: dict[int, _Decoded] = {}
        self.state: StreamingMetric = metric.compute(rollout, rollout.settings)
        self.is_paired = PAIRING in dependencies(metric).needed
        every = rollout[PAIRING].frames.tolist() if self.is_paired else range(rollout[VIDEO].frame_count)
        chosen = self.state.frames()
        self.numbers = frozenset(every) if chosen is None else frozenset(every).intersection(map(int, chosen))
        self._has_started = False

    def restart(self) -> None:
        if self._has_started:
            self.state = self._metric.compute(self.rollout, self.rollout.settings)
        self.error, self.waiting, self._has_started = None, {}, True

    def flush(self) -> None:
        batch: list[StreamFrame] = []
        batch += [StreamFrame(number, one, self.rollout, batch) for number, one in self.waiting.items()]
        self.waiting, self.rollout.is_in_pass = {}, True
        try:
            for frame in batch:
                self.state.update(frame)
        except Exception as error:
            self.error = error
        self.rollout.is_in_pass = False
        batch.clear()  # its frames refer to it, and would otherwise wait for the garbage collector


class _Consumer:
    """Feeds the listeners that are paired with the reference, or those that are not."""

    def __init__(self, rollout: RolloutAnalysis, listeners: Sequence[_Listener], is_paired: bool) -> None:
        self._rollout, self._listeners = rollout, listeners
        self._pairing = rollout[PAIRING] if is_paired else None
        wanted = frozenset().union(*(one.numbers for one in listeners))
        # Every paired frame is decoded whatever is measured, so that damage costs every metric alike.
        self.numbers = frozenset(self._pairing.frames.tolist()) if self._pairing else wanted
        self._last = max(self.numbers, default=None)
        self._references: Iterator[Frame] | None = None

    def begin(self) -> None:
        for listener in self._listeners:
            listener.restart()
        if self._pairing:
            every = self._rollout[REFERENCE][VIDEO].all_frames()
            is_paired = np.bincount(self._pairing.reference_frames)
            self._references = (frame for paired, frame in zip(is_paired, every, strict=False) if paired)

    def take(self, number: int, frame: Frame) -> None:
        decoded = _Decoded(frame, next(self._references, None) if self._references else None)
        if self._references and not decoded.reference:
            path = self._rollout[REFERENCE][VIDEO].path
            raise invalid(path, "the video is damaged: not all of its frames decode.")
        for listener in self._listeners:
            if number in listener.numbers and not listener.error:
                listener.waiting[number] = decoded
            if len(listener.waiting) >= BATCH or number == self._last:
                listener.flush()


class Streams:
    """Making this announces the frames of all the metrics, each of which comes with its view of the rollout."""

    def __init__(self, rollout: RolloutAnalysis, views: Mapping[Metric, RolloutAnalysis]) -> None:
        self._rollout = rollout
        self._listeners: dict[Metric, _Listener] = {}
        self._errors: dict[Metric, Exception] = {}
        for metric, view in views.items():
            try:
                self._listeners[metric] = _Listener(metric, view)
            except Exception as error:
                self._errors[metric] = error
        self._consumers = {
            is_paired: _Consumer(rollout, alike, is_paired)
            for is_paired in (False, True)
            if (alike := [one for one in self._listeners.values() if one.is_paired == is_paired])
        }
        for consumer in self._consumers.values():
            rollout[FRAME_PASS].announce(consumer)

    def score(self, metric: Metric) -> Score:
        if metric in self._errors:
            raise self._errors[metric]
        listener = self._listeners[metric]
        if not listener.numbers:
            raise NotApplicable(
                "too_few_frames", f"{self._rollout[VIDEO].path} has none of the frames that it asks for."
            )
        self._rollout[FRAME_PASS].feed(self._consumers[listener.is_paired])
        if listener.error:
            raise listener.error
        return listener.state.compute()
