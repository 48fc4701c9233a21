"""The suite's own parts of a sample's page: which pairs it shows, and the table of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from markupsafe import Markup

from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.panels.html import rendered

_PAIR_METRICS = ("memory_revisit_fidelity", "memory_rendering_recovery", "memory_geometric_closure")


def from_template(name: str, **context: Any) -> Markup:
    return rendered(Path(__file__).with_name("templates") / f"{name}.html", **context)


def stored_pairs(details: Mapping[str, Details]) -> list[Details]:
    """The scored pairs, from whichever metric has them."""
    return next(filter(None, (details.get(metric, {}).get("per_pair") for metric in _PAIR_METRICS)), [])


def shown_pairs(details: Mapping[str, Details]) -> list[Details]:
    """The scored pairs if they are revisits. Else recall's, the scored pairs anyway, or the video's two ends."""
    recalled: list[Details] = details.get("memory_recall", {}).get("revisits", [])
    if recalled and not any(found.get("gate_passed") for found in details.values()):
        return recalled
    ends = details.get("memory_revisit_consistency", {}).get("sampled_frames")
    return stored_pairs(details) or ([{"first_frame": ends[0], "revisit_frame": ends[-1]}] if ends else [])


def pair_table(page: SamplePage) -> str:
    by_metric = {metric: found["per_pair"] for metric, found in page.details.items() if found.get("per_pair")}
    by_metric.pop("memory_half_life", None)  # its pairs are fidelity's
    return from_template("pairs", pairs=stored_pairs(page.details), by_metric=by_metric)
