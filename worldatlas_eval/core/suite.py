"""What a suite declares about itself: its analysis, its settings, and how samples become a model's score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Raw

from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.records import Record
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.core.sample_page import Panel, SamplePage, Shot
from worldatlas_eval.core.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Gate:
    """A test that a sample must pass, or its gated metrics count as 0."""

    metric: str
    passed: Callable[[Record[Raw]], bool | None]  # None if it was not measured
    failed_notice: str  # for the page of a sample that failed


@dataclass(frozen=True, kw_only=True)
class Provisional:
    """A second ranking, for models whose samples come with no camera poses."""

    ranked_by: str
    headline: tuple[str, ...]  # the part of the suite's score that estimated poses allow
    note: str
    score_note: str = ""  # what the score is made of here


@dataclass(frozen=True, kw_only=True)
class Curve:
    """One metric against time. It is pooled over each model's samples, for the report and the figures."""

    metric: str
    x_label: str
    y_label: str
    note: str
    points: Callable[[Raw], Sequence[tuple[float, float]]]  # from the metric's details, as JSON
    bins: int = 12


@dataclass(frozen=True, kw_only=True)
class Suite:
    """docs/api.md describes each field."""

    name: str
    title: str  # a word for its score, as in "Memory score"
    description: str
    headline: tuple[str, ...]  # the suite's score is the mean of these metrics' task means
    beside: tuple[str, ...] = ()  # shown in the ranking, and no part of the score
    leading: tuple[str, ...] = ()  # the few of either that the shortest table shows
    note: str = ""
    settings: type[Settings] = Settings
    analysis: type[Any] | None = None  # a subclass of RolloutAnalysis
    complete_sample: Callable[[Sample], Sample] = lambda sample: sample
    gate: Gate | None = None
    provisional: Provisional | None = None
    verdict: Callable[[Record[Raw]], str | None] = lambda record: None  # one of `verdicts`
    verdicts: Mapping[str, str] = field(default_factory=dict)  # each word with its meaning
    sentence: Callable[[Record[Raw], SamplePage], str] = lambda record, page: ""  # that opens a sample's page
    # What --reference is for: "truth" is compared with every rollout, and "ceiling" is scored like a model.
    reference: Literal["truth", "ceiling"] | None = None
    # The verdicts which, for a reference video, mean that its sample tests nothing.
    idle_verdicts: tuple[str, ...] = ()
    # From a record's details, by metric, to the pairs of frames that its page shows.
    shown_pairs: Callable[[Mapping[str, Details]], list[Details]] = lambda details: []
    # From the analysis and a record's details to the shots of its film.
    film: Callable[[Any, Mapping[str, Details]], list[Shot]] | None = None
    has_film: Callable[[Mapping[str, Details]], bool] = lambda details: False  # on its own page
    film_legend: str = ""  # under a film of several models
    opening: Panel | None = None  # at the top of a sample's page
    panel: Panel | None = None
    curves: tuple[Curve, ...] = ()
