"""A leaderboard, as leaderboard.json stores it and as every view draws it."""

from typing import Annotated, Any, NamedTuple, TypeAlias

from msgspec import Meta, Struct

from worldatlas_eval.core.records import MetricSummary
from worldatlas_eval.core.registry import shows_raw
from worldatlas_eval.results.copies import Twins
from worldatlas_eval.results.divisions import LeftOut
from worldatlas_eval.results.uncertainty import FEWEST_TO_TELL

Interval: TypeAlias = Annotated[
    tuple[float, float] | None, Meta(description="95% bootstrap interval; null with fewer than two samples.")
]


class RankedMetric(MetricSummary, frozen=True, kw_only=True):
    interval: Interval
    raw_interval: Annotated[Interval, Meta(description="For raw_mean, if that is what tables show.")] = None


class Group(Struct, frozen=True):
    """The samples that share a loop, style, environment or scene."""

    total: int
    memory_score: float | None
    memory_bounds: tuple[float, float]
    gate_rate: float | None
    task_means: dict[str, float | None]
    measured: dict[str, int]


class Comparison(Struct, frozen=True):
    """A model against the next in rank, on the samples where both have a `score`."""

    against: str
    shared_samples: int
    difference: float | None
    interval: Annotated[tuple[float, float] | None, Meta(description="95%, by Student's t.")]
    p_value: Annotated[float | None, Meta(description="Two-sided sign-flip permutation test.")]
    different: Annotated[bool, Meta(description="Whether p is under 0.05.")]
    shared_clusters: Annotated[int | None, Meta(description="shared_samples, with a scene's seeds as one.")] = None
    raw_difference: Annotated[
        float | None, Meta(description="For a metric whose raw score tables show. p_value is then of this.")
    ] = None


class RankedModel(Struct, frozen=True, kw_only=True):
    """`score` is what the table is ranked by: the suite's score, or one metric's task mean."""

    model: str
    rank: Annotated[int, Meta(description="By the lower of score_bounds. Equal bounds share a rank.")]
    score: float | None = None
    score_bounds: tuple[float, float] = (0.0, 1.0)
    score_interval: Interval = None
    memory_score: Annotated[float | None, Meta(description="Mean of the headline metrics' task means.")]
    memory_bounds: tuple[float, float]
    memory_interval: Interval
    ungated_score: Annotated[
        float | None, Meta(description="Mean of the headline metrics' plain means, under the published rules only.")
    ] = None
    suite_score: Annotated[float | None, Meta(description="`score`, once the model is complete.")]
    complete: bool
    measured: Annotated[int, Meta(description="Samples whose task score is known for every metric in `score`.")]
    total: int
    gate_rate: float | None
    metrics: dict[str, RankedMetric]
    breakdowns: dict[str, dict[str, Group]]
    versus_next: Comparison | None
    verdicts: Annotated[dict[str, list[str]], Meta(description="The ids of the samples that got each verdict.")] = {}
    clusters: Annotated[int | None, Meta(description="`measured`, with the seeds of one scene as one.")] = None


class Standing(Struct, frozen=True):
    """`memory_score` and its bound are those of what the table is ranked by."""

    rank: int
    lower_bound: float
    memory_score: float | None
    measured: int
    total: int


class Change(Struct, frozen=True):
    """A model that moved since the previous leaderboard. One that is new or gone has a null side."""

    model: str
    provisional: bool
    before: Standing | None
    after: Standing | None


class Ranking(NamedTuple):
    """One table of a leaderboard."""

    rows: list[RankedModel]
    ceiling: RankedModel | None
    ranked_by: str | None
    provisional: bool
    duration: str | None

    @property
    def all_rows(self) -> list[RankedModel]:
        return [*self.rows, self.ceiling] if self.ceiling else self.rows

    @property
    def raw_metric(self) -> str | None:
        """The metric that ranks, if people quote its raw score."""
        return self.ranked_by if self.ranked_by and shows_raw(self.ranked_by) else None

    def shown_score(self, row: RankedModel) -> float | None:
        return row.metrics[self.raw_metric].raw_mean if self.raw_metric else row.score

    def shown_interval(self, row: RankedModel) -> tuple[float, float] | None:
        """A bootstrap of a handful of samples is far too narrow to show."""
        if (row.clusters or row.measured) < FEWEST_TO_TELL:
            return None
        return row.metrics[self.raw_metric].raw_interval if self.raw_metric else row.score_interval

    @property
    def shown_scores(self) -> list[float]:
        return [score for score in map(self.shown_score, self.all_rows) if score is not None]

    @property
    def shown_intervals(self) -> list[tuple[float, float]]:
        return list(filter(None, map(self.shown_interval, self.all_rows)))


class Leaderboard(Struct, frozen=True, kw_only=True):
    """Models, best first."""

    format: int
    suite: str
    total: Annotated[int, Meta(description="N: the manifest's samples, or those that most models have.")]
    seed: int
    resamples: int
    ranked_by: Annotated[str | None, Meta(description="A metric, or null for the suite's score.")] = None
    provisional_ranked_by: str | None = None
    ranked_by_default: Annotated[bool, Meta(description="Whether no --rank-by was given.")] = False
    models: list[RankedModel]
    provisional: Annotated[
        list[RankedModel], Meta(description="Models with samples that have no usable poses, ranked among themselves.")
    ]
    changes: Annotated[
        list[Change] | None, Meta(description="What moved when the leaderboard last changed. Null for the first.")
    ]
    protocol: dict[str, Any]
    duration: Annotated[str | None, Meta(description="The length of the samples that are ranked here.")] = None
    ceiling: Annotated[RankedModel | None, Meta(description="The reference videos' own scores.")] = None
    provisional_ceiling: RankedModel | None = None
    left_out: list[LeftOut] = []
    untested: Annotated[
        dict[str, list[str]], Meta(description="By metric, the samples that leave its N: they ask for no revisit.")
    ] = {}
    identical_videos: list[Twins] = []
    copies_of_reference: Annotated[
        dict[str, list[str]], Meta(description="By model, the samples whose video is the reference itself.")
    ] = {}
    notes: Annotated[list[str], Meta(description="What to know about the samples behind the ranking.")] = []
    other_durations: "list[Leaderboard]" = []

    @property
    def rankings(self) -> list[Ranking]:
        """The official one, then the provisional one, as far as they have rows."""
        both = (
            Ranking(self.models, self.ceiling, self.ranked_by, False, self.duration),
            Ranking(self.provisional, self.provisional_ceiling, self.provisional_ranked_by, True, self.duration),
        )
        return [ranking for ranking in both if ranking.rows]

    @property
    def asked_for(self) -> str | None:
        """The metric that --rank-by named."""
        return None if self.ranked_by_default else self.ranked_by

    @property
    def every_ranking(self) -> list[Ranking]:
        return [ranking for board in self.every_duration for ranking in board.rankings]

    @property
    def every_duration(self) -> "list[Leaderboard]":
        return [self, *self.other_durations]
