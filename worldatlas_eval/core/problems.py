"""What kept metrics from being measured, grouped for people."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from worldatlas_eval.core.errors import FAILURES, ReasonCode
from worldatlas_eval.core.records import Reason


class Problem(Struct, frozen=True, gc=False):
    """One cause, and the metrics of one rollout that it cost."""

    model: str
    sample_id: str
    code: ReasonCode
    message: str
    metrics: tuple[str, ...]

    @property
    def is_failure(self) -> bool:
        """Broken input or a failed backend, as opposed to input that is absent or has nothing to measure."""
        return self.code in FAILURES


def problems_of(model: str, sample_id: str, reasons: Mapping[str, Reason | None]) -> Iterator[Problem]:
    metrics: dict[Reason, list[str]] = {}
    for name, reason in reasons.items():
        if reason:
            metrics.setdefault(reason, []).append(name)
    return (Problem(model, sample_id, reason.code, reason.message, tuple(names)) for reason, names in metrics.items())


def any_failure(problems: Iterable[Problem]) -> bool:
    return any(problem.is_failure for problem in problems)
