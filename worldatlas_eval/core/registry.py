"""The suites, metrics, inputs and networks: ours, and those that other packages' entry points add."""

import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import Any, TypeVar

from typing_extensions import Unpack

from worldatlas_eval.core.dependencies import Dependencies, resolve
from worldatlas_eval.core.errors import UsageError, unknown_name
from worldatlas_eval.core.inputs import Estimator, Input, Reader
from worldatlas_eval.core.metric import Metric, MetricKeywords
from worldatlas_eval.core.network import Network
from worldatlas_eval.core.sample import DEFAULT_SUITE
from worldatlas_eval.core.settings import Settings, combined, keys_of, values_of
from worldatlas_eval.core.suite import Suite

ENTRY_POINT_GROUPS = tuple(f"worldatlas_eval.{kind}" for kind in ("networks", "inputs", "suites", "metrics"))

Entry = TypeVar("Entry", bound=Metric | Input[Any] | Estimator[Any] | Network | Suite)
Compute = TypeVar("Compute", bound=Callable[[Any, Any], Any])
_REGISTERED: dict[type, dict[str, Any]] = {kind: {} for kind in (Metric, Input, Estimator, Network, Suite)}


def register(entry: Entry) -> Entry:
    if _REGISTERED[type(entry)].setdefault(entry.name, entry) is not entry:
        raise UsageError(f"Two {type(entry).__name__.lower()}s are named '{entry.name}'.")
    return entry


def metric(
    name: str, *, backend: str | Callable[[Any], str], uses_dino: bool = False, **keywords: Unpack[MetricKeywords]
) -> Callable[[Compute], Compute]:
    """Registers a function, or a subclass of StreamingMetric, as a metric.

    `uses_dino=True` is short for `networks=("dino",)`.
    """
    keywords.setdefault("title", name)
    if uses_dino:
        keywords.setdefault("networks", ("dino",))

    def registered(compute: Compute) -> Compute:
        if streams := hasattr(compute, "update"):
            keywords.setdefault("needs", ("frames",))
        register(Metric(name=name, compute=compute, streams=streams, backend=backend, **keywords))
        return compute

    return registered


@cache
def _import_everything() -> None:
    # A network is declared in its folder's __init__.py. The modules beside that import torch.
    networks, *whole = (importlib.import_module(f"worldatlas_eval.{name}") for name in ("networks", "inputs", "suites"))
    modules = [found for found in pkgutil.iter_modules(networks.__path__, f"{networks.__name__}.") if found.ispkg]
    modules += [found for one in whole for found in pkgutil.walk_packages(one.__path__, f"{one.__name__}.")]
    for module in modules:
        importlib.import_module(module.name)
    installed = entry_points()
    for entry_point in (found for group in ENTRY_POINT_GROUPS for found in installed.select(group=group)):
        try:
            entry_point.load()
        except Exception as error:
            raise UsageError(f"The plug-in {entry_point.value} cannot be loaded: {error}") from error


@cache
def all_metrics() -> dict[str, Metric]:
    _import_everything()
    return dict(sorted(_REGISTERED[Metric].items(), key=lambda item: (item[1].position, item[0])))


def all_networks() -> dict[str, Network]:
    _import_everything()
    return _REGISTERED[Network]


def all_inputs() -> dict[str, Input[Any]]:
    _import_everything()
    return _REGISTERED[Input]


def all_estimators() -> dict[str, Estimator[Any]]:
    _import_everything()
    return _REGISTERED[Estimator]


def estimators_for(files: object, settings: Settings) -> tuple[str, ...]:
    """The estimators that the settings name, less those whose input the rollout's files give."""

    def is_given(name: str) -> bool:
        sidecar = all_inputs()[all_estimators()[name].of].sidecar
        return bool(sidecar and getattr(files, sidecar))

    return tuple(name for name in settings.estimators if name in all_estimators() and not is_given(name))


def estimates_poses(files: object, settings: Settings) -> bool:
    return any(all_estimators()[name].of == "track" for name in estimators_for(files, settings))


@cache
def dependencies(reader: Reader, estimators: tuple[str, ...] = ()) -> Dependencies:
    chosen = (all_estimators()[name] for name in estimators)
    return resolve(reader, all_inputs(), {one.of: one for one in chosen})


