"""How the suite's samples become a model's score, and the words for it."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw

from worldatlas_eval.core.loops import completed
from worldatlas_eval.core.records import Record
from worldatlas_eval.core.registry import register
from worldatlas_eval.core.suite import Gate, Provisional, Suite, Ungated
from worldatlas_eval.suites.memory_loop.curves import CURVES
from worldatlas_eval.suites.memory_loop.film import shots
from worldatlas_eval.suites.memory_loop.journey import PairSettings
from worldatlas_eval.suites.memory_loop.panels import opening, pair_table, shown_pairs
from worldatlas_eval.suites.memory_loop.sentences import sentence
from worldatlas_eval.suites.memory_loop.verdicts import VERDICTS, verdict
from worldatlas_eval.suites.named_lengths import named_seconds

GATE = "memory_return_gate"
HEADLINE = ("memory_revisit_fidelity", "memory_scene_f1", "memory_geometric_closure", "memory_rendering_recovery")
_PAIR_METRICS = (
    "memory_revisit_fidelity",
    "memory_geometric_closure",
    "memory_rendering_recovery",
    "memory_half_life",
    "memory_aligned_fidelity",
)


class _GateDetails(msgspec.Struct):
    gate_passed: bool | None = None


def _gate_passed(record: Record[Raw]) -> bool | None:
    """From the gate's own result, or from another closed-loop metric's details if it was not asked for."""
    gate = record.metrics.get(GATE)
    if gate and not (gate.reason and gate.reason.code == "not_scored"):
        return None if gate.raw is None else gate.raw == 1
    told = (msgspec.json.decode(result.details, type=_GateDetails).gate_passed for result in record.metrics.values())
    return next((passed for passed in told if passed is not None), None)


def _has_published_rules(settings: Mapping[str, Any]) -> bool:
    """Told by two that `default` departs from, so that any config which extends `worldatlas` counts."""
    return bool(settings.get("accept_jump_cuts", True)) and settings.get("closure_unmatched", "skip") == "skip"


MEMORY_LOOP = register(
    Suite(
        name="memory_loop",
        title="Memory",
        description="What video world models remember when the camera leaves and comes back",
        headline=HEADLINE,
        beside=("memory_recall", "camera_following", "memory_aligned_fidelity", "memory_covisible_f1"),
        note="The mean of WorldAtlas's four metrics: fidelity, scene F1, closure and rendering. It is 0 for a sample "
        "whose camera did not leave and come back.",
        settings=PairSettings,
        complete_sample=completed,
        named_seconds=named_seconds,
        gate=Gate(
            metric=GATE,
            passed=_gate_passed,
            failed_notice="So it fails the return gate, WorldAtlas's test that the camera left and came back, and its "
            "memory score is 0.",
        ),
        provisional=Provisional(
            ranked_by="memory_recall",
            # An estimated track comes with no depth, and so with no scene F1.
            headline=tuple(name for name in HEADLINE if name != "memory_scene_f1"),
            note="This ranking is provisional, because it has videos with no measured camera poses. (A command is no "
            "measurement.) It cannot be compared with official WorldAtlas scores.",
            score_note="The mean of fidelity, closure and rendering, with estimated poses. It is 0 for a sample whose "
            "camera did not leave and come back.",
        ),
        ungated=Ungated(
            is_shown=_has_published_rules,
            note="The ungated mean is what WorldAtlas's leaderboard code computes: the plain mean of the four metrics, "
            "with no gate, over the samples that have them. Compare it with that leaderboard's Memory. The memory "
            "score is made of gated task means, as WorldAtlas's page on scene F1 describes them, and standing still "
            "cannot win it.",
        ),
        verdict=verdict,
        verdicts=VERDICTS,
        reference="ceiling",
        idle_verdicts=("no revisit", "disobeyed"),
        shown_pairs=shown_pairs,
        exported_pairs={"memory_recall": "revisits"} | dict.fromkeys(_PAIR_METRICS, "per_pair"),
        panel=pair_table,
        curves=CURVES,
        leading=("memory_recall", "camera_following"),
        sentence=sentence,
        film=shots,
        film_legend="Red: changed. Blue: moves. Grey: an overlay, ignored.",
        has_film=lambda details: bool(details.get("memory_recall", {}).get("revisits")),
        opening=opening,
    )
)
