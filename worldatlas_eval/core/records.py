"""The stored formats: a line of scores.jsonl, and summary.json."""

from typing import Annotated, Any, Generic, Literal, TypeAlias, TypeVar

from msgspec import Meta, Struct

from worldatlas_eval.core.errors import ReasonCode
from worldatlas_eval.core.sample import Sample

FORMAT = 1
# The name under which every suite's own score is stored, logged and asked for. It dates from the first suite.
SUITE_SCORE = "memory_score"

Status: TypeAlias = Literal["official", "experimental", "not_applicable"]
# Details are most of a record's bytes, so bulk work leaves them as undecoded JSON (msgspec.Raw).
Details = TypeVar("Details")


class Reason(Struct, frozen=True, gc=False):
    """Why a metric is not applicable."""

    code: ReasonCode
    message: str


class MetricResult(Struct, Generic[Details], frozen=True, gc=False):
    """One metric on one rollout. The scores are null exactly when the status is not_applicable."""

    raw: float | None
    normalized: Annotated[float, Meta(ge=0, le=1)] | None
    status: Status
    backend: str
    reason: Reason | None
    details: Details


class Record(Sample, Generic[Details], frozen=True, kw_only=True):
    """One model's result on one sample."""

    format: int
    model: str
    prediction_path: Annotated[str | None, Meta(description="The video, or null if there is not exactly one.")] = None
    prediction_sha256: str | None = None
    reference_sha256: Annotated[str | None, Meta(description="The reference video's, if there is one.")] = None
    verdict: Annotated[str | None, Meta(description="One word for what happened, such as forgot.")] = None
    video_frames: int | None = None
    video_seconds: float | None = None
    video_sketch: Annotated[
        bytes | None, Meta(description="A few tiny frames, by which copies are known. Null if it hardly moves.")
    ] = None
    copies_reference: Annotated[bool | None, Meta(description="True if it has its ground truth's pictures.")] = None
    open_seed: Annotated[bool | None, Meta(description="True if the manifest leaves the seed to the file's name.")] = (
        None
    )
    estimated_poses: Annotated[bool, Meta(description="Whether the track was estimated from the video.")] = False
    config_fingerprint: Annotated[str | None, Meta(description="That of the summary written with this line.")] = None
    metrics: dict[str, MetricResult[Details]]

    def as_dict(self) -> dict[str, float]:
        """The raw scores by metric, for a logger. Those that could not be measured are left out."""
        return {name: result.raw for name, result in self.metrics.items() if result.raw is not None}


class MetricSummary(Struct, frozen=True, kw_only=True):
    """One metric over a model's samples. A task score is 0 where the gate failed, else the normalized score."""

    task_mean: Annotated[float | None, Meta(description="Mean task score over the measured samples.")]
    measured: Annotated[int, Meta(description="Samples whose task score is known.")]
    total: int
    coverage: float
    bounds: Annotated[tuple[float, float], Meta(description="The suite's score if the unknown are all 0, or all 1.")]
    suite_score: Annotated[float | None, Meta(description="The task mean, once every sample is measured.")]
    gate_passing_mean: float | None
    mean: Annotated[float | None, Meta(description="Plain mean of the normalized scores, whatever the gate.")]
    scored: Annotated[int, Meta(description="Samples in the plain mean.")]
    experimental: Annotated[bool, Meta(description="If true, these are means of experimental rows, else of official.")]
    reasons: Annotated[dict[str, int], Meta(description="Samples that are not applicable, by reason code.")]
    raw_mean: Annotated[float | None, Meta(description="`mean`, of the raw scores.")] = None
    columns: Annotated[
        dict[str, float | None] | None, Meta(description="Means of the details that tables show beside the score.")
    ] = None


class StoredConfig(Struct, frozen=True):
    """A resolved config. Its keys are untyped, so that it still opens when a later release has others."""

    name: str
    settings: dict[str, Any]
    normalization: dict[str, dict[str, Any]]


class Summary(Struct, frozen=True, kw_only=True):
    """A model's aggregates, and what made them."""

    format: int
    version: Annotated[str, Meta(description="The version of wa-eval.")]
    model: str
    suite: str
    total: int
    memory_score: Annotated[float | None, Meta(description="The suite's score: the mean of its headline's task means.")]
    memory_bounds: tuple[float, float]
    gate_rate: float | None
    metrics: dict[str, MetricSummary]
    provisional: Annotated[
        dict[str, MetricSummary] | None, Meta(description="The same with estimated poses counted, if there are any.")
    ]
    config: StoredConfig
    config_fingerprint: Annotated[str, Meta(description="A hash of `protocol`.")]
    protocol: Annotated[dict[str, Any], Meta(description="What must be equal for two models to be ranked together.")]
    weights: Annotated[dict[str, str], Meta(description="Each network's weights: a SHA-256, or a name on the hub.")]
    device: Annotated[str | None, Meta(description="Where the networks ran; several are joined by commas.")]
    precision: Annotated[str | None, Meta(description="What the networks ran in; several are joined by commas.")]
    results_folder: str
    vipe_results: str | None
    unmatched_videos: list[str]
    named_folder: Annotated[str | None, Meta(description="The RESULTS in which results_folder was found.")] = None
    verdicts: Annotated[dict[str, int] | None, Meta(description="How many samples got each verdict.")] = None
    commands_folder: str | None = None
    reference_folder: str | None = None
    is_reference: Annotated[bool | None, Meta(description="True for the reference videos' own scores.")] = None
    duration: Annotated[str | None, Meta(description="The samples that these aggregates are of, such as 60s.")] = None
    manifest_order: Annotated[
        int | None, Meta(description="Null without a manifest. The highest in OUT marks the latest manifest.")
    ] = None
    carried_over: Annotated[
        list[str] | None, Meta(description="Samples that keep earlier scores, because some of their files are away.")
    ] = None
    videos_gone: Annotated[bool | None, Meta(description="True if a later run found none of its videos.")] = None

    def as_dict(self) -> dict[str, float]:
        """The suite's score, and each metric's mean raw score, for a logger. What is unknown is left out."""
        means = {name: one.raw_mean for name, one in (self.provisional or self.metrics).items()}
        return {name: value for name, value in ({SUITE_SCORE: self.memory_score} | means).items() if value is not None}
