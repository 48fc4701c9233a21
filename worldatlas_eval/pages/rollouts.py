"""A stored record as the report shows it."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Raw

from worldatlas_eval.core.config import stored_settings
from worldatlas_eval.core.errors import FAILURES
from worldatlas_eval.core.numbers import mean
from worldatlas_eval.core.outdir import short_hash
from worldatlas_eval.core.records import Record, Summary
from worldatlas_eval.core.registry import shows_raw, weights_keys
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.pages.publishing import slug, without_paths
from worldatlas_eval.results.aggregate import ScoreTable
from worldatlas_eval.results.brief import gate_passed
from worldatlas_eval.results.store import StoredModel

STATUSES = {
    "scored": "Every metric of the suite's score was measured.",
    "partly scored": "Some were not, as when the video came with no camera poses or depth. Its page says why.",
    "provisional": "The camera poses were estimated from the video.",
    "broken": "A file is damaged, or a computation failed. Its page says what to do.",
    "not scored": "Nothing was measured. Its page says why.",
}


@dataclass
class ShownRollout:
    model: str
    suite: Suite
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
        passed = gate_passed(self.suite, self.record)
        return {True: "passed", False: "failed", None: "unmeasured"}[passed]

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
        return bool(self.record.prediction_path) and not os.path.exists(self.record.prediction_path or "")

    @cached_property
    def fingerprint(self) -> str:
        return short_hash(msgspec.json.encode(self.record))

    def page_key(self) -> str:
        """Changes with everything that its page shows."""
        return repr((self.model, self.fingerprint, sorted(self.pictures), self.picture_problem, self.video_moved))

    def details(self) -> dict[str, dict[str, Any]]:
        """By metric. They are most of a record's size, and so are not kept."""
        return {name: msgspec.json.decode(result.details) for name, result in self.record.metrics.items()}

    @cached_property
    def pairs(self) -> list[dict[str, Any]]:
        keys = ("first_frame", "revisit_frame", "gap_seconds", "score", "measure", "is_revisit")
        return [{key: pair[key] for key in keys if key in pair} for pair in self.suite.shown_pairs(self.details())]

    def shown_score(self, metric: str) -> float | None:
        result = self.record.metrics.get(metric)
        return None if not result else result.raw if shows_raw(metric) else result.normalized

    def opening_pair(self) -> int:
        """The pair with pictures that its page opens on, and that the audit shows."""
        drawn = self.drawn_pairs()
        return worst if (worst := self.worst_pair()) is not None and worst in drawn else drawn[-1]

    def worst_pair(self) -> int | None:
        scored = [(pair["score"], place) for place, pair in enumerate(self.pairs) if pair.get("score") is not None]
        return min(scored)[1] if scored else None

    def compared_frames(self) -> list[tuple[int, int]]:
        return [(pair["first_frame"], pair["revisit_frame"]) for pair in self.pairs]

    def drawn_pairs(self) -> list[int]:
        return sorted(int(name.partition("-")[0]) for name in self.pictures if name.endswith("-first.jpg"))

    def public(self, message: str) -> str:
        video = self.record.prediction_path
        linked_to = video and os.path.dirname(os.path.realpath(video))
        weights = map(os.path.dirname, filter(None, (getattr(self.settings, key) for key in weights_keys())))
        return without_paths(message, (self.summary.results_folder, self.summary.vipe_results, linked_to, *weights))


def model_folder(model: str) -> str:
    return f"models/{slug(model)}"


def shown_rollouts(model: StoredModel) -> list[ShownRollout]:
    """Worst first. Those with no score come last."""
    official, provisional = (ScoreTable(model.suite, model.records, flag) for flag in (False, True))
    shown, settings = [], stored_settings(model.summary.config.settings)
    for row, record in enumerate(model.records):
        table = provisional if record.estimated_poses else official
        scores = [table.task_scores(metric)[row] for metric in table.headline]
        shown.append(
            ShownRollout(
                model.name, model.suite, model.summary, settings, record, None if None in scores else mean(scores)
            )
        )

    def badness(rollout: ShownRollout) -> tuple[bool, float]:
        results = rollout.record.metrics
        stand_in = results.get(model.suite.provisional.ranked_by) if model.suite.provisional else None
        known = (
            rollout.score,
            stand_in.normalized if stand_in else None,
            mean(one.normalized for one in results.values()),
        )
        return rollout.score is None, next((score for score in known if score is not None), 2.0)

    return sorted(shown, key=badness)
