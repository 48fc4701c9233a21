"""How alike two frames are. The first four are as papers quote them: on whole frames, overlays and all."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from worldatlas_eval.core.arrays import Array, Image
from worldatlas_eval.core.registry import all_networks
from worldatlas_eval.imaging import appearance
from worldatlas_eval.imaging.alignment import Visit, compare_visits, match_visits
from worldatlas_eval.imaging.ssim import WINDOW
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.suites.reference.analysis import Compare, FramePair, Measure, ReferenceAnalysis

MAX_PSNR = 100.0  # equal frames have no finite one
SMALLEST_SIDE = 32


def _each(rollout: ReferenceAnalysis, measure: Callable[[FramePair], float]) -> Compare:
    return lambda pairs: rollout.resources.map(measure, pairs)


def _require_room(rollout: ReferenceAnalysis) -> None:
    if min((video := rollout.reference.video).size) < SMALLEST_SIDE:
        raise invalid(video.path, f"its frames are under {SMALLEST_SIDE} pixels on a side.")


def psnr(pair: FramePair) -> float:
    error = appearance.mean_squared_error(*pair.rgb)
    return min(-10 * math.log10(error), MAX_PSNR) if error else MAX_PSNR


def _ssim(rollout: ReferenceAnalysis) -> Compare:
    _require_room(rollout)
    inner = slice(WINDOW // 2, -(WINDOW // 2))  # where the window lies inside the frame
    return _each(
        rollout, lambda pair: float(rollout.resources.ssim_map(*pair.rgb)[inner, inner].mean(dtype=np.float64))
    )


def _features(rollout: ReferenceAnalysis, name: str, pictures: Sequence[Image]) -> list[Array]:
    return rollout.resources.features(all_networks()[name], rollout.settings, lambda picture: picture, pictures)


def _dino(rollout: ReferenceAnalysis) -> Compare:
    def compare(pairs: Sequence[FramePair]) -> list[float]:
        found = _features(
            rollout, "dino", [one for both in rollout.resources.map(lambda pair: pair.rgb, pairs) for one in both]
        )
        return [appearance.cosine(*both) for both in zip(found[::2], found[1::2], strict=True)]

    return compare


def _lpips(rollout: ReferenceAnalysis) -> Compare:
    _require_room(rollout)

    def compare(pairs: Sequence[FramePair]) -> list[float]:
        stacked = rollout.resources.map(lambda pair: np.stack(pair.rgb), pairs)
        return [float(distance) for distance in _features(rollout, "lpips", stacked)]

    return compare


def _aligned(rollout: ReferenceAnalysis) -> Compare:
    """The reference says what is fixed to the screen, so that every model is judged on the same pixels."""
    survey = rollout.reference.survey
    window, scenery = survey.screen.window(survey.size), survey.screen.inside(survey.size)

    def aligned(pair: FramePair) -> float:
        made, truth = (Visit(frame.small(survey.size)[window], scenery) for frame in (pair.made, pair.truth))
        score = compare_visits(made, truth, np.eye(3)).score() or 0.0
        if score < 0.99 and (match := match_visits(made, truth)):
            likeness = compare_visits(made, truth, match.homography)
            # What the rollout should show and does not is missing, however well the rest matches.
            score = max(score, (likeness.score() or 0.0) * float(likeness.comparable.sum() / scenery.mask.sum()))
        return score

    return _each(rollout, aligned)


PSNR = Measure(lambda rollout: _each(rollout, psnr), sampled=False)
SSIM = Measure(_ssim, sampled=False)
DINO = Measure(_dino, sampled=True)
LPIPS = Measure(_lpips, sampled=True)
ALIGNED = Measure(_aligned, sampled=True)
