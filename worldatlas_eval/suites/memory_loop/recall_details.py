"""Recall's evidence as the details of a record. docs/bare-videos.md describes each key."""

from collections.abc import Sequence

import numpy as np

from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.metric import Details
from worldatlas_eval.recall.evidence import Evidence
from worldatlas_eval.recall.judging import Revisit
from worldatlas_eval.suites.memory_loop.verdicts import REMEMBERED_FROM

FORGOTTEN_BELOW = 0.5
CURVE_POINTS = 8
# In a revisit's `cells`. Any other character is a digit: how much of the cell is the same, in ninths.
NOT_JUDGED, MOVING = "-", "m"


def details_of(evidence: Evidence, to_pixels: Floats) -> Details:
    """`to_pixels` leads from shares of the frame's sides to the pixels of the working size."""
    path, revisits = evidence.path, evidence.revisits
    rows = [_row(one, evidence, to_pixels) for one in revisits]
    return {
        "outcome": evidence.outcome,
        "share_kept": round(evidence.share_kept, 4),
        "share_that_left": round(evidence.share_that_left, 3),
        "share_that_returned": round(evidence.share_that_returned, 3),
        "share_moving": round(evidence.share_moving, 3),
        "share_not_judged": round(evidence.share_not_judged, 3),
        "seconds_out_of_view": round(evidence.seconds_out_of_view, 2),
        "share_of_way_back": round(path.way_back(), 3) if evidence.outcome != "never_left" else None,
        "forgetting_onset_frame": _onset(revisits, evidence),
        "half_life_seconds": None,
        "by_video_time": _binned(rows, "seconds"),
        "by_time_out_of_view": _binned(rows, "seconds_out_of_view"),
        "revisits": rows,
        "collapse_frame": None if evidence.collapse is None else int(path.frames[evidence.collapse]),
        "fade_frame": None if evidence.fade is None else int(path.frames[evidence.fade]),
        "chance": round(evidence.chance, 3),
        "pose_source": path.source,
        "lost_frames": path.lost,
        "jump_cuts": path.jumps,
    }


def _row(revisit: Revisit, evidence: Evidence, to_pixels: Floats) -> Details:
    first, later = (int(evidence.path.frames[row]) for row in (revisit.first, revisit.closest))
    ninths = np.rint(9 * revisit.same.clip(0, 1)).astype(int).astype(str)
    cells = np.where(revisit.area == 0, NOT_JUDGED, np.where(revisit.moving, MOVING, ninths))
    homography = None
    if revisit.homography is not None:
        in_pixels = to_pixels @ np.linalg.pinv(revisit.homography) @ np.linalg.inv(to_pixels)
        homography = [float(f"{entry:.4g}") for entry in in_pixels.ravel()]
    return {
        "first_frame": first,
        "revisit_frame": later,
        "seconds": round(later / evidence.fps, 3),
        "gap_seconds": round((later - first) / evidence.fps, 3),
        "seconds_out_of_view": round(float(np.average(revisit.frames_away, weights=revisit.area)) / evidence.fps, 3),
        "score": round(revisit.score, 4),
        "returned_share": round(float(revisit.area.mean()), 3),
        "weight": round(revisit.weight / sum(one.weight for one in evidence.revisits), 4),
        "homography": homography,
        "cells": "".join(cells),
    }


def _onset(revisits: Sequence[Revisit], evidence: Evidence) -> int | None:
    """The first bad revisit from which on the video does not make up for it."""
    for number, revisit in enumerate(revisits):
        rest = revisits[number:]
        from_here_on = np.average([one.score for one in rest], weights=[one.weight for one in rest])
        if revisit.score < FORGOTTEN_BELOW and from_here_on < REMEMBERED_FROM:
            # By half-way between its arrival and its closest frame, much of the scenery is back in view.
            row = revisit.rows[0] if revisit.is_debt else (revisit.rows[0] + revisit.closest) // 2
            return int(evidence.path.frames[row])
    return None


def _binned(rows: Sequence[Details], key: str) -> list[Details]:
    """The revisits' weighted means, in up to CURVE_POINTS equal spans of `key`."""
    if not rows:
        return []
    seconds, scores, weights = (np.array([row[name] for row in rows]) for name in (key, "score", "weight"))
    spans = (
        ((seconds - seconds.min()) / max(np.ptp(seconds), 1e-9) * CURVE_POINTS).astype(int).clip(max=CURVE_POINTS - 1)
    )

    def mean(values: Floats, span: int) -> float:
        return round(float(np.average(values[spans == span], weights=weights[spans == span] + 1e-9)), 3)

    return [{"seconds": mean(seconds, span), "recall": mean(scores, span)} for span in np.unique(spans)]
