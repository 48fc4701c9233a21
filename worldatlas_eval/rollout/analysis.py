"""A rollout's inputs. Each is made on first use and once, and is given only to those that declared it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, make_dataclass
from functools import cache
from typing import Any, TypeVar

from worldatlas_eval.core.arrays import Array
from worldatlas_eval.core.inputs import Input, Reader, Source
from worldatlas_eval.core.outdir import CacheFile, OutputError
from worldatlas_eval.core.registry import (
    all_estimators,
    all_inputs,
    all_networks,
    dependencies,
    estimators_for,
    settings_keys,
)
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.rollout.memo import Memo
from worldatlas_eval.rollout.resources import Resources

Value = TypeVar("Value")
Item = TypeVar("Item")


class Undeclared(Exception):
    """A bug in a metric or an input. The cache would keep its score after what it read had changed."""


@dataclass(frozen=True)
class Workspace:
    """One rollout, and the inputs that have been made of it so far."""

    files: RolloutFiles
    sample: Sample
    settings: Settings
    resources: Resources
    stored: Mapping[str, CacheFile] = field(default_factory=dict)  # where inputs are kept, by name
    known: Mapping[Input[Any], Any] = field(default_factory=dict)  # inputs that need not be made
    made: Memo = field(default_factory=Memo)


class RolloutAnalysis:
    """One reader's view of a rollout. Without a reader, everything may be read.

    `rollout[TRACK]` and `rollout.track` are the same input. Either raises NotApplicable if it is absent or broken.
    """

    def __init__(self, workspace: Workspace, reader: Reader | None = None) -> None:
        self._workspace, self._reader = workspace, reader
        self.files, self.sample, self.resources = workspace.files, workspace.sample, workspace.resources
        self._estimators = estimators_for(workspace.files, workspace.settings)
        self._dependencies = dependencies(reader, self._estimators) if reader else None
        self.settings: Any = workspace.settings
        if reader and reader.settings is not None:
            keys = ("estimators", *settings_keys(reader, self._estimators))
            self.settings = _settings_with_only(keys)(**{key: getattr(workspace.settings, key) for key in keys})
        self.rests_on_estimate = False  # whether anything that has been read so far does
        self.is_in_pass = False  # making an input may need the pass, and would then wait for ever

    def __getitem__(self, wanted: Input[Value]) -> Value:
        source = self._source_of(wanted)
        if self.is_in_pass and wanted not in self._workspace.made:
            raise RuntimeError(f"'{wanted.name}' is first read in `update`. Read it in `__init__`.")
        value, estimated = self._workspace.made.get(wanted, lambda: self._make(wanted, source))
        self.rests_on_estimate |= estimated
        return source.hand_over(value, self) if source.hand_over else value

    def __getattr__(self, name: str) -> Any:
        if name not in all_inputs():
            raise AttributeError(f"A rollout has no input named '{name}'.")
        return self[all_inputs()[name]]

    def is_estimated(self, wanted: Input[Any]) -> bool:
        """Whether an estimator stands in for the input's usual source."""
        return self._source_of(wanted) is not wanted

    def announce(self, wanted: Input[Any]) -> None:
        """Tells the one pass which frames the input will want. Raises if it is plain already that it is absent."""
        if wanted not in self._workspace.known:
            for source in self._with_needs(wanted):
                if source.announce:
                    source.announce(self.as_seen_by(source))

    def vet(self, wanted: Input[Any]) -> None:
        """Raises if no score may rest on the input, or on one that it needs."""
        for source in self._with_needs(wanted):
            if source.vet:
                source.vet(self.as_seen_by(source))

    def features(self, network: str, frame_of: Callable[[Item], Any], items: Sequence[Item]) -> list[Array]:
        """What the network makes of each item's frame."""
        self.require_network(network)
        found, settings = all_networks()[network], self._workspace.settings
        model = self.resources.model(found, settings)
        return self.resources.features(found, model, lambda item: found.prepare(frame_of(item), self.settings), items)

    def require_network(self, network: str) -> None:
        if self._dependencies and network not in self._dependencies.networks(self._workspace.settings):
            raise Undeclared(f"{self._dependencies.reader.name} runs '{network}', which is not in its `networks`")

    def as_seen_by(self, reader: Reader | None) -> "RolloutAnalysis":
        return RolloutAnalysis(self._workspace, reader)

    def of_other(self, other: "RolloutAnalysis") -> "RolloutAnalysis":
        """Another rollout, such as the reference, of which this reader may read the same."""
        return other.as_seen_by(self._reader)

    def beside(self, files: RolloutFiles, **changes: Any) -> "RolloutAnalysis":
        """A new analysis, of other files under changed settings."""
        settings = self._workspace.settings
        changed = type(settings)(**vars(settings) | changes)
        return RolloutAnalysis(Workspace(files, self.sample, changed, self.resources))

    def _with_needs(self, wanted: Input[Any]) -> list[Source[Any]]:
        source = self._source_of(wanted)
        return [*dependencies(source, self._estimators).needed.values(), source]

    def _source_of(self, wanted: Input[Value]) -> Source[Value]:
        # An input's hooks, such as its `details`, may read the input itself.
        if not self._dependencies or wanted is self._reader:
            chosen = (all_estimators()[name] for name in self._estimators)
            return next((one for one in chosen if one.of == wanted.name), wanted)
        if wanted not in self._dependencies.readable:
            name = wanted.word or wanted.name
            raise Undeclared(f"{self._dependencies.reader.name} reads '{wanted.name}'. Add '{name}' to its `needs`")
        return self._dependencies.readable[wanted]

    def _make(self, wanted: Input[Value], source: Source[Value]) -> tuple[Value, bool]:
        if wanted in self._workspace.known:
            return self._workspace.known[wanted], source.estimated
        file = self._workspace.stored.get(source.name)
        if file and source.stored_as and (kept := file.read(source.stored_as)) is not None:
            return kept, any(one.estimated for one in self._with_needs(wanted))
        view = self.as_seen_by(source)
        value = source.make(view)
        if file:
            with suppress(OutputError):  # a cluster's workers may not be able to write to OUT
                file.write(value)
        return value, source.estimated or view.rests_on_estimate


@cache
def _settings_with_only(keys: tuple[str, ...]) -> type[Settings]:
    def refuse(self: Settings, key: str) -> None:
        raise AttributeError(f"The setting '{key}' is read, and is not among the `settings` that were declared.")

    namespace = {"__getattr__": refuse, "__post_init__": lambda self: None}
    return make_dataclass("DeclaredSettings", keys, namespace=namespace, frozen=True, kw_only=True)
