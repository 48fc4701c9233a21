"""The suite's own parts of a sample's page: which pairs it shows, and the table of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from markupsafe import Markup

from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.registry import title_of
from worldatlas_eval.core.sample_page import FILM, SamplePage
from worldatlas_eval.panels.html import rendered
from worldatlas_eval.suites.memory_loop.curves import timeline

_PAIR_METRICS = ("memory_revisit_fidelity", "memory_rendering_recovery", "memory_geometric_closure")


def from_template(name: str, **context: Any) -> Markup:
    return rendered(Path(__file__).with_name("templates") / f"{name}.html", **context)


def stored_pairs(details: Mapping[str, Details]) -> list[Details]:
    """The scored pairs, from whichever metric has them."""
    return next(filter(None, (details.get(metric, {}).get("per_pair") for metric in _PAIR_METRICS)), [])


def shows_scored_pairs(details: Mapping[str, Details]) -> bool:
    return any(found.get("gate_passed") for found in details.values()) or not details.get("memory_recall", {}).get(
        "revisits"
    )


def shown_pairs(details: Mapping[str, Details]) -> list[Details]:
    """The scored pairs if they are revisits. Else recall's, the scored pairs anyway, or the video's two ends."""
    if not shows_scored_pairs(details):
        return [pair | {"measure": "recall"} for pair in details["memory_recall"]["revisits"]]
    for metric in _PAIR_METRICS:
        if pairs := details.get(metric, {}).get("per_pair"):
            labels = {"measure": title_of(metric).lower(), "is_revisit": bool(details[metric].get("gate_passed"))}
            return [pair | labels for pair in pairs]
    frames = details.get("memory_recall", {}).get("frame_count")
    ends = details.get("memory_revisit_consistency", {}).get("sampled_frames") or (frames and [0, frames - 1])
    return [{"first_frame": ends[0], "revisit_frame": ends[-1], "is_revisit": False}] if ends else []


def opening(page: SamplePage) -> str:
    recall, following = (page.details.get(name, {}) for name in ("memory_recall", "camera_following"))
    if "revisits" not in recall:
        return ""
    has_film = FILM in page.pictures
    drawn = timeline(recall, following, has_film)
    return from_template(
        "opening", page=page, recall=recall, timeline=drawn, has_film=has_film, astray=following.get("departures")
    )


def pair_table(page: SamplePage) -> str:
    by_metric = {metric: found["per_pair"] for metric, found in page.details.items() if found.get("per_pair")}
    by_metric.pop("memory_half_life", None)  # its pairs are fidelity's
    return from_template("pairs", pairs=stored_pairs(page.details), by_metric=by_metric)
