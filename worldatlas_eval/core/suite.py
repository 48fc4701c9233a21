"""What a suite declares about itself: its analysis, its settings, and how samples become a model's score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Raw

from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.records import Record
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.core.sample_page import Panel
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


@dataclass(frozen=True, kw_only=True)
class Charts:
    """A chart for each model, as HTML with a caption, from its records that passed the gate."""

    title: str
    note: str
    draw: Callable[[Mapping[str, Sequence[Record[Raw]]]], dict[str, tuple[str, str]]]


@dataclass(frozen=True, kw_only=True)
class Suite:
    """docs/api.md describes each field."""

    name: str
    title: str  # a word for its score, as in "Memory score"
    description: str
    headline: tuple[str, ...]  # the suite's score is the mean of these metrics' task means
    beside: tuple[str, ...] = ()  # shown in the ranking, and no part of the score
    note: str = ""
    settings: type[Settings] = Settings
    analysis: type[Any] | None = None  # a subclass of RolloutAnalysis
    complete_sample: Callable[[Sample], Sample] = lambda sample: sample
    gate: Gate | None = None
    provisional: Provisional | None = None
    verdict: Callable[[Record[Raw]], str | None] = lambda record: None  # one of `verdicts`
    verdicts: Mapping[str, str] = field(default_factory=dict)  # each word with its meaning
    # What --reference is for: "truth" is compared with every rollout, and "ceiling" is scored like a model.
    reference: Literal["truth", "ceiling"] | None = None
    # The verdicts which, for a reference video, mean that its sample tests nothing.
    idle_verdicts: tuple[str, ...] = ()
    # From a record's details, by metric, to the pairs of frames that its page shows.
    shown_pairs: Callable[[Mapping[str, Details]], list[Details]] = lambda details: []
    panel: Panel | None = None
    charts: Charts | None = None
