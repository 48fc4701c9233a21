"""What a metric declares about itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypedDict

from worldatlas_eval.core.inputs import Analysis, Need, Reader
from worldatlas_eval.core.normalization import Normalization
from worldatlas_eval.core.sample import DEFAULT_SUITE
from worldatlas_eval.core.sample_page import Panel
from worldatlas_eval.core.settings import Settings

Details: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Score:
    value: float
    details: Details = field(default_factory=dict)


@dataclass(frozen=True)
class Drawing:
    """Files for a sample's page, by name, and why any are missing."""

    files: dict[str, bytes] = field(default_factory=dict)
    problem: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Metric(Reader):
    """A function from a rollout's analysis and the settings to a score. docs/api.md describes each field."""

    # For a streaming metric this is its class, which gives an object that is then shown the frames.
    compute: Callable[[Analysis, Any], Any]
    streams: bool = False
    backend: str | Callable[[Any], str]
    title: str
    suite: str = DEFAULT_SUITE
    needs: tuple[Need, ...] = ("video", "poses", "intrinsics", "depth", "clouds")
    settings: type[Settings] | tuple[str, ...] | None = None
    frames: Callable[[Analysis], Sequence[tuple[int, int]]] | None = None
    prepare: Callable[[Analysis], object] | None = None
    check: Callable[[Analysis], object] | None = None
    gated: bool = True
    experimental: bool = True
    normalization: Normalization | None = None  # for a raw score that people quote, such as dB. Tables then show that
    package: str | None = None  # an optional one, without which the metric is scored only if it is asked for
    tolerance: float = 0.002
    position: int = 100
    # Numbers in its details that tables and exports show beside its score, each with its heading.
    columns: Mapping[str, str] = field(default_factory=dict)
    explain: Callable[[Details, Any], str] | None = None
    panel: Panel | None = None
    draw: Callable[[Analysis, Details, bool], Drawing] | None = None

    @property
    def description(self) -> str:
        return (self.compute.__doc__ or "").strip().partition("\n")[0]

    def backend_under(self, settings: Settings) -> str:
        return self.backend(settings) if callable(self.backend) else self.backend


class MetricKeywords(TypedDict, total=False):
    """The fields of `Metric` that `@metric` leaves optional."""

    title: str
    suite: str
    needs: tuple[Need, ...]
    may_use: tuple[Need, ...]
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
    columns: Mapping[str, str]
    explain: Callable[[Details, Any], str] | None
    panel: Panel | None
    draw: Callable[[Analysis, Details, bool], Drawing] | None
