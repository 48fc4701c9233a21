"""Finished work: one checksummed file for each rollout, holding each metric's outcomes by recipe."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

from worldatlas_eval.metrics import all_metrics
from worldatlas_eval.outdir import OutDir, short_hash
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


_decode = msgspec.msgpack.Decoder(Entry).decode


class Cache:
    def __init__(self, out: OutDir, model: str) -> None:
        self._out, self._model = out, model
        self._folder = str(out.cache / "rollouts" / model)

    def _path(self, sample_id: str) -> str:
        return f"{self._folder}/{short_hash(sample_id)}"

    def load(self, sample_id: str) -> Entry | None:
        """None if the entry is absent, damaged or from a release that stored it otherwise."""
        try:
            with open(self._path(sample_id), "rb", buffering=0) as file:
                content = memoryview(file.readall())
            return _decode(content[4:]) if content[:4] == _checksum(content[4:]) else None
        except (OSError, msgspec.DecodeError):
            return None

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
            content = msgspec.msgpack.encode(entry)
            self._out.write({Path(self._path(sample_id)): _checksum(content) + content}, durable=False)


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)