def networks_of(metric: Metric, settings: Settings, files: object = None) -> tuple[str, ...]:
    """Those that it runs on a rollout with these files or, without any, on some rollout."""
    estimators = settings.estimators if files is None else estimators_for(files, settings)
    return dependencies(metric, estimators).networks(settings)


def all_suites() -> dict[str, Suite]:
    _import_everything()
    return _REGISTERED[Suite]


def suite_named(name: str) -> Suite:
    if name not in all_suites():
        raise UsageError(unknown_name("suite", name, all_suites()))
    return all_suites()[name]


def metrics_of(suite: str) -> dict[str, Metric]:
    return {name: found for name, found in all_metrics().items() if found.suite == suite_named(suite).name}


def full_name(name: object, known: Iterable[str] | None = None) -> str:
    """A metric's name, in which a prefix such as `memory_` may be left out."""
    names = all_metrics() if known is None else known
    spellings = {
        spelling: full for full in names for spelling in (re.sub("^(memory|reference|camera)_", "", full), full)
    }
    if name not in spellings:
        raise UsageError(unknown_name("metric", name, sorted(spellings, key=len)))
    return spellings[str(name)]


def select_metrics(names: str | Iterable[str] | None, suite: str = DEFAULT_SUITE) -> list[Metric]:
    """The suite's named metrics in the registry's order, or all that can run here."""
    known = metrics_of(suite)
    if names is None:
        return [one for one in known.values() if not one.package or find_spec(one.package)]
    asked = names.replace(",", " ").split() if isinstance(names, str) else list(names)
    # `all_metrics()` may be passed whole, and then the other suites' are passed over.
    wanted = {full_name(name) for name in asked}
    if (foreign := [name for name in asked if full_name(name) not in known]) and (
        isinstance(names, str) or not wanted & known.keys()
    ):
        other = all_metrics()[full_name(foreign[0])].suite
        raise UsageError(f"{foreign[0]} is a metric of the suite {other}. Add --suite {other}.")
    if not wanted:
        raise UsageError("No metric is named. `wa-eval metrics` lists them.")
    return [found for name, found in known.items() if name in wanted]


def suite_of(metrics: str | Iterable[str] | None) -> str:
    """The one suite that these metrics belong to."""
    names = metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics or ()
    if len(suites := sorted({all_metrics()[full_name(name)].suite for name in names})) > 1:
        raise UsageError(f"These metrics belong to the suites {' and '.join(suites)}. Score each suite by itself.")
    return suites[0] if suites else DEFAULT_SUITE


def title_of(name: str) -> str:
    """Also for a stored metric whose plug-in is not installed here."""
    return found.title if (found := all_metrics().get(name)) else name


def uses_poses(name: str) -> bool:
    return name in all_metrics() and "poses" in dependencies(all_metrics()[name]).words


def shows_raw(name: str) -> bool:
    """Whether people quote the metric's raw score, as with PSNR's decibels."""
    return name in all_metrics() and all_metrics()[name].normalization is not None


def lower_is_better(name: str) -> bool:
    """Of the score that tables show."""
    rule = all_metrics()[name].normalization if shows_raw(name) else None
    return bool(rule and not rule.higher_is_better)


def weights_keys() -> list[str]:
    """The settings that name files of weights."""
    return [network.weights.setting for network in all_networks().values() if network.weights]


@cache
def settings_type() -> type[Settings]:
    """The class of a config's settings: it has the fields of every registered group."""
    readers = (*all_inputs().values(), *all_estimators().values(), *all_metrics().values())
    declared = [one.settings for one in all_suites().values()] + [one.settings for one in readers]
    groups = (group for group in declared if isinstance(group, type))
    return combined(groups, weights_keys(), __reduce__=lambda self: (_unpickled_settings, (values_of(self),)))


def _unpickled_settings(values: dict[str, Any]) -> Settings:
    return settings_type()(**values)


@cache
def settings_keys(reader: Reader, estimators: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The keys that can change what it gives. Weights and estimators count by what they are, not by their names."""
    keys = list(keys_of(Settings))
    for one in dependencies(reader, estimators).readers:
        declared = settings_type() if one.settings is None else one.settings
        keys += keys_of(declared) if isinstance(declared, type) else declared
    return tuple(key for key in dict.fromkeys(keys) if key not in (*weights_keys(), "estimators"))
