"""What a worker is asked, and what it answers."""

from msgspec import Struct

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
    estimate_poses: bool = False
    track_file: CacheFile | None = None  # where an estimated track is kept
    check_only: bool = False  # read what each metric needs, and score nothing


class Outcome(Struct, frozen=True, gc=False):
    """A metric's result before normalization."""

    raw: float | None
    status: Status
    reason: Reason | None = None
    details: bytes = b"{}"  # JSON
    runtime: tuple[str, str] | None = None  # the networks' device and precision

    @property
    def transient(self) -> bool:
        return self.reason is not None and self.reason.code in TRANSIENT


def unmeasured(reason: Reason, details: bytes = b"{}") -> Outcome:
    return Outcome(None, "not_applicable", reason, details)
