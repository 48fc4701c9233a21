"""The registry, filled by the modules of this package and by other packages' entry points."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from worldatlas_eval.core.errors import UsageError, unknown_name

if TYPE_CHECKING:
    from worldatlas_eval.core.settings import Settings
    from worldatlas_eval.rollout.analysis import RolloutAnalysis

ENTRY_POINT_GROUP = "worldatlas_eval.metrics"
Need: TypeAlias = Literal["video", "poses", "intrinsics", "depth", "depth if any", "clouds"]

TRACK_SETTINGS = ("fps", "pose_convention", "trajectory_time")
PAIR_SETTINGS = (
    *TRACK_SETTINGS,
    *("rotation_weight", "translation_floor", "min_gap_seconds", "max_pair_distance"),
    *("min_excursion_factor", "min_departure_factor", "max_scored_pairs"),
)


@dataclass(frozen=True)
class Score:
    value: float
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A function from a rollout's analysis to a score in [0, 1], and what its result depends on."""

    name: str
    compute: Callable[[RolloutAnalysis, Settings], Score]
    backend: str
    needs: tuple[Need, ...] = ("video", "poses", "intrinsics", "depth", "clouds")
    # The keys whose change makes a cached score stale. None stands for all of them.
    settings: tuple[str, ...] | None = None
    uses_dino: bool = False
    # If set, the metric also uses the texture model when one is configured, and then reports this backend.
    texture_backend: str | None = None
    # The pairs of frame numbers it compares. Announcing them lets all metrics share one pass over the video.
    frames: Callable[[RolloutAnalysis], Sequence[tuple[int, int]]] | None = None
    experimental: bool = True
    # Raise it whenever the same input can give another score, so that cached ones are recomputed.
    revision: int = 1
    # How far the score may move between machines before `audit --verify` calls it drift.
    tolerance: float = 0.002
    title: str = ""  # a word or two, for table headings
    position: int = 100

    @property
    def description(self) -> str:
        return (self.compute.__doc__ or "").strip().partition("\n")[0]

    def networks(self, settings: Settings) -> tuple[str, ...]:
        return ("dino",) * self.uses_dino + ("vgg",) * bool(self.texture_backend and settings.texture_model)

    def backend_under(self, settings: Settings) -> str:
        return (settings.texture_model and self.texture_backend) or self.backend


Compute: TypeAlias = Callable[["RolloutAnalysis", "Settings"], Score]
_REGISTRY: dict[str, Metric] = {}


def metric(name: str, **declared: Any) -> Callable[[Compute], Compute]:
    """Registers a metric. The keywords are the fields of `Metric`."""

    def register(compute: Compute) -> Compute:
        if name in _REGISTRY:
            raise UsageError(f"Two metrics are named '{name}'.")
        _REGISTRY[name] = Metric(name=name, compute=compute, **{"title": name, **declared})
        return compute

    return register


def scored_pairs(rollout: RolloutAnalysis) -> Sequence[tuple[int, int]]:
    return rollout.pair_frames


@cache
def all_metrics() -> dict[str, Metric]:
    for module in pkgutil.iter_modules([str(Path(__file__).parents[1] / "suites/memory_loop/metrics")]):
        importlib.import_module(f"worldatlas_eval.suites.memory_loop.metrics.{module.name}")
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry_point.load()
        except Exception as error:
            raise UsageError(f"The metric plug-in {entry_point.value} cannot be loaded: {error}") from error
    return {found.name: found for found in sorted(_REGISTRY.values(), key=lambda found: (found.position, found.name))}


def full_name(name: object) -> str:
    """A metric's name, in which the prefix `memory_` may be left out."""
    spellings = {spelling: known for known in all_metrics() for spelling in (known.removeprefix("memory_"), known)}
    if name not in spellings:
        raise UsageError(unknown_name("metric", name, sorted(spellings, key=len)))
    return spellings[str(name)]


def select_metrics(names: str | Iterable[str] | None) -> list[Metric]:
    """The named metrics in the registry's order, or all of them."""
    if names is None:
        return list(all_metrics().values())
    wanted = set(map(full_name, names.replace(",", " ").split() if isinstance(names, str) else names))
    if not wanted:
        raise UsageError("No metric is named. `wa-eval metrics` lists them.")
    return [found for name, found in all_metrics().items() if name in wanted]


def title_of(name: str) -> str:
    """Also for a stored metric whose plug-in is not installed here."""
    return found.title if (found := all_metrics().get(name)) else name
