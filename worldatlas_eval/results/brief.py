"""Records with only what a ranking reads. Whole ones are thirty times the size, and a run may have ten thousand."""

from typing import Any

import msgspec
from msgspec import Raw

from worldatlas_eval.core.records import Record
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.results.columns import columns_in

_NO_DETAILS = Raw(b"{}")


class BriefRecord(Record[Raw], frozen=True, kw_only=True):
    gate_passed: bool | None  # a gate may read details, so it is asked before they are dropped


def brief(suite: Suite, record: Record[Raw]) -> BriefRecord:
    metrics = {}
    for name, result in record.metrics.items():
        columns = columns_in(name, result.details)
        details = Raw(msgspec.json.encode(columns)) if columns else _NO_DETAILS
        metrics[name] = msgspec.structs.replace(result, details=details)
    fields: dict[str, Any] = msgspec.structs.asdict(record) | {"metrics": metrics}
    return BriefRecord(**fields, gate_passed=gate_passed(suite, record))


def gate_passed(suite: Suite, record: Record[Raw]) -> bool | None:
    """None if the suite has no gate, or it was not measured."""
    if isinstance(record, BriefRecord):
        return record.gate_passed
    return suite.gate.passed(record) if suite.gate else None
