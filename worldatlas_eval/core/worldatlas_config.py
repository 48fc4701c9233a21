"""WorldAtlas's own benchmark.yaml, as a layer of our config."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.registry import metrics_of, settings_keys, settings_type
from worldatlas_eval.core.sample import DEFAULT_SUITE
from worldatlas_eval.core.settings import keys_of

_CLOSURE_PARTS = {"dino": 0.55, "ssim": 0.25, "mse": 0.2}  # with their published weights
_DIAGNOSTICS = "long_horizon_diagnostics"
# Our keystroke thresholds, and the words by which a key of that block is known to be one. The first that fits counts.
_THRESHOLD_WORDS = {
    "keystroke_axis_speed": r"axis|component",
    "keystroke_looking_degrees": r"(?=.*deg).*(rotat|look|yaw|angular)",
    "keystroke_moving_speed": r"translat|mov(e|ing)",
}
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
    settings |= _keystroke_thresholds(_block(runtime.get(_DIAGNOSTICS), path, _DIAGNOSTICS), path, published)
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


def _keystroke_thresholds(block: Mapping[str, Any], path: Path, published: Mapping[str, Any]) -> dict[str, Any]:
    """Only a key whose name says that it is a speed is taken, because one in another unit would move every score."""
    found: dict[str, Any] = {}
    unread = []
    for key, value in block.items():
        setting = next((name for name, words in _THRESHOLD_WORDS.items() if re.search(words, str(key))), None)
        if setting and (key == setting or re.search(r"speed|per_s", str(key))):
            if found.setdefault(setting, value) != value:
                raise UsageError(f"{path}: {_DIAGNOSTICS} gives two values for what wa-eval calls {setting}. Keep one.")
        elif "threshold" in str(key) and value not in [published[name] for name in _THRESHOLD_WORDS]:
            unread.append(str(key))
    if unread:
        _log.warning(
            "%s: wa-eval passes over these thresholds of %s: %s. It reads those for keystrokes as %s.",
            *(path, _DIAGNOSTICS, ", ".join(unread), ", ".join(_THRESHOLD_WORDS)),
        )
    return found


def _block(value: object, path: Path, name: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise UsageError(f"{path}: {name} must be a mapping of `key: value` lines.")
    return value or {}
