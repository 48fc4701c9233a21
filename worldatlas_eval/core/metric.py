"""What a metric declares about itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypedDict

from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.sample import DEFAULT_SUITE
from worldatlas_eval.core.sample_page import Panel
from worldatlas_eval.core.settings import Settings

Need: TypeAlias = Literal[
    "video", "poses", "poses if any", "intrinsics", "depth", "depth if any", "clouds", "command", "reference"
]
Details: TypeAlias = dict[str, Any]
# Every callback's first argument is the rollout's analysis, whose class is the suite's own.
Analysis: TypeAlias = Any


@dataclass(frozen=True)
class Score:
    value: float
    details: Details = field(default_factory=dict)
    estimated: bool = False  # it rests on the video's own motion, and so is experimental


@dataclass(frozen=True)
class Drawing:
    """Files for a sample's page, by name, and why any are missing."""

    files: dict[str, bytes] = field(default_factory=dict)
    problem: str | None = None


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A function from a rollout's analysis and the settings to a score. docs/api.md describes each field."""

    name: str
    compute: Callable[[Analysis, Any], Score]
    backend: str | Callable[[Any], str]
    title: str
    suite: str = DEFAULT_SUITE
    needs: tuple[Need, ...] = ("video", "poses", "intrinsics", "depth", "clouds")
    settings: type[Settings] | tuple[str, ...] | None = None
    networks: tuple[str, ...] | Callable[[Any], tuple[str, ...]] = ()
    frames: Callable[[Analysis], Sequence[tuple[int, int]]] | None = None
    prepare: Callable[[Analysis], object] | None = None
    check: Callable[[Analysis], object] | None = None
    gated: bool = True
    experimental: bool = True
    normalization: Normalization | None = None  # for a raw score that people quote, such as dB. Tables then show that
    package: str | None = None  # an optional one, without which the metric is scored only if it is asked for
    revision: int = 1
    tolerance: float = 0.002
    position: int = 100
    explain: Callable[[Details, Any], str] | None = None
    panel: Panel | None = None
    draw: Callable[[Analysis, Details, bool], Drawing] | None = None

    @property
    def description(self) -> str:
        return (self.compute.__doc__ or "").strip().partition("\n")[0]

    def networks_under(self, settings: Settings) -> tuple[str, ...]:
        return self.networks(settings) if callable(self.networks) else tuple(self.networks)

    def backend_under(self, settings: Settings) -> str:
        return self.backend(settings) if callable(self.backend) else self.backend


class MetricKeywords(TypedDict, total=False):
    """The fields of `Metric` that `@metric` leaves optional."""

    title: str
    suite: str
    needs: tuple[Need, ...]
    settings: type[Settings] | tuple[str, ...] | None
    networks: tuple[str, ...] | Callable[[Any], tuple[str, ...]]
    frames: Callable[[Analysis], Sequence[tuple[int, int]]] | None
    prepare: Callable[[Analysis], object] | None
    check: Callable[[Analysis], object] | None
    gated: bool
    experimental: bool
    normalization: Normalization | None
    package: str | None
    revision: int
    tolerance: float
    position: int
    explain: Callable[[Details, Any], str] | None
    panel: Panel | None
    draw: Callable[[Analysis, Details, bool], Drawing] | None
