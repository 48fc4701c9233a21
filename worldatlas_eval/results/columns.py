"""The numbers in a metric's details that tables and exports show beside its score."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

from worldatlas_eval.core.registry import all_metrics


def headings_of(metric: str) -> Mapping[str, str]:
    """By key of its details. There are none for a stored metric whose plug-in is not installed here."""
    return found.columns if (found := all_metrics().get(metric)) else {}


def columns_in(metric: str, details: Raw) -> dict[str, float | None]:
    """A column is None where the details have no number for it, as in a record that an earlier release stored."""
    if not (keys := tuple(headings_of(metric))):
        return {}
    values = msgspec.structs.astuple(_decoder(keys).decode(details))
    return {key: float(one) if isinstance(one, int | float) else None for key, one in zip(keys, values, strict=True)}


@cache
def _decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    """It skips the rest of the details, which is most of a record."""
    names = {f"column_{place}": key for place, key in enumerate(keys)}
    return msgspec.json.Decoder(msgspec.defstruct("Columns", [(name, Any, None) for name in names], rename=names))
