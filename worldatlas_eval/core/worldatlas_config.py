"""WorldAtlas's own benchmark.yaml, as a layer of our config."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.registry import metrics_of, settings_keys, settings_type
from worldatlas_eval.core.sample import DEFAULT_SUITE
from worldatlas_eval.core.settings import keys_of

_CLOSURE_PARTS = {"dino": 0.55, "ssim": 0.25, "mse": 0.2}  # with their published weights
_log = logging.getLogger(__name__)


def as_layer(benchmark: object, path: Path, published: Mapping[str, Any]) -> dict[str, Any]:
    """It also configures suites and metrics that we lack. Those are passed over."""
    top, metrics = _block(benchmark, path, "benchmark"), metrics_of(DEFAULT_SUITE)
    runtime = _block(top.get("metric_runtime"), path, "metric_runtime")
    shared = _block(runtime.get(DEFAULT_SUITE), path, DEFAULT_SUITE)
    own = {name: _block(shared.get(name), path, name) | _block(runtime.get(name), path, name) for name in metrics}
    known = set(keys_of(settings_type()))
    if unknown := sorted({str(key) for block in (shared, *own.values()) for key in block} - known - metrics.keys()):
        _log.warning("%s: wa-eval has no such memory settings, and passes them over: %s.", path, ", ".join(unknown))

    settings = {key: value for key, value in shared.items() if key in known}
    for key in {key for block in own.values() for key in block} & known:
        # We have one value for each setting, so the official metrics that read it must agree.
        readers = [
            name
            for name, one in metrics.items()
            if key in own[name] or (not one.experimental and key in settings_keys(one))
        ]
        values = {name: own[name].get(key, shared.get(key, published[key])) for name in readers}
        first = next(name for name in readers if key in own[name])
        if other := next((name for name in readers if values[name] != values[first]), None):
            raise UsageError(
                f"{path}: {key} is {values[first]!r} for {first} and {values[other]!r} for {other}. wa-eval has one "
                f"value for both: set it under metric_runtime.{DEFAULT_SUITE}, and score each metric with its own file."
            )
        settings[key] = values[first]
    if isinstance(weights := settings.get("closure_weights"), dict):
        settings["closure_weights"] = [weights.get(part, usual) for part, usual in _CLOSURE_PARTS.items()]

    rules = _block(top.get("normalization"), path, "normalization")
    normalization = {
        name: {
            key: value
            for key, value in _block(rules[name], path, name).items()
            if key in Normalization.__struct_fields__
        }
        for name in metrics
        if rules.get(name)
    }
    return {"extends": "worldatlas", "settings": settings, "normalization": normalization}


def _block(value: object, path: Path, name: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise UsageError(f"{path}: {name} must be a mapping of `key: value` lines.")
    return value or {}
