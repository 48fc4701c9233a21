"""The records that a scorer has gathered, by itself or from other ranks."""

import itertools
import uuid
from collections.abc import Iterator

import msgspec
from msgspec import Raw

from worldatlas_eval.core.records import Record
from worldatlas_eval.core.sample import variant_name


class Tally:
    """A sample with an id counts once, by its latest record. Each one without an id is a sample of its own."""

    def __init__(self) -> None:
        self._named: dict[str, Record[Raw]] = {}
        # By a random key, because every rank makes up the same ids.
        self._unnamed: dict[uuid.UUID, Record[Raw]] = {}
        self.runtimes: set[tuple[str, str]] = set()

    def __len__(self) -> int:
        return len(self._named) + len(self._unnamed)

    def add(self, record: Record[Raw], is_named: bool) -> None:
        if is_named:
            self._named[record.sample_id] = record
        else:
            self._unnamed[uuid.uuid4()] = record

    def update(self, other: "Tally") -> None:
        self._named |= other._named
        self._unnamed |= other._unnamed
        self.runtimes |= other.runtimes

    def records(self) -> list[Record[Raw]]:
        """No two have one id."""
        records, names = dict(self._named), _made_up_names()
        for record in self._unnamed.values():
            name = next(one for one in names if variant_name(one, record.seed) not in records)
            sample_id = variant_name(name, record.seed)
            records[sample_id] = msgspec.structs.replace(record, sample_id=sample_id)
        return list(records.values())


def made_up_name(number: int) -> str:
    return f"sample-{number:04d}"


def _made_up_names() -> Iterator[str]:
    return map(made_up_name, itertools.count())
