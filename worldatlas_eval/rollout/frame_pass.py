"""The one pass over a rollout's frames. Consumers say which frames they want, and each keeps only what it needs."""

import logging
import threading
import time
from collections.abc import Collection, Sequence
from typing import Protocol

from worldatlas_eval.core.arrays import Image
from worldatlas_eval.readers.frames import Frame, FrameSource

_log = logging.getLogger(__name__)


class FrameConsumer(Protocol):
    @property
    def numbers(self) -> Collection[int]: ...

    def begin(self) -> None:
        """Forgets any frames taken so far: a pass that meets trouble starts again."""

    def take(self, number: int, frame: Frame) -> None:
        """Called for each of `numbers`, in rising order."""


class KeptFrames:
    """A few frames, at full size."""

    def __init__(self, numbers: Collection[int]) -> None:
        self.numbers = numbers
        self.frames: dict[int, Frame] = {}

    def begin(self) -> None:
        self.frames = {}

    def take(self, number: int, frame: Frame) -> None:
        self.frames[number] = frame


class SmallFrames:
    def __init__(self, numbers: Collection[int], size: tuple[int, int]) -> None:
        self.numbers, self._size = numbers, size
        self.pictures: dict[int, Image] = {}

    def begin(self) -> None:
        self.pictures = {}

    def take(self, number: int, frame: Frame) -> None:
        self.pictures[number] = frame.small(self._size)


class FramePass:
    def __init__(self, source: FrameSource) -> None:
        self._source = source
        self._announced: list[FrameConsumer] = []
        self._fed: list[FrameConsumer] = []
        self._playing = threading.RLock()
        self._is_playing = False

    def announce(self, consumer: FrameConsumer) -> None:
        """Adds the consumer to the next pass."""
        self._announced.append(consumer)

    def feed(self, consumer: FrameConsumer) -> None:
        """Returns once the consumer has had its frames. The first to ask plays them to all that are announced."""
        with self._playing:
            if consumer in self._fed:
                return
            if self._is_playing:
                raise RuntimeError("Frames were asked for in the midst of a pass. Read such inputs before it starts.")
            others = [other for other in dict.fromkeys(self._announced) if other not in (consumer, *self._fed)]
            self._announced = []
            try:
                self._play([consumer, *others])
            except Exception:
                if not others:
                    raise
                # The fault may lie in another's frames, and a result must not depend on what else is scored.
                self._play([consumer])

    def _play(self, consumers: Sequence[FrameConsumer]) -> None:
        wanted = [(frozenset(consumer.numbers), consumer) for consumer in consumers]

        def begin() -> None:
            for consumer in consumers:
                consumer.begin()

        def take(number: int, frame: Frame) -> None:
            for numbers, consumer in wanted:
                if number in numbers:
                    consumer.take(number, frame)

        started, union = time.perf_counter(), frozenset().union(*(numbers for numbers, _ in wanted))
        self._is_playing = True
        try:
            self._source.play(union, begin, take)
        finally:
            self._is_playing = False
        self._fed += consumers
        _log.debug(
            "%s: one pass over %d frames took %.2f s", self._source.path, len(union), time.perf_counter() - started
        )
