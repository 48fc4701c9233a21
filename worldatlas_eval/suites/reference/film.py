"""The rollout beside its ground truth, at moments spread over the video."""

from collections.abc import Mapping

import numpy as np

from worldatlas_eval.core.arrays import Image, Ints
from worldatlas_eval.core.metric import Details
from worldatlas_eval.core.registry import title_of
from worldatlas_eval.core.sample_page import Shot, shot_size
from worldatlas_eval.core.sampling import spread
from worldatlas_eval.inputs.pairing import PAIRING
from worldatlas_eval.inputs.reference import REFERENCE
from worldatlas_eval.inputs.video import FRAME_PASS, VIDEO
from worldatlas_eval.rollout.analysis import RolloutAnalysis
from worldatlas_eval.rollout.frame_pass import SmallFrames

SHOTS = 32


def curves_in(details: Mapping[str, Details]) -> dict[str, Details]:
    """By metric. A plug-in's `curve` may be anything, and is passed over unless it has the shape of ours."""
    curves = {name: found.get("curve") for name, found in details.items()}
    return {name: one for name, one in curves.items() if isinstance(one, dict) and one.keys() == {"seconds", "values"}}


def filmed_metric(details: Mapping[str, Details]) -> str | None:
    """The one whose curve gives the film its moments and its captions."""
    return next(iter(curves_in(details)), None)


def moments(curve: Details) -> list[tuple[float, float]]:
    """The seconds and the value of each shot."""
    return [(curve["seconds"][point], curve["values"][point]) for point in spread(len(curve["values"]), SHOTS)]


def shots(rollout: RolloutAnalysis, details: Mapping[str, Details]) -> list[Shot]:
    if not (metric := filmed_metric(details)):
        return []
    video, pairing, shown = rollout[VIDEO], rollout[PAIRING], moments(details[metric]["curve"])
    rows = [int(np.abs(pairing.frames - seconds * video.fps).argmin()) for seconds, _ in shown]
    size = shot_size(rollout[REFERENCE][VIDEO].size)
    truths = _pictures(rollout[REFERENCE], pairing.reference_frames[rows], size)
    made = _pictures(rollout, pairing.frames[rows], size)
    return [
        Shot(
            truth,
            own,
            f"ground truth, {seconds:.1f} s",
            f"generated: {title_of(metric)} {value:.2f}",
            seconds * video.fps / video.frame_count,
        )
        for truth, own, (seconds, value) in zip(truths, made, shown, strict=True)
    ]


def _pictures(of: RolloutAnalysis, frames: Ints, size: tuple[int, int]) -> list[Image]:
    of[FRAME_PASS].feed(small := SmallFrames(set(frames.tolist()), size))
    return [small.pictures[frame] for frame in frames.tolist()]
