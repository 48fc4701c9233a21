"""Shares out cores and scratch memory, so that every core has one job and none has two."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# On two cores this allows SIFT on one 720p frame or two 480p ones, which keeps a whole run under 1.5 GB.
SCRATCH_BYTES_PER_CORE = 2**27


@dataclass
class Lease:
    """What one rollout holds, beyond its own core, for a stage that can use several."""

    extra_cores: int = 0
    scratch_bytes: int = 0


class Cores:
    """Rollouts go first. Network batches are small and fill whatever time the rollouts leave."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._scratch_budget, self._scratch_used = count * SCRATCH_BYTES_PER_CORE, 0
        self._rollouts_waiting = 0
        self._changed = threading.Condition()

    @contextmanager
    def for_rollout(self) -> Iterator[None]:
        self._take_first()
        try:
            yield
        finally:
            self._give(1)

    @contextmanager
    def for_batch(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._free and not self._rollouts_waiting)
            self._free -= 1
        try:
            yield
        finally:
            self._give(1)

    @contextmanager
    def lent(self) -> Iterator[None]:
        """A rollout that waits lets others use its core."""
        self._give(1)
        try:
            yield
        finally:
            self._take_first()

    def renew(self, lease: Lease, items: int, scratch_per_item: int) -> tuple[int, int]:
        """How many cores a rollout may use for the next few of a stage's items, and on how many items at once."""
        with self._changed:
            if scratch_per_item and not lease.scratch_bytes:
                self._reserve(lease, scratch_per_item)
            extra = max(min(items - 1, lease.extra_cores + self._free - self._rollouts_waiting), 0)
            self._give(lease.extra_cores - extra)
            room = lease.scratch_bytes + max(self._scratch_budget - self._scratch_used, 0)
            at_once = min(1 + extra, room // scratch_per_item) if scratch_per_item else 1 + extra
            growth = max(at_once * scratch_per_item - lease.scratch_bytes, 0)
            self._scratch_used += growth
            lease.extra_cores, lease.scratch_bytes = extra, lease.scratch_bytes + growth
            return 1 + extra, at_once

    def end(self, lease: Lease) -> None:
        with self._changed:
            self._scratch_used -= lease.scratch_bytes
            self._give(lease.extra_cores)
            lease.extra_cores = lease.scratch_bytes = 0

    def _reserve(self, lease: Lease, scratch: int) -> None:
        with self.lent():
            # A stage larger than the whole budget runs alone.
            self._changed.wait_for(
                lambda: not self._scratch_used or self._scratch_used + scratch <= self._scratch_budget
            )
            self._scratch_used += scratch
            lease.scratch_bytes = scratch

    def _take_first(self) -> None:
        with self._changed:
            self._rollouts_waiting += 1
            self._changed.wait_for(lambda: self._free)
            self._rollouts_waiting -= 1
            self._give(-1)

    def _give(self, count: int) -> None:
        with self._changed:
            self._free += count
            self._changed.notify_all()
