"""Finished work: one checksummed file for each rollout, holding each metric's outcomes by recipe."""

from collections.abc import Mapping

import msgspec

from worldatlas_eval.metrics import all_metrics
from worldatlas_eval.outdir import CacheFile, OutDir, short_hash
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.run.identity import Identity
from worldatlas_eval.run.outcome import Outcome


class Entry(msgspec.Struct, frozen=True, gc=False):
    """Outcomes made from exactly these inputs. Those under other settings stay, so going back costs nothing."""

    identity: Identity
    outcomes: dict[str, dict[str, Outcome]]

    def get(self, metric: str, key: str) -> Outcome | None:
        return self.outcomes.get(metric, {}).get(key)

    def at(self, files: RolloutFiles) -> "Entry":
        """The entry for a rollout that may have moved. Reasons that name the old folder do not follow it."""
        if (old := self.identity.files).video == files.video:
            return self
        kept = {
            name: {key: one for key, one in by_key.items() if not (one.reason and old.folder in one.reason.message)}
            for name, by_key in self.outcomes.items()
        }
        return Entry(self.identity, kept)


def carried_over(entry: Entry | None, identity: Identity) -> Entry:
    """The part of an entry that still holds for these inputs."""
    if entry is None:
        return Entry(identity, {})
    outcomes = entry.at(identity.files).outcomes
    known = all_metrics()
    holding = (name for name in outcomes if entry.identity.same_inputs(identity, known.get(name)))
    return Entry(identity, {name: outcomes[name] for name in holding})


class Cache:
    def __init__(self, out: OutDir, model: str) -> None:
        self._out, self._model = out, model

    def file(self, sample_id: str) -> CacheFile:
        return CacheFile(self._out, f"rollouts/{self._model}/{short_hash(sample_id)}")

    def load(self, sample_id: str) -> Entry | None:
        return self.file(sample_id).read(Entry)

    def store(
        self, sample_id: str, identity: Identity, outcomes: Mapping[str, Outcome], keys: Mapping[str, str]
    ) -> None:
        """Adds outcomes to those that are there, which another run may have just written."""
        with self._out.locked(f"{self._model}/cache"):
            entry = carried_over(self.load(sample_id), identity)
            for name, outcome in outcomes.items():
                earlier = entry.get(name, keys[name])
                if not (outcome.transient and earlier and not earlier.transient):
                    entry.outcomes.setdefault(name, {})[keys[name]] = outcome
            self.file(sample_id).write(entry)
