"""What an input declares about itself. An input is anything derived from a rollout, such as its track or its depth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from worldatlas_eval.core.settings import Settings

Value = TypeVar("Value")
# A rollout's analysis. Its class lies above this package.
Analysis: TypeAlias = Any
# An input, its name, or a word that stands for several. A word may end in " if any".
Need: TypeAlias = "Input[Any] | str"
# Files that the cache watches together. The last is the manifest row.
FileGroup: TypeAlias = Literal["video", "sidecars", "command", "clouds", "reference", "sample"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Reader:
    """A metric or an input. It can read only what it declares here, and what that declares in turn."""

    name: str
    needs: tuple[Need, ...] = ()
    may_use: tuple[Need, ...] = ()  # read only in some cases, so `check` does not ask for them
    settings: type[Settings] | tuple[str, ...] | None = ()  # None stands for all
    networks: tuple[str, ...] | Callable[[Any], tuple[str, ...]] = ()
    revision: int = 1
    suite: str | None = None

    def own_networks(self, settings: Settings) -> tuple[str, ...]:
        return self.networks(settings) if callable(self.networks) else tuple(self.networks)


@dataclass(frozen=True, kw_only=True, eq=False)
class Source(Reader, Generic[Value]):
    """One way to make an input. Every callback is given the rollout's analysis."""

    make: Callable[[Analysis], Value]
    files: tuple[FileGroup, ...] = ()  # those that it opens itself
    estimated: bool = False  # a score that rests on it is experimental
    checked: bool = True  # whether it is quick enough for `wa-eval check` to make
    announce: Callable[[Analysis], object] | None = None  # tells the one pass which frames it will want
    vet: Callable[[Analysis], object] | None = None  # raises if no score may rest on it
    details: Callable[[Analysis], dict[str, Any]] | None = None  # added to those of each metric that needs it
    # From the one shared value and a reader's analysis to what that reader is given.
    hand_over: Callable[[Value, Analysis], Value] | None = None
    # A msgspec type under which the value is kept in the cache.
    stored_as: type[Value] | None = None
    stored_with: FileGroup | None = None  # if it rests on only these of the files that it may read


@dataclass(frozen=True, kw_only=True, eq=False)
class Input(Source[Value]):
    """An input with its usual source."""

    word: str | None = None  # the word in `needs` that stands for it, among others
    sidecar: str | None = None  # the kind of file which, if the rollout has one, wins over any estimator


@dataclass(frozen=True, kw_only=True, eq=False)
class Estimator(Source[Value]):
    """Another source of an input, which is used if the setting `estimators` names it."""

    of: str
    estimated: bool = True
    checked: bool = False
