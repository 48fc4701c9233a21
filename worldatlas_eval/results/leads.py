"""Whether one model is really ahead of another. The leaderboard and `compare` both ask here."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from worldatlas_eval.core.numbers import mean
from worldatlas_eval.results import uncertainty


@dataclass(frozen=True)
class Lead:
    """One model's scores minus another's, on the samples that both have."""

    pairs: dict[str, tuple[float, float]]  # by sample
    clusters: int
    difference: float | None
    interval: tuple[float, float] | None  # None with fewer than two clusters, as is the p-value
    p_value: float | None


def lead_of(ours: Mapping[str, float], theirs: Mapping[str, float], clusters: Mapping[str, str], seed: int) -> Lead:
    """The scores and their clusters are by sample."""
    pairs = _paired(ours, theirs, clusters)
    differences = np.array([one - other for one, other in pairs.values()])
    sums, counts = (
        one[:, 0] for one in uncertainty.by_cluster(differences[:, None], [clusters.get(one, one) for one in pairs])
    )
    if len(sums) < 2:
        return Lead(pairs, len(sums), mean(differences.tolist()), None, None)
    interval, p_value = uncertainty.t_interval(sums, counts), uncertainty.sign_flip_p_value(sums, seed)
    return Lead(pairs, len(sums), mean(differences.tolist()), interval, p_value)


def _paired(
    ours: Mapping[str, float], theirs: Mapping[str, float], clusters: Mapping[str, str]
) -> dict[str, tuple[float, float]]:
    """By sample. A scene that the two ran with different seeds is paired by its means, under its own name."""
    pairs = {sample: (ours[sample], theirs[sample]) for sample in sorted(ours.keys() & theirs.keys())}
    done = {clusters[sample] for sample in pairs}
    left: list[dict[str, list[float]]] = [defaultdict(list), defaultdict(list)]
    for side, values in zip(left, (ours, theirs), strict=True):
        for sample in (sample for sample in values if clusters[sample] not in done):
            side[clusters[sample]].append(values[sample])
    return pairs | {
        scene: (fmean(left[0][scene]), fmean(left[1][scene])) for scene in sorted(left[0].keys() & left[1].keys())
    }
