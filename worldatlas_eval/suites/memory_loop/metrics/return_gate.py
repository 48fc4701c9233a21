"""The gate."""

from typing import Any

import numpy as np

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.inputs.scene_depth import SCENE_DEPTH
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.inputs.track_faults import short_track
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.journey import PairSettings
from worldatlas_eval.suites.memory_loop.journey_charts import JourneyCharts
from worldatlas_eval.suites.memory_loop.pairs import JOURNEY
from worldatlas_eval.suites.memory_loop.panels import from_template, stored_pairs

PATH_POINTS = 121


def _explain(details: Details, settings: PairSettings) -> str:
    if not details["departed"]:
        needed = settings.min_departure_factor * settings.max_pair_distance
        return f"The camera never left: it got {details['departure'] / needed:.0%} of the way that counts as leaving."
    if not details["returned"] and details.get("jump_cuts"):
        return (
            f"The camera left, and did not come back. A jump cut, as at frame {details['jump_cuts'][-1]}, is no return."
        )
    if not details["returned"]:
        return "The camera left, and never came back to a pose it had been in."
    return f"The camera left, and {details['strict_pairs']} later poses came back to an earlier one."


def _panel(page: SamplePage) -> str:
    gate, split = page.details["memory_return_gate"], page.details.get("memory_scene_f1", {})
    charts = JourneyCharts(gate, stored_pairs(page.details), split) if "path" in gate else None
    return from_template("journey", page=page, warnings=gate.get("warnings", []), journey=charts, split=split)


def _check(rollout: RolloutAnalysis) -> None:
    return_gate(rollout, rollout.settings)


@metric(
    "memory_return_gate",
    title="Return gate",
    position=1,
    backend="pose_loop_gate",
    experimental=False,
    needs=(JOURNEY,),
    settings=PairSettings,
    revision=2,
    explain=_explain,
    panel=_panel,
    check=_check,
)
def return_gate(rollout: RolloutAnalysis, settings: PairSettings) -> Score:
    """Whether the camera's poses show that it left and came back. If not, the metrics that use poses count as 0."""
    journey, video = rollout[JOURNEY], rollout[VIDEO]
    details = {
        "departed": journey.departed,
        "returned": journey.returned,
        "failed": [half for half, held in (("departure", journey.departed), ("return", journey.returned)) if not held],
        "departure": journey.departure,
        "strict_pairs": len(journey.strict_pairs),
        "jump_cuts": journey.jumps,
        "scale": journey.space.scale,
        "scene_depth": rollout[SCENE_DEPTH] if settings.translation_floor else None,
        "track_coverage": journey.coverage,
        "frame_count": video.frame_count,
        "fps": video.fps,
        "path": _path(rollout),
    }
    if journey.gate_passed is None:
        raise NotApplicable(
            "short_track", short_track(rollout.files, rollout[TRACK], video, journey.coverage).message, details
        )
    return Score(float(journey.gate_passed), details)


def _path(rollout: RolloutAnalysis) -> dict[str, Any]:
    """A sketch of the track as the first camera sees it, so that a report can draw it without the sidecars."""

    track = rollout[TRACK]
    rows = spread(len(track.frames), PATH_POINTS)
    poses = np.linalg.inv(track.poses[0]) @ track.poses[rows]
    return {
        "frame": track.frames[rows].tolist(),
        "right": poses[:, 0, 3].round(3).tolist(),
        "forward": poses[:, 2, 3].round(3).tolist(),
        "heading_degrees": np.degrees(np.unwrap(np.arctan2(poses[:, 0, 2], poses[:, 2, 2]))).round(1).tolist(),
        "distance": rollout[JOURNEY].space.from_row(0)[rows].round(3).tolist(),
    }
