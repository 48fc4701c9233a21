"""All that a metric or an input rests on. Cache keys, the protocol, the frame pass and `check` follow from this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from worldatlas_eval.core.errors import UsageError, unknown_name
from worldatlas_eval.core.inputs import FileGroup, Input, Need, Reader, Source
from worldatlas_eval.core.settings import Settings

OPTIONAL = " if any"


@dataclass(frozen=True)
class Dependencies:
    reader: Reader
    needed: Mapping[Input[Any], Source[Any]]  # through `needs` alone, each after those that it needs
    readable: Mapping[Input[Any], Source[Any]]  # through `may_use` too

    @property
    def readers(self) -> list[Reader]:
        return [self.reader, *self.readable.values()]

    @property
    def files(self) -> tuple[FileGroup, ...]:
        return tuple(sorted({group for one in self.readers if isinstance(one, Source) for group in one.files}))

    @cached_property
    def words(self) -> list[str]:
        """What it needs, in the words that users know."""
        needed = dict.fromkeys(one.word for one in self.needed if one.word)
        optional = dict.fromkeys(one.word for one in self.readable if one.word and one.word not in needed)
        return [*needed, *(word + OPTIONAL for word in optional)]

    def networks(self, settings: Settings) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for one in self.readers for name in one.own_networks(settings)))


def resolve(reader: Reader, inputs: Mapping[str, Input[Any]], chosen: Mapping[str, Source[Any]]) -> Dependencies:
    """`chosen` has, by an input's name, the source that stands in for its usual one."""

    def reached(through_may_use: bool) -> dict[Input[Any], Source[Any]]:
        found: dict[Input[Any], Source[Any]] = {}

        def visit(user: Reader, trail: Sequence[Input[Any]]) -> None:
            for one in _named_by(user, inputs, through_may_use):
                if one in trail:
                    raise UsageError(f"The input '{one.name}' needs itself, through '{user.name}'.")
                if one not in found:
                    source = chosen.get(one.name, one)
                    visit(source, [*trail, one])
                    found[one] = source

        visit(reader, [])
        return found

    return Dependencies(reader, reached(through_may_use=False), reached(through_may_use=True))


def _named_by(user: Reader, inputs: Mapping[str, Input[Any]], with_optional: bool) -> Iterator[Input[Any]]:
    for need in (*user.needs, *(user.may_use if with_optional else ())):
        if with_optional or not (isinstance(need, str) and need.endswith(OPTIONAL)):
            yield from _meant_by(need, user, inputs)


def _meant_by(need: Need, user: Reader, inputs: Mapping[str, Input[Any]]) -> list[Input[Any]]:
    if isinstance(need, Input):
        return [need]
    word = need.removesuffix(OPTIONAL)
    # A word does not bring another suite's inputs, or that suite's settings would enter this one's protocol.
    meant = [
        one for one in inputs.values() if one.name == word or (one.word == word and one.suite in (None, user.suite))
    ]
    if not meant:
        known = {*inputs, *(one.word for one in inputs.values() if one.word)}
        raise UsageError(f"In the needs of {user.name}: {unknown_name('input', word, sorted(known))}")
    return meant
