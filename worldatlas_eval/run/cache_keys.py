"""Everything but a rollout's files that decides its scores, as cache keys and as the protocol of a summary."""

from typing import Any

import msgspec

from worldatlas_eval.core.config import Config
from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.outdir import CacheFile, OutDir, short_hash
from worldatlas_eval.core.registry import Metric, all_metrics
from worldatlas_eval.core.settings import LOCAL_KEYS, Settings
from worldatlas_eval.networks.weights import NETWORKS
from worldatlas_eval.run.identity import FileState, state_of

# Raise these when a change to the readers, the analysis or the pose estimator can move scores.
ANALYSIS_REVISION = 1
ESTIMATOR_REVISION = 1

_WEIGHT_KEYS = {network.setting for network in NETWORKS.values()}


class Recipes:
    def __init__(self, config: Config, precision: str, out: OutDir) -> None:
        self._config, self._precision = config, precision
        used = {network for metric in all_metrics().values() for network in metric.networks(config.settings)}
        self.weights = {name: found for name in sorted(used) if (found := _weights_id(name, config.settings, out))}
        self.protocol = self._protocol()
        self.fingerprint = _digest(self.protocol)
        self._keys = {
            estimated: {name: self._key(metric, estimated) for name, metric in all_metrics().items()}
            for estimated in (False, True)
        }

    def keys(self, estimated_poses: bool) -> dict[str, str]:
        """Each metric's cache key."""
        return self._keys[estimated_poses]

    def _key(self, metric: Metric, estimated: bool) -> str:
        settings = self._config.settings
        used = Settings.__struct_fields__ if metric.settings is None else metric.settings
        networks = metric.networks(settings)
        return _digest(
            {
                "metric": metric.name,
                "revisions": [ANALYSIS_REVISION, metric.revision],
                "estimator": ESTIMATOR_REVISION if estimated and {"poses", "clouds"} & set(metric.needs) else None,
                "settings": {key: getattr(settings, key) for key in used if key not in _WEIGHT_KEYS},
                "weights": [self.weights.get(name) for name in networks],
                "precision": self._precision if metric.uses_dino else None,
            }
        )

    def _protocol(self) -> dict[str, Any]:
        settings = msgspec.to_builtins(self._config.settings)
        protocol = {f"settings.{key}": value for key, value in settings.items() if key not in LOCAL_KEYS}
        protocol |= {f"weights.{name}": identity for name, identity in self.weights.items()}
        protocol["revision.analysis"] = ANALYSIS_REVISION
        for name, metric in all_metrics().items():
            protocol[f"normalization.{name}"] = self._config.normalization.get(name, Normalization()).spelled_out()
            protocol[f"revision.{name}"] = metric.revision
        return protocol


def _digest(value: object) -> str:
    return short_hash(msgspec.json.encode(value, order="sorted"))


def _weights_id(name: str, settings: Settings, out: OutDir) -> str | None:
    """The weights' hash, without reading them again while their file is unchanged. None if it is missing."""
    network = NETWORKS[name]
    if not (path := network.named_file(settings)):
        return network.sha256 or network.repository
    memo = CacheFile(out, f"weights/{short_hash(path)}")
    state = state_of(path, memo.read(FileState), hashed_bytes=2**62)
    memo.write(state)
    return state.digest
