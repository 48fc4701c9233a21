"""Finished work: one file for each rollout, holding each metric's outcomes under the keys of what made them."""

from collections.abc import Callable, Mapping

import msgspec

from worldatlas_eval.core.errors import BROKEN_INPUT
from worldatlas_eval.core.outdir import CacheFile, OutDir, short_hash
from worldatlas_eval.core.records import Reason
from worldatlas_eval.readers.guard import readers_fingerprint
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.rollout.identity import Identity, Key
from worldatlas_eval.rollout.outcome import Outcome

# So that a night on which a disk was away, or a run with other settings, costs no rescoring afterwards.
OUTCOMES_KEPT = 4


class Entry(msgspec.Struct, frozen=True, gc=False):
    identity: Identity  # the inputs as they were last seen
    outcomes: dict[str, dict[str, Outcome]]  # by metric and key, oldest first
    readers: str = ""  # the fingerprint of the code that read the files

    def current(self, identity: Identity, keys: Mapping[str, Key]) -> dict[str, Outcome]:
        """The outcomes that hold for these inputs and cache keys."""
        stored = ((name, self.outcomes[name]) for name in keys if name in self.outcomes)
        return {name: found for name, by_key in stored if (found := by_key.get(identity.key(keys[name])))}

    def forget(self, doubtful: Callable[[Reason], bool]) -> None:
        for by_key in self.outcomes.values():
            for key in [key for key, one in by_key.items() if one.reason and doubtful(one.reason)]:
                del by_key[key]

    def lasting_keys(self) -> frozenset[str]:
        return frozenset(key for by_key in self.outcomes.values() for key, one in by_key.items() if not one.transient)


class Cache:
    def __init__(self, out: OutDir, model: str) -> None:
        self._out, self._model = out, model

    @staticmethod
    def readers() -> str:
        """The fingerprint of the code that reads files now."""
        return readers_fingerprint()

    def file(self, sample_id: str) -> CacheFile:
        return CacheFile(self._out, f"rollouts/{self._model}/{short_hash(sample_id)}")

    def load(self, sample_id: str, files: RolloutFiles) -> Entry | None:
        entry = self.file(sample_id).read(Entry)
        if entry and (old := entry.identity.files).video != files.video:
            # Reasons that name the old folder do not follow a rollout that has moved.
            entry.forget(lambda reason: old.folder in reason.message)
        if entry and entry.readers != self.readers():
            # A file that other code called broken may have met a bug that has since been mended.
            entry.forget(lambda reason: reason.code in BROKEN_INPUT)
        return entry

    def store(self, sample_id: str, identity: Identity, new: Mapping[str, Outcome], keys: Mapping[str, Key]) -> Entry:
        """Adds outcomes to those that are there, which another run may have just written."""
        with self._out.locked(f"{self._model}/cache"):
            earlier = self.load(sample_id, identity.files)
            entry = Entry(identity, earlier.outcomes if earlier else {}, self.readers())
            for name, outcome in new.items():
                key = identity.key(keys[name])
                kept = {other: one for other, one in entry.outcomes.get(name, {}).items() if not one.transient}
                if not (outcome.transient and key in kept):
                    kept.pop(key, None)
                    kept[key] = outcome
                entry.outcomes[name] = dict(list(kept.items())[-OUTCOMES_KEPT:])
            self.file(sample_id).write(entry)
        return entry
