"""Everything but a rollout's files that decides its scores, as cache keys and as the protocol of a summary."""

from dataclasses import dataclass
from typing import Any

import msgspec

from worldatlas_eval.core.config import Config
from worldatlas_eval.core.file_state import FileState, state_of
from worldatlas_eval.core.inputs import Reader, Source
from worldatlas_eval.core.metric import Metric
from worldatlas_eval.core.network import Network
from worldatlas_eval.core.outdir import CacheFile, OutDir, short_hash
from worldatlas_eval.core.registry import (
    all_estimators,
    all_networks,
    dependencies,
    estimators_for,
    metrics_of,
    settings_keys,
)
from worldatlas_eval.core.sample import DEFAULT_SUITE
from worldatlas_eval.core.settings import LOCAL_KEYS
from worldatlas_eval.networks.weights import named_file
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.rollout.identity import Key


@dataclass(frozen=True)
class RolloutKeys:
    metrics: dict[str, Key]
    stored_inputs: dict[str, Key]


class CacheKeys:
    """Of one suite: no other suite's settings, metrics or networks enter them."""

    def __init__(self, config: Config, precision: str, out: OutDir | None, suite: str = DEFAULT_SUITE) -> None:
        self._config, self._precision, self.metrics = config, precision, metrics_of(suite)
        # Models that use different sources can be ranked together, so the protocol covers every source.
        choices = [(), *((name,) for name in all_estimators())]
        every = (dependencies(metric, choice) for metric in self.metrics.values() for choice in choices)
        self._readers = list(dict.fromkeys(reader for found in every for reader in found.readers))
        used = {name for reader in self._readers for name in reader.own_networks(config.settings)}
        found = {name: self._weights_id(network, out) for name, network in all_networks().items() if name in used}
        self.weights = {name: identity for name, identity in sorted(found.items()) if identity}
        self.protocol = self._protocol()
        self.fingerprint = _digest(self.protocol)
        self._keys: dict[tuple[str, ...], RolloutKeys] = {}

    def of(self, files: RolloutFiles) -> RolloutKeys:
        estimators = estimators_for(files, self._config.settings)
        if estimators not in self._keys:
            used = (dependencies(metric, estimators).readable.values() for metric in self.metrics.values())
            stored = {source for sources in used for source in sources if source.stored_as}
            self._keys[estimators] = RolloutKeys(
                {
                    name: Key(self._digest_of(metric, estimators), dependencies(metric, estimators).files)
                    for name, metric in self.metrics.items()
                },
                {one.name: self._stored_key(one, estimators) for one in stored},
            )
        return self._keys[estimators]

    def _stored_key(self, source: Source[Any], estimators: tuple[str, ...]) -> Key:
        files = (source.stored_with,) if source.stored_with else dependencies(source, estimators).files
        return Key(self._digest_of(source, estimators), files)

    def _digest_of(self, reader: Reader, estimators: tuple[str, ...]) -> str:
        found, settings = dependencies(reader, estimators), self._config.settings
        networks = [all_networks()[name] for name in found.networks(settings)]
        return _digest(
            {
                "experimental": isinstance(reader, Metric) and reader.experimental,
                "revisions": {_revision_name(one): one.revision for one in found.readers},
                "settings": {key: getattr(settings, key) for key in settings_keys(reader, estimators)},
                "weights": [self.weights.get(network.name) for network in networks],
                "precision": self._precision if any(network.allows_bfloat16 for network in networks) else None,
            }
        )

    def _protocol(self) -> dict[str, Any]:
        # A metric that declares no settings may read any, but must not tie this suite's protocol to another's.
        keys = {key for one in self._readers if one.settings is not None for key in settings_keys(one)}
        settings = msgspec.to_builtins(self._config.settings)
        protocol = {f"settings.{key}": value for key, value in settings.items() if key in keys - set(LOCAL_KEYS)}
        protocol |= {f"weights.{name}": identity for name, identity in self.weights.items()}
        protocol |= {f"revision.{_revision_name(one)}": one.revision for one in self._readers}
        for name, metric in self.metrics.items():
            protocol[f"normalization.{name}"] = self._config.rule_for(metric).spelled_out()
        return protocol

    def _weights_id(self, network: Network, out: OutDir | None) -> str | None:
        """The weights' hash, without reading them again while their file is unchanged. None if there is none."""
        if not (path := named_file(network, self._config.settings)):
            return (network.weights.sha256 or network.weights.repository) if network.weights else None
        memo = CacheFile(out, f"weights/{short_hash(path)}") if out else None
        state = state_of(path, memo.read(FileState) if memo else None, hashed_bytes=2**62)
        if memo:
            memo.write(state)
        return state.digest


def _revision_name(reader: Reader) -> str:
    return reader.name if isinstance(reader, Metric) else f"{type(reader).__name__.lower()}.{reader.name}"


def _digest(value: object) -> str:
    return short_hash(msgspec.json.encode(value, order="sorted"))
