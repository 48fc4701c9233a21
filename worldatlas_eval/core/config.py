"""YAML configs: a user's changes on top of a shipped one."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec
import yaml

from worldatlas_eval.core import limits, userfiles
from worldatlas_eval.core.errors import UsageError, unknown_name
from worldatlas_eval.core.metric import Metric
from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.registry import all_estimators, all_inputs, full_name, settings_type, weights_keys
from worldatlas_eval.core.settings import Settings, keys_of, values_of
from worldatlas_eval.core.worldatlas_config import as_layer

T = TypeVar("T")
MAX_EXTENDS = 8
POSE_ESTIMATOR = "odometry"  # the one that --estimate-poses names
_UNCHANGED = Normalization()


class Config(msgspec.Struct, frozen=True):
    """A config with nothing left to inherit."""

    name: str
    settings: Settings
    normalization: dict[str, Normalization]

    def rule_for(self, metric: Metric) -> Normalization:
        return self.normalization.get(metric.name) or metric.normalization or _UNCHANGED


def load_config(source: str | Path | Config = "default") -> Config:
    """Loads a shipped config by name, or a YAML file."""
    if isinstance(source, Config):
        return source
    path = userfiles.locate("config", source)
    settings: dict[str, Any] = {}
    normalization: dict[str, Normalization] = {}
    for layer_path, layer in reversed(_layers(path)):
        changes = _mapping(layer.get("settings"), layer_path, "settings", keys_of(settings_type()))
        settings |= {key: _tidied(key, value, layer_path) for key, value in changes.items()}
        for name, rule in _mapping(layer.get("normalization"), layer_path, "normalization").items():
            where = f"normalization.{name}"
            fields = _mapping(rule, layer_path, where, Normalization.__struct_fields__)
            with _prefixed(f"{layer_path}: in normalization"):
                metric = full_name(name)
            normalization[metric] = _typed(fields, Normalization, layer_path, where)
    return Config(path.stem, _checked(settings, path), normalization)


def with_options(config: Config, estimate_poses: bool = False, **options: Any) -> Config:
    """The config with the settings that the command line gives. An option that was not given is None."""
    given = {key: value for key, value in options.items() if value is not None}
    _mapping(given, Path("The options"), "settings", keys_of(settings_type()))
    given |= {key: os.path.abspath(os.path.expanduser(given[key])) for key in given.keys() & set(weights_keys())}
    settings = _checked(values_of(config.settings) | given, Path("The options"))
    return msgspec.structs.replace(config, settings=_estimating_poses(settings) if estimate_poses else settings)


def _estimating_poses(settings: Settings) -> Settings:
    """With our own estimator of poses, unless the settings name another."""
    named = (all_estimators().get(name) for name in settings.estimators)
    if any(one and one.of == all_estimators()[POSE_ESTIMATOR].of for one in named):
        return settings
    return replace(settings, estimators=(*settings.estimators, POSE_ESTIMATOR))


def _checked(values: dict[str, Any], path: Path) -> Settings:
    settings = _typed(values, settings_type(), path, "settings")
    by_input: dict[str, str] = {}
    for name in settings.estimators:
        if name not in all_estimators():
            raise UsageError(f"{path}: in estimators: {unknown_name('estimator', name, all_estimators())}")
        if (made := all_estimators()[name].of) not in all_inputs():
            raise UsageError(f"The estimator {name}: {unknown_name('input', made, all_inputs())}")
        if by_input.setdefault(made, name) != name:
            raise UsageError(f"{path}: in estimators: {by_input[made]} and {name} both estimate the {made}.")
    return settings


def stored_settings(stored: Mapping[str, Any], estimated_poses: bool = False) -> Settings:
    """The settings in a summary or an audit. A key that their release did not have gets the published rule."""
    values = {key: stored.get(key, value) for key, value in values_of(_published_settings()).items()}
    settings = _typed(values, settings_type(), Path("stored"), "settings")
    return _estimating_poses(settings) if estimated_poses else settings


@cache
def _published_settings() -> Settings:
    return load_config("worldatlas").settings


def _layers(path: Path) -> list[tuple[Path, dict[str, Any]]]:
    """The file, then what it extends, down to the shipped default."""
    layers = []
    for _ in range(MAX_EXTENDS + len(userfiles.shipped("config"))):
        content = _read_yaml(path)
        if isinstance(content, dict) and "benchmark" in content:
            content = as_layer(content["benchmark"], path, msgspec.to_builtins(_published_settings()))
        layer = _mapping(content, path, "the config", ("extends", "settings", "normalization"))
        layers.append((path, layer))
        if sum(one not in userfiles.shipped("config").values() for one, _ in layers) > MAX_EXTENDS:
            break
        if path == userfiles.shipped("config")["default"]:
            return layers
        with _prefixed(f"{path}: extends"):
            path = userfiles.locate("config", str(layer.get("extends") or "default"), path.parent)
    raise UsageError(f"{layers[0][0]}: `extends` goes in a circle, or through more than {MAX_EXTENDS} files.")


@contextmanager
def _prefixed(where: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from error


def _tidied(key: str, value: object, path: Path) -> object:
    if not isinstance(value, str):
        return value
    if key in weights_keys():
        return str((path.parent / os.path.expanduser(value)).absolute())
    word, choices = value.strip().lower(), _choices(settings_type(), key)
    if word == "none" and word not in choices:  # people write it for null
        return None
    # timm's names for networks add a dot and a tag.
    return next((choice for choice in choices if choice.lower() in (word, word.partition(".")[0])), value)


def _mapping(value: object, path: Path, where: str, known: Iterable[str] = ()) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise UsageError(f"{path}: {where} must be a mapping of `key: value` lines.")
    for key in value:
        if known and key not in known:
            if key in keys_of(settings_type()):
                raise UsageError(f"{path}: in {where}: '{key}' belongs under `settings:`.")
            raise UsageError(f"{path}: in {where}: {unknown_name('key', key, known)}")
    return value


def _typed(fields: dict[str, Any], kind: type[T], path: Path, where: str) -> T:
    try:
        # Not strict, because YAML 1.1 reads 1e-5 as text.
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        if found := re.fullmatch(r"(.*) - at `\$\.(\w+).*`", str(error)):
            problem, key = found.groups()
            advice = f" Choose from: {', '.join(choices)}." if (choices := _choices(kind, key)) else ""
            raise UsageError(f"{path}: {where}.{key} is {fields[key]!r}. {problem}.{advice}") from error
        raise UsageError(f"{path}: {where}: {error}.") from error


def _choices(kind: type, key: str) -> list[str]:
    """The words that a key allows, if it is limited to some."""
    hint = get_type_hints(kind)[key]
    literals = (option for option in (hint, *get_args(hint)) if get_origin(option) is Literal)
    return sorted(str(choice) for literal in literals for choice in get_args(literal))


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _read_yaml(path: Path) -> object:
    content = userfiles.read_bytes(path, limits.CONFIG_BYTES)
    try:
        _require_small(yaml.parse(content, _Loader), path)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: not valid YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{path}: not valid YAML in UTF-8: {str(error).splitlines()[0]}.") from error


def _require_small(events: Iterable[yaml.Event], path: Path) -> None:
    """Counts nodes as if every alias were written out, without building any."""
    count = 0
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor] = count - start
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_nodes) > limits.YAML_DEPTH:
            raise UsageError(f"{path}: the YAML is nested deeper than the limit of {limits.YAML_DEPTH} levels.")
        if count > limits.YAML_NODES:
            raise UsageError(f"{path}: with its aliases, the YAML is over the limit of {limits.YAML_NODES:,} nodes.")
