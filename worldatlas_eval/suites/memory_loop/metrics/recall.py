"""Recall: of the scenery that left the view and came back, the share that came back the same."""

from collections.abc import Sequence

import numpy as np

from worldatlas_eval.core.arrays import Floats, Ints
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.geometry.returns import Returns
from worldatlas_eval.imaging.alignment import Visit
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.camera_path import CameraPath, camera_path, expect_camera_path
from worldatlas_eval.rollout.estimated_track import tracking_lost
from worldatlas_eval.suites.memory_loop.curves import recall_charts
from worldatlas_eval.suites.memory_loop.decay import halving_time
from worldatlas_eval.suites.memory_loop.panels import from_template
from worldatlas_eval.suites.memory_loop.revisit_search import Revisit, RevisitSearch

KEPT_FRAMES = 160
# A video has left, or come back, once this share of one frame has.
MIN_SHARE = 0.25
# A model still has the last moment's frames before it, so matching those is not memory. A very short clip needs less.
MIN_GAP_SECONDS, MIN_GAP_SHARE = 1.0, 0.4
MAX_LOST_SHARE = 0.5
FORGOTTEN_BELOW = 0.5
CURVE_POINTS = 8


def _kept_frames(rollout: RolloutAnalysis) -> Ints:
    return spread(rollout.video.frame_count, KEPT_FRAMES)


def _prepare(rollout: RolloutAnalysis) -> None:
    rollout.survey.expect(_kept_frames(rollout))
    expect_camera_path(rollout)


def _explain(details: Details, settings: Settings) -> str:
    if details["outcome"] == "never_left":
        return f"The camera never left: at most {details['share_that_left']:.0%} of a view went out of sight."
    if details["outcome"] == "never_returned":
        return f"The camera left and never came back: at best it came {details['share_of_way_back']:.0%} of the way."
    onset = details["forgetting_onset_frame"]
    verdict = "It never falls below a half for long." if onset is None else f"Forgetting sets in at frame {onset}."
    return f"Over {len(details['revisits'])} revisits. {verdict}"


def _panel(page: SamplePage) -> str:
    details = page.details["memory_recall"]
    return from_template("recall", details=details, charts=recall_charts(details)) if details.get("revisits") else ""


@metric(
    "memory_recall",
    title="Recall",
    position=0,
    backend="aligned_correlation",
    needs=("video", "poses if any"),
    settings=Settings,
    gated=False,
    prepare=_prepare,
    explain=_explain,
    panel=_panel,
    tolerance=0.02,
)
def recall(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """Of the scenery that left the view and came back, the share that came back the same."""
    _prepare(rollout)
    video, survey, frames = rollout.video, rollout.survey, _kept_frames(rollout)
    pictures, camera = survey.pictures(frames), camera_path(rollout, frames)
    window = survey.screen.window(survey.size)
    scenery = survey.screen.inside(survey.size)
    returns = Returns(camera.path, min(MIN_GAP_SECONDS * video.fps, MIN_GAP_SHARE * video.frame_count))
    visits = [Visit(pictures[frame][window], scenery) for frame in frames]
    revisits, chance = RevisitSearch(returns, visits).find(rollout.resources.map)

    left = float((returns.next_absent < len(frames)).mean(axis=1).max())
    returned = max((one.returned for one in revisits), default=0.0)
    outcome = "returned" if returned >= MIN_SHARE else "never_returned" if left >= MIN_SHARE else "never_left"
    if outcome == "never_left":
        _require_followed(rollout, camera, visits)
    counted = revisits if outcome == "returned" else []
    details = {
        "outcome": outcome,
        "share_that_left": round(left, 3),
        "share_that_returned": round(returned, 3),
        "share_of_way_back": round(returns.way_back(), 3) if outcome != "never_left" else None,
        **_curves(counted, returns, video.fps),
        "chance": round(chance, 3),
        "pose_source": camera.source,
        "lost_frames": camera.lost,
        "jump_cuts": camera.jumps,
        "screen": survey.screen.details(),
        "frame_count": video.frame_count,
        "fps": video.fps,
    }
    score = np.average([one.score for one in counted], weights=[one.weight for one in counted]) if counted else 0.0
    return Score(float(score), details)


def _require_followed(rollout: RolloutAnalysis, camera: CameraPath, visits: Sequence[Visit]) -> None:
    """A video that could not be followed may well have left. A blank one has nothing that could."""
    share = sum(stop - start for start, stop in camera.lost) / rollout.video.frame_count
    busy = [len(visits[place].features.points) >= 100 for place in spread(len(visits), 9)]
    if share > MAX_LOST_SHARE and np.median(busy):
        raise tracking_lost(rollout.video, camera.lost[0][0], f"and for {share:.0%} of the video in all")


def _curves(revisits: Sequence[Revisit], returns: Returns, fps: float) -> Details:
    frames = returns.path.frames
    scores, weights = np.array([one.score for one in revisits]), np.array([one.weight for one in revisits])
    away = np.array([returns.frames_out_of_view(one.partner, one.place) / fps for one in revisits])
    rows = [
        {
            "first_frame": int(frames[one.partner]),
            "revisit_frame": int(frames[one.place]),
            "seconds": round(frames[one.place] / fps, 3),
            "gap_seconds": round((frames[one.place] - frames[one.partner]) / fps, 3),
            "seconds_out_of_view": round(seconds, 3),
            "score": round(one.score, 4),
            "returned_share": round(one.returned, 3),
            "weight": round(one.weight, 4),
        }
        for one, seconds in zip(revisits, away, strict=True)
    ]
    # One bad frame is blur or a passer-by. Three in a row, or all that are left, are forgetting.
    onsets = (one for row, one in enumerate(revisits) if scores[row : row + 3].max() < FORGOTTEN_BELOW)
    return {
        "forgetting_onset_frame": next((int(frames[one.place]) for one in onsets), None),
        "half_life_seconds": halving_time(away, scores, weights),
        "by_video_time": _binned(np.array([row["seconds"] for row in rows]), scores, weights),
        "by_time_out_of_view": _binned(away, scores, weights),
        "revisits": rows,
    }


def _binned(seconds: Floats, scores: Floats, weights: Floats) -> list[Details]:
    if not len(seconds):
        return []
    bins = np.minimum((seconds - seconds.min()) / max(np.ptp(seconds), 1e-9) * CURVE_POINTS, CURVE_POINTS - 1).astype(
        int
    )
    return [
        {
            name: round(float(np.average(values[part], weights=weights[part])), 3)
            for name, values in (("seconds", seconds), ("recall", scores))
        }
        for part in (bins == number for number in np.unique(bins))
    ]
