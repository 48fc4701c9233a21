"""The suite's own inputs: the camera's journey, and the pairs of frames that the official metrics compare."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.inputs import Input
from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.registry import register
from worldatlas_eval.geometry.revisits import Pair
from worldatlas_eval.geometry.tracks import carried_on
from worldatlas_eval.inputs.pictures import Comparison
from worldatlas_eval.inputs.probes import PROBES
from worldatlas_eval.inputs.scene_depth import DEPTH_READING, SCENE_DEPTH
from worldatlas_eval.inputs.screen import SCREEN
from worldatlas_eval.inputs.track import TRACK
from worldatlas_eval.inputs.track_faults import stops_before_return
from worldatlas_eval.inputs.track_test import require_sound_track
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.readers.track import Track
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.journey import Journey, PairSettings, trace_journey


def _journey(rollout: RolloutAnalysis) -> Journey:
    track, video, settings = rollout[TRACK], rollout[VIDEO], rollout.settings

    def traced(scene_depth: float, along: Track = track) -> Journey:
        return trace_journey(along, video.frame_count, video.fps, scene_depth, settings, rollout[PROBES].runs_on)

    scene_depth = rollout[SCENE_DEPTH] if settings.translation_floor else None
    journey = traced(scene_depth or 1.0)
    if journey.gate_passed is not False:
        return journey
    # With unreadable depth the scale is a guess. It must not fail a journey that is a loop in a smaller scene.
    depth_errors = rollout[DEPTH_READING].errors if settings.translation_floor and scene_depth is None else []
    if depth_errors and traced(0).gate_passed:
        raise depth_errors[-1]
    if rollout.files.poses and settings.refuse_wrong_tracks and track.misses_an_end(video.frame_count, video.fps):
        frames, poses = carried_on(track.frames, track.poses, video.frame_count, video.fps)
        if traced(scene_depth or 1.0, replace(track, frames=frames, poses=poses)).gate_passed:
            raise stops_before_return(rollout.files, track, video)
    return journey


def _details(rollout: RolloutAnalysis) -> Details:
    with suppress(NotApplicable):
        require_sound_track(rollout)
        journey, track = rollout[JOURNEY], rollout[TRACK]
        warnings = list(dict.fromkeys(error.message for error in rollout[DEPTH_READING].errors))
        details = {"gate_passed": journey.gate_passed, "pair_source": journey.pair_source, "pose_source": track.source}
        return details | track.notes | ({"warnings": warnings} if warnings else {})
    source = "estimated" if rollout.is_estimated(TRACK) else None
    return {"gate_passed": None, "pair_source": None, "pose_source": source}


def _pairs(rollout: RolloutAnalysis) -> list[Pair]:
    """The scored pairs, by rising gap."""
    if not rollout[JOURNEY].scored_pairs:
        seconds = rollout.settings.min_gap_seconds
        raise NotApplicable("too_few_frames", f"{rollout[VIDEO].path}: no two poses are {seconds:g} s apart.")
    return rollout[JOURNEY].scored_pairs


def _pair_frames(rollout: RolloutAnalysis) -> list[Comparison]:
    frames = rollout[TRACK].frames
    return [(int(frames[pair.first]), int(frames[pair.revisit])) for pair in rollout[PAIRS]]


JOURNEY: Input[Journey] = register(
    Input(
        name="journey",
        word="poses",
        suite="memory_loop",
        make=_journey,
        needs=(VIDEO, SCREEN, TRACK, SCENE_DEPTH),
        may_use=(PROBES,),
        settings=PairSettings,
        details=_details,
    )
)
PAIRS = register(Input(name="pairs", word="poses", suite="memory_loop", make=_pairs, needs=(JOURNEY,)))
PAIR_FRAMES = register(Input(name="pair_frames", word="poses", suite="memory_loop", make=_pair_frames, needs=(PAIRS,)))


def scored_pairs(rollout: RolloutAnalysis) -> list[Comparison]:
    return rollout[PAIR_FRAMES]


def per_pair(rollout: RolloutAnalysis, **columns: Sequence[Any]) -> list[Details]:
    """The details' `per_pair`: what identifies each scored pair, and a value from each column."""
    file_rows = rollout[TRACK].file_rows
    return [
        {
            "first_index": int(file_rows[pair.first]),
            "revisit_index": int(file_rows[pair.revisit]),
            "first_frame": first_frame,
            "revisit_frame": revisit_frame,
            "gap_seconds": pair.gap_seconds,
            "pose_distance": pair.distance,
        }
        | dict(zip(columns, values, strict=True))
        for pair, (first_frame, revisit_frame), *values in zip(
            rollout[PAIRS], rollout[PAIR_FRAMES], *columns.values(), strict=True
        )
    ]
