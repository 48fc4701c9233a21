"""A stored record as the report shows it."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Raw

from worldatlas_eval.core.config import stored_settings
from worldatlas_eval.core.errors import FAILURES
from worldatlas_eval.core.outdir import short_hash
from worldatlas_eval.core.records import Record, Summary
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.pages.publishing import slug, without_paths
from worldatlas_eval.results.aggregate import ScoreTable, gate_of, mean
from worldatlas_eval.results.store import StoredModel, details_of

_PAIR_METRICS = ("memory_revisit_fidelity", "memory_rendering_recovery", "memory_geometric_closure")


@dataclass
class ShownRollout:
    model: str
    summary: Summary
    settings: Settings
    record: Record[Raw]
    score: float | None  # the mean of its headline task scores, if all are known
    pictures: list[str] = field(default_factory=list)  # file names in its folder
    picture_problem: str | None = None

    @cached_property
    def folder(self) -> str:
        return f"{model_folder(self.model)}/{slug(self.record.sample_id)}"

    @property
    def page(self) -> str:
        return f"{self.folder}.html"

    @cached_property
    def gate(self) -> str:
        return {True: "passed", False: "failed", None: "unmeasured"}[gate_of(self.record)]

    @cached_property
    def status(self) -> str:
        results = self.record.metrics.values()
        if any(result.reason and result.reason.code in FAILURES for result in results):
            return "broken"
        if all(result.raw is None for result in results):
            return "not scored"
        if self.record.estimated_poses:
            return "provisional"
        return "partly scored" if self.score is None else "scored"

    @cached_property
    def video_moved(self) -> bool:
        return bool(self.record.prediction_path) and not os.path.isfile(self.record.prediction_path or "")

    @cached_property
    def fingerprint(self) -> str:
        return short_hash(msgspec.json.encode(self.record))

    def details(self, metric: str) -> dict[str, Any]:
        return details_of(self.record, metric)

    def pairs(self) -> list[dict[str, Any]]:
        """The scored pairs, from whichever metric has them."""
        return next(filter(None, (self.details(metric).get("per_pair") for metric in _PAIR_METRICS)), [])

    def worst_pair(self) -> int | None:
        scored = [(pair["score"], place) for place, pair in enumerate(self.pairs()) if pair["score"] is not None]
        return min(scored)[1] if scored else None

    def compared_frames(self) -> list[tuple[int, int]]:
        """The scored pairs' frames or, without poses, the video's two ends."""
        ends = self.details("memory_revisit_consistency").get("sampled_frames")
        pairs = [(pair["first_frame"], pair["revisit_frame"]) for pair in self.pairs()]
        return pairs or ([(ends[0], ends[-1])] if ends else [])

    def drawn_pairs(self) -> list[int]:
        return sorted(int(name.partition("-")[0]) for name in self.pictures if name.endswith("-first.jpg"))

    def public(self, message: str) -> str:
        video = self.record.prediction_path
        linked_to = video and os.path.dirname(os.path.realpath(video))
        weights = (
            os.path.dirname(path) for path in (self.settings.dino_weights, self.settings.texture_weights) if path
        )
        return without_paths(message, (self.summary.results_folder, self.summary.vipe_results, linked_to, *weights))


def model_folder(model: str) -> str:
    return f"models/{slug(model)}"


def shown_rollouts(model: StoredModel) -> list[ShownRollout]:
    """Worst first. Those with no score come last."""
    official, provisional = (ScoreTable(model.records, flag) for flag in (False, True))
    shown, settings = [], stored_settings(model.summary.config.settings)
    for row, record in enumerate(model.records):
        table = provisional if record.estimated_poses else official
        scores = [table.task_scores(metric)[row] for metric in table.headline]
        shown.append(
            ShownRollout(model.name, model.summary, settings, record, None if None in scores else mean(scores))
        )

    def badness(rollout: ShownRollout) -> tuple[bool, float]:
        known = mean(result.normalized for result in rollout.record.metrics.values())
        return rollout.score is None, next(score for score in (rollout.score, known, 2.0) if score is not None)

    return sorted(shown, key=badness)
