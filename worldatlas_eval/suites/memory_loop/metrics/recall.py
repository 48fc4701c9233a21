"""Recall: of the scenery that left the view and came back, the share that came back the same."""

from collections.abc import Sequence

import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.metric import Details, Score
from worldatlas_eval.core.registry import metric
from worldatlas_eval.core.sample_page import SamplePage
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.core.settings import Settings
from worldatlas_eval.core.words import count
from worldatlas_eval.geometry.returns import Returns
from worldatlas_eval.imaging.alignment import Visit
from worldatlas_eval.inputs.camera_path import CAMERA_PATH, require_followed
from worldatlas_eval.inputs.command import COMMAND, command_details, has_command
from worldatlas_eval.inputs.reference import REFERENCE
from worldatlas_eval.inputs.reference_motion import no_revisit
from worldatlas_eval.inputs.screen import OVERLAYS
from worldatlas_eval.inputs.video import VIDEO
from worldatlas_eval.recall.search import Revisit
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.suites.memory_loop.collapse import collapse_frame
from worldatlas_eval.suites.memory_loop.commanded import FINDINGS, OBEDIENCE, QUESTIONS, WAY_BACK
from worldatlas_eval.suites.memory_loop.curves import recall_chart
from worldatlas_eval.suites.memory_loop.decay import halving_time
from worldatlas_eval.suites.memory_loop.panels import from_template
from worldatlas_eval.suites.memory_loop.sentences import why_no_revisit
from worldatlas_eval.suites.memory_loop.verdicts import REMEMBERED_FROM

FORGOTTEN_BELOW = 0.5
CURVE_POINTS = 8


def _explain(details: Details, settings: Settings) -> str:
    if details["outcome"] != "returned":
        return f"There was no revisit: {why_no_revisit(details)}."
    onset = details["forgetting_onset_frame"]
    verdict = "" if onset is None else f" Forgetting sets in at {onset / details['fps']:.0f} s."
    if (reached := details.get("share_reached", 1)) < 1:
        verdict += f" It got to {reached:.0%} of the commanded revisits, and the rest count as 0."
    if (turned := details.get("share_of_turn_made", 1)) < 1:
        verdict += f" It turned away much less than it was told to, so the score is multiplied by {turned:.2f}."
    return f"Measured on {count(len(details['revisits']), 'revisit')}.{verdict}"


def _panel(page: SamplePage) -> str:
    details = page.details["memory_recall"]
    return from_template("recall", details=details, chart=recall_chart(details)) if details.get("revisits") else ""


@metric(
    "memory_recall",
    title="Recall",
    position=0,
    backend="aligned_correlation",
    needs=(FINDINGS,),
    may_use=(WAY_BACK,),
    settings=Settings,
    gated=False,
    check=has_command,
    revision=2,
    columns={"share_that_returned": "Came back", "seconds_out_of_view": "Away (s)"},
    explain=_explain,
    panel=_panel,
    tolerance=0.02,
)
def recall(rollout: RolloutAnalysis, settings: Settings) -> Score:
    """Of the scenery that left the view and came back, the share that came back the same."""
    if has_command(rollout) and not rollout[QUESTIONS]:
        source = rollout[COMMAND].source
        raise no_revisit(
            rollout[REFERENCE][VIDEO].path if source == "reference" else f"The command of {rollout[VIDEO].path}"
        )
    video, camera, findings = rollout[VIDEO], rollout[CAMERA_PATH], rollout[FINDINGS]
    # A video that could not be followed may well have left. A blank one has nothing that could.
    if findings.outcome == "never_left" and _is_detailed(findings.visits):
        require_followed(rollout)
    counted = findings.revisits
    score = (
        float(np.average([one.score for one in counted], weights=[one.weight for one in counted])) if counted else 0.0
    )
    details = {
        "outcome": findings.outcome,
        "share_that_left": round(findings.share_that_left, 3),
        "share_that_returned": round(findings.share_that_returned, 3),
        "share_of_way_back": round(camera.path.way_back(), 3) if findings.outcome != "never_left" else None,
        **_curves(counted, findings.returns, video.fps),
        "collapse_frame": collapse_frame(findings.visits, camera),
        "chance": round(findings.chance, 3),
        "pose_source": camera.source,
        "lost_frames": camera.lost,
        "jump_cuts": camera.jumps,
        "screen": rollout[OVERLAYS].details(),
        "frame_count": video.frame_count,
        "fps": video.fps,
        **command_details(rollout, rollout[COMMAND].source if has_command(rollout) else None),
    }
    if questions := rollout[QUESTIONS]:
        reached, turned = questions.reached(counted, rollout[WAY_BACK] or 0), questions.share_of_turn_made(findings)
        details |= {
            "recall_where_reached": round(score, 4),
            "following": rollout[OBEDIENCE].score(rollout[WAY_BACK]),
            "share_reached": round(float(reached.mean()), 3),
            "share_of_turn_made": round(turned, 3),
            "commanded_revisits": np.column_stack([questions.frames(), reached]),
        }
        score *= float(reached.mean()) * turned
    return Score(score, details)


def _is_detailed(visits: Sequence[Visit]) -> bool:
    return bool(np.median([len(visits[place].features.points) >= 100 for place in spread(len(visits), 9)]))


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
            "homography": [float(f"{entry:.4g}") for entry in one.homography.ravel()],
        }
        for one, seconds in zip(revisits, away, strict=True)
    ]
    # One bad frame is blur or a passer-by. Three in a row are forgetting, unless the rest of the video makes up for it.
    onsets = (
        one
        for row, one in enumerate(revisits)
        if scores[row : row + 3].max() < FORGOTTEN_BELOW
        and np.average(scores[row:], weights=weights[row:]) < REMEMBERED_FROM
    )
    return {
        "forgetting_onset_frame": next((int(frames[one.place]) for one in onsets), None),
        "seconds_out_of_view": round(float(np.average(away, weights=weights)), 2) if revisits else 0.0,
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
