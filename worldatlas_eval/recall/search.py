"""From a video's path and its small frames to its evidence."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from worldatlas_eval.core.sampling import spread
from worldatlas_eval.geometry.camera_path import CameraPath
from worldatlas_eval.imaging.alignment import MIN_MATCHES, Visit, chance_score
from worldatlas_eval.recall.anchors import AnchorSearch
from worldatlas_eval.recall.collapse import collapse_row, debt_of
from worldatlas_eval.recall.comparison import Comparer
from worldatlas_eval.recall.evidence import Evidence
from worldatlas_eval.recall.fades import fade_before
from worldatlas_eval.recall.first_sightings import FirstSighting, first_sightings
from worldatlas_eval.recall.judging import Judge, Revisit
from worldatlas_eval.recall.returns import Return, find_returns
from worldatlas_eval.recall.routes import sightlines_from

# Maps a function over items, perhaps on several threads.
Each: TypeAlias = Callable[[Any, Any], list[Any]]

# These bound the time: how many returns are judged, and the share of the heaviest one's weight that is not worth it.
MOST_JUDGED, NEGLIGIBLE_SHARE = 20, 0.002
CHANCE_TRIALS = 3
# The comparison's thresholds allow for the little that chance scores in most scenes. It counts in full from the first.
PLAIN_CHANCE, MAX_CHANCE = 0.3, 0.6


def search(path: CameraPath, visits: Sequence[Visit], fps: float, each: Each) -> Evidence:
    comparer, sightings = Comparer(visits), first_sightings(path)
    anchors = list(chain(*each(AnchorSearch(path, comparer).anchors_of, [one.row for one in sightings])))
    fades = each(lambda anchor: fade_before(anchor, comparer), anchors)
    fade = min(filter(None, fades), default=None)
    anchors = [one for one in anchors if fade is None or one.later < fade]
    collapse = collapse_row(path, comparer, anchors)
    # Nothing is earned from here on, and all that is still owed is lost.
    end = min(filter(None, (fade, collapse)), default=len(visits))
    judge = Judge(comparer, anchors, fps)

    lines = {one.row: sightlines_from(path, one.row, anchors) for one in sightings}
    returns = [
        (sighting, replace(back, rows=back.rows[back.rows < end]))
        for sighting in sightings
        for back in find_returns(lines[sighting.row])
        if back.rows[0] < end
    ]
    judged = each(lambda one: judge.revisit(one[0], lines[one[0].row], one[1]), _worth_judging(returns))
    revisits: list[Revisit] = list(filter(None, judged))
    for sighting in (one for one in sightings if one.row < end < len(visits)):
        revisits += filter(None, [debt_of(sighting, lines[sighting.row], end, comparer.scenery)])
    revisits.sort(key=lambda one: (one.closest, -one.first))
    chance = _chance([visits[one.first] for one in revisits if one.score], each)
    above_chance = [replace(one, score=max(one.score - chance, 0) / (1 - chance)) for one in revisits]
    is_blank = len(visits[0].features.points) < MIN_MATCHES
    return Evidence(path, fps, [one.row for one in sightings], anchors, above_chance, collapse, fade, chance, is_blank)


def _worth_judging(returns: list[tuple[FirstSighting, Return]]) -> list[tuple[FirstSighting, Return]]:
    """Of very many, the heaviest, and others spread over the video: forgetting may set in on a late lap."""
    weights = np.array([(back.frames_away * sighting.cells).sum() for sighting, back in returns])
    by_weight = [number for number in np.argsort(-weights) if weights[number] >= NEGLIGIBLE_SHARE * weights.max()]
    heaviest, others = by_weight[: MOST_JUDGED // 2], by_weight[MOST_JUDGED // 2 :]
    others.sort(key=lambda number: returns[number][1].farthest)
    chosen = heaviest + [others[place] for place in spread(len(others), MOST_JUDGED // 2)]
    return [returns[number] for number in chosen]


def _chance(visits: Sequence[Visit], each: Each) -> float:
    trials = each(chance_score, [visits[number] for number in spread(len(visits), CHANCE_TRIALS)])
    chance = min(float(np.mean(trials or 0)), MAX_CHANCE)
    return chance * min(chance / PLAIN_CHANCE, 1)
