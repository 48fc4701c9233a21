from __future__ import annotations

from typing import TYPE_CHECKING, Any

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.registry import PAIR_SETTINGS, Score, metric

if TYPE_CHECKING:
    from worldatlas_eval.core.settings import Settings
    from worldatlas_eval.rollout.analysis import RolloutAnalysis

PATH_POINTS = 121


@metric(
    "memory_return_gate",
    title="Gate",
    position=1,
    backend="pose_loop_gate",
    experimental=False,
    needs=("video", "poses"),
    settings=PAIR_SETTINGS,
)
def return_gate(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """Whether the camera left and came back."""
    journey, video = rollout.journey, rollout.video
    details = {
        "departed": journey.departed,
        "returned": journey.returned,
        "failed": [half for half, held in (("departure", journey.departed), ("return", journey.returned)) if not held],
        "departure": journey.departure,
        "strict_pairs": len(journey.strict_pairs),
        "scale": journey.space.scale,
        "scene_depth": rollout.scene_depth if settings.translation_floor else None,
        "track_coverage": journey.coverage,
        "frame_count": video.frame_count,
        "fps": video.fps,
        "path": _path(rollout),
    }
    if journey.gate_passed is None:
        frames = rollout.track.frames
        raise NotApplicable(
            "short_track",
            f"{rollout.files.poses or video.path}: the track covers {journey.coverage:.0%} of the video (frames "
            f"{frames[0]} to {frames[-1]} of {video.frame_count}) and shows no loop, which may lie in the rest. "
            "Estimate poses for the whole video; ViPE's run.py stops at frame 1,000 unless told otherwise.",
            details,
        )
    return Score(float(journey.gate_passed), details)


def _path(rollout: RolloutAnalysis) -> dict[str, Any]:
    """A sketch of the track as the first camera sees it, so that a report can draw it without the sidecars."""
    import numpy as np

    from worldatlas_eval.core.sampling import spread

    track = rollout.track
    rows = spread(len(track.frames), PATH_POINTS)
    poses = np.linalg.inv(track.poses[0]) @ track.poses[rows]
    return {
        "frame": track.frames[rows].tolist(),
        "right": poses[:, 0, 3].round(3).tolist(),
        "forward": poses[:, 2, 3].round(3).tolist(),
        "heading_degrees": np.degrees(np.unwrap(np.arctan2(poses[:, 0, 2], poses[:, 2, 2]))).round(1).tolist(),
        "distance": rollout.journey.space.from_row(0)[rows].round(3).tolist(),
    }
