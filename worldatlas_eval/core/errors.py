"""The errors that are explained to users. Anything else is a bug, and keeps its traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias, get_args

ReasonCode: TypeAlias = Literal[
    "missing_video",
    "missing_poses",
    "missing_intrinsics",
    "missing_depth",
    "missing_actions",
    "missing_reference",
    "short_track",
    "short_video",
    "invalid_input",
    "ambiguous_input",
    "unsupported_camera",
    "limit_exceeded",
    "backend_unavailable",
    "backend_failed",
    "worker_failed",
    "read_failed",
    "too_few_frames",
    "too_few_matches",
    "too_few_points",
    "too_little_overlap",
    "tracking_lost",
    "no_decay",
    "no_revisit",
    "no_motion",
    "not_scored",
]
BROKEN_INPUT: frozenset[ReasonCode] = frozenset(
    {"invalid_input", "ambiguous_input", "unsupported_camera", "limit_exceeded"}
)
# These may pass on another day with the same files, so they are never reused from the cache.
TRANSIENT: frozenset[ReasonCode] = frozenset({"backend_unavailable", "backend_failed", "worker_failed", "read_failed"})
FAILURES = BROKEN_INPUT | TRANSIENT
NOTHING_TO_MEASURE: frozenset[ReasonCode] = frozenset(
    {
        "too_few_frames",
        "too_few_matches",
        "too_few_points",
        "too_little_overlap",
        "tracking_lost",
        "no_decay",
        "no_revisit",
        "no_motion",
    }
)


class WaEvalError(Exception):
    """Base of every error that prints as one message."""


class UsageError(WaEvalError):
    """A bad option, config, manifest or folder. Nothing was done."""


class NotApplicable(WaEvalError):
    """A metric cannot be measured on this rollout."""

    def __init__(self, code: ReasonCode, message: str, details: dict[str, Any] | None = None) -> None:
        if code not in get_args(ReasonCode):  # a plug-in's own code would make records that nothing can read
            raise ValueError(unknown_name("reason code", code, get_args(ReasonCode)))
        super().__init__(code, message, details)
        self.details = details or {}
        self.code: ReasonCode = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """A sentence that rejects `name` and offers the nearest right one."""
    known = list(known)
    nearest = difflib.get_close_matches(str(name), known, n=1, cutoff=0.5)
    choices = ", ".join(known[:12]) + (", .." if len(known) > 12 else "")
    advice = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {choices}."
    return f"Unknown {kind} '{name}'. {advice}"


@contextmanager
def suppress_broken() -> Iterator[None]:
    """Goes on without input that is absent or broken. A failure that may not last is raised: it must not be cached."""
    try:
        yield
    except NotApplicable as error:
        if error.code in TRANSIENT:
            raise
