"""Everything but a rollout's files that decides its scores, as cache keys and as the protocol of a summary."""

from typing import Any

import msgspec

from worldatlas_eval.core.config import Config
from worldatlas_eval.core.file_state import FileState, state_of
from worldatlas_eval.core.metric import Metric
from worldatlas_eval.core.network import Network
from worldatlas_eval.core.outdir import CacheFile, OutDir, short_hash
from worldatlas_eval.core.registry import all_networks, metrics_of, settings_keys
from worldatlas_eval.core.sample import DEFAULT_SUITE
from worldatlas_eval.core.settings import LOCAL_KEYS
from worldatlas_eval.networks.weights import named_file

# Raise these when a change to the readers and the shared analysis, or to the odometry, can move scores.
ANALYSIS_REVISION = 4
ODOMETRY_REVISION = 3


class CacheKeys:
    """Of one suite: no other suite's settings, metrics or networks enter them."""

    def __init__(self, config: Config, precision: str, out: OutDir | None, suite: str = DEFAULT_SUITE) -> None:
        self._config, self._precision, self.metrics = config, precision, metrics_of(suite)
        used = {name for metric in self.metrics.values() for name in metric.networks_under(config.settings)}
        found = {name: self._weights_id(network, out) for name, network in all_networks().items() if name in used}
        self.weights = {name: identity for name, identity in sorted(found.items()) if identity}
        self.protocol = self._protocol()
        self.fingerprint = _digest(self.protocol)
        self._keys = {
            estimated: {name: self._key(metric, estimated) for name, metric in self.metrics.items()}
            for estimated in (False, True)
        }

    def of(self, estimated_poses: bool) -> dict[str, str]:
        """Each metric's key."""
        return self._keys[estimated_poses]

    def _key(self, metric: Metric, estimated: bool) -> str:
        networks = [all_networks()[name] for name in metric.networks_under(self._config.settings)]
        own_motion = {"poses if any", "reference"} & set(metric.needs) or (
            estimated and {"poses", "clouds"} & set(metric.needs)
        )
        return _digest(
            {
                "metric": [metric.name, metric.experimental],
                "estimated": estimated and "poses if any" in metric.needs,
                "revisions": [ANALYSIS_REVISION, metric.revision, ODOMETRY_REVISION if own_motion else None],
                "settings": {key: getattr(self._config.settings, key) for key in settings_keys(metric)},
                "weights": [self.weights.get(network.name) for network in networks],
                "precision": self._precision if any(network.allows_bfloat16 for network in networks) else None,
            }
        )

    def _protocol(self) -> dict[str, Any]:
        # A metric that declares no settings may read any, but must not tie this suite's protocol to another's.
        keys = {key for one in self.metrics.values() if one.settings is not None for key in settings_keys(one)}
        settings = msgspec.to_builtins(self._config.settings)
        protocol = {f"settings.{key}": value for key, value in settings.items() if key in keys - set(LOCAL_KEYS)}
        protocol |= {f"weights.{name}": identity for name, identity in self.weights.items()}
        protocol["revision.analysis"] = ANALYSIS_REVISION
        for name, metric in self.metrics.items():
            protocol[f"normalization.{name}"] = self._config.rule_for(metric).spelled_out()
            protocol[f"revision.{name}"] = metric.revision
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


def _digest(value: object) -> str:
    return short_hash(msgspec.json.encode(value, order="sorted"))
