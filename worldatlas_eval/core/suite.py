"""What a suite declares about itself: its samples, how they become a model's score, and what its pages show."""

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
class Ungated:
    """The suite's score with no gate, which is shown where others publish it so."""

    is_shown: Callable[[Mapping[str, Any]], bool]  # from the stored settings
    note: str  # which figure compares with what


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
class _Samples:
    """How its samples are read."""

    settings: type[Settings] = Settings
    analysis: type[Any] | None = None  # a subclass of RolloutAnalysis
    complete_sample: Callable[[Sample], Sample] = lambda sample: sample
    # From a sample and its model's name to the length that their names state.
    named_seconds: Callable[[Sample, str], float | None] = lambda sample, model: None
    # What --reference is for: "truth" is compared with every rollout, and "ceiling" is scored like a model.
    reference: Literal["truth", "ceiling"] | None = None


@dataclass(frozen=True, kw_only=True)
class _Scoring:
    """How samples become a model's score."""

    title: str  # a word for its score, as in "Memory score"
    headline: tuple[str, ...]  # the suite's score is the mean of these metrics' task means
    beside: tuple[str, ...] = ()  # shown in the ranking, and no part of the score
    leading: tuple[str, ...] = ()  # the few of either that the shortest table shows
    note: str = ""
    gate: Gate | None = None
    provisional: Provisional | None = None
    ungated: Ungated | None = None


@dataclass(frozen=True, kw_only=True)
class _Verdicts:
    """One word for what happened in a sample."""

    verdict: Callable[[Record[Raw]], str | None] = lambda record: None  # one of `verdicts`
    verdicts: Mapping[str, str] = field(default_factory=dict)  # each word with its meaning
    # The verdicts which, for a reference video, mean that its sample tests nothing.
    idle_verdicts: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _Views:
    """What the report, the figures and the exports show."""

    sentence: Callable[[Record[Raw], SamplePage], str] = lambda record, page: ""  # that opens a sample's page
    # From a record's details, by metric, to the pairs of frames that its page shows.
    shown_pairs: Callable[[Mapping[str, Details]], list[Details]] = lambda details: []
    # By metric, the key of its details that lists the pairs of frames for pairs.csv.
    exported_pairs: Mapping[str, str] = field(default_factory=dict)
    # From the analysis and a record's details to the shots of its film.
    film: Callable[[Any, Mapping[str, Details]], list[Shot]] | None = None
    has_film: Callable[[Mapping[str, Details]], bool] = lambda details: False  # on its own page
    film_legend: str = ""  # under a film of several models
    opening: Panel | None = None  # at the top of a sample's page
    panel: Panel | None = None
    curves: tuple[Curve, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Suite(_Samples, _Scoring, _Verdicts, _Views):
    """docs/api.md describes each field."""

    name: str
    description: str
