"""What a worker is asked, and what it answers."""

from collections.abc import Mapping

from msgspec import Struct

from worldatlas_eval.core.durations import too_short
from worldatlas_eval.core.errors import TRANSIENT
from worldatlas_eval.core.outdir import CacheFile
from worldatlas_eval.core.records import Reason, Status
from worldatlas_eval.core.sample import Sample
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.readers.sidecars import RolloutFiles


class Request(Struct, frozen=True):
    files: RolloutFiles
    sample: Sample
    settings: Settings
    metrics: tuple[str, ...]
    stored: Mapping[str, CacheFile] = {}  # where inputs that outlast a run are kept, by name
    check_only: bool = False  # read what each metric needs, and score nothing


class VideoFacts(Struct, frozen=True, array_like=True, gc=False):
    frames: int
    seconds: float
    opening: bytes  # the first frame, tiny and grey
    sketch: bytes | None = None  # None if it hardly moves, or is damaged
    is_reference: bool = False  # whether it has the pictures of its ground truth


class Outcome(Struct, frozen=True, gc=False):
    """A metric's result before normalization."""

    raw: float | None
    status: Status
    reason: Reason | None = None
    details: bytes = b"{}"  # JSON
    runtime: tuple[str, str] | None = None  # the networks' device and precision
    video: VideoFacts | None = None  # None if it cannot be read

    @property
    def transient(self) -> bool:
        return self.reason is not None and self.reason.code in TRANSIENT


def unmeasured(reason: Reason, details: bytes = b"{}") -> Outcome:
    return Outcome(None, "not_applicable", reason, details)


def facts_of(outcomes: Mapping[str, Outcome]) -> VideoFacts | None:
    return next((outcome.video for outcome in outcomes.values() if outcome.video), None)


def unless_short(outcomes: Mapping[str, Outcome], request: Request) -> Mapping[str, Outcome]:
    """The outcomes, or in their place the reason why the video is no rollout of its sample."""
    facts = facts_of(outcomes) if request.settings.refuse_short_videos else None
    if facts and (
        reason := too_short(request.sample, request.files.video, facts.frames, facts.seconds, whole_only=True)
    ):
        return dict.fromkeys(outcomes, Outcome(None, "not_applicable", reason, video=facts))
    return outcomes
