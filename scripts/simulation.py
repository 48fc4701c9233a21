"""Prints how often `wa-eval compare` is wrong, on simulated scores whose truth is known."""

import numpy as np

from worldatlas_eval.results import uncertainty
from worldatlas_eval.results.leads import lead_of

METRICS, BASELINES = 3, 2
LEAD = 0.8  # the baseline's scores are this share of ours


def scores(rng, ease, seeds, failures):
    """(metrics, samples). A scene's seeds share its ease and the model's luck there, and a failed gate zeroes them."""
    luck = rng.normal(0, 0.8, (1, len(ease), 1)) + rng.normal(0, 0.4, (METRICS, len(ease), seeds))
    passed = rng.random((1, len(ease), 1)) >= failures
    return (passed / (1 + np.exp(-ease[:, None] - luck))).reshape(METRICS, -1)


def rates(scenes, seeds, failures, trials):
    """How often an interval holds the true difference, and how often any of six tests of equal models succeeds."""
    rng = np.random.default_rng([scenes, seeds])
    truth = (1 - LEAD) * scores(rng, rng.normal(1, 1, 400_000), 1, failures).mean()
    clusters = {f"{scene}, seed {seed}": str(scene) for scene in range(scenes) for seed in range(seeds)}

    def difference(ours, theirs):
        return lead_of(*(dict(zip(clusters, one.tolist(), strict=True)) for one in (ours, theirs)), clusters, 0)

    covered = differed = 0
    for _ in range(trials):
        ease = rng.normal(1, 1, scenes)
        ours, *others = (scores(rng, ease, seeds, failures) for _ in range(1 + BASELINES))
        low, high = difference(ours[0], LEAD * others[0][0]).interval
        covered += low <= truth <= high
        p_values = [difference(*pair).p_value for other in others for pair in zip(ours, other, strict=True)]
        differed += min(uncertainty.holm(p_values)) < 0.05
    return covered / trials, differed / trials


if __name__ == "__main__":
    print("| Scenes | Seeds | Gates failed | Intervals that cover | Equal models that differ |\n" + "| --- " * 5 + "|")
    for case in (
        (6, 1, 0),
        (12, 1, 0),
        (12, 1, 0.2),
        (12, 5, 0.2),
        (30, 1, 0.2),
        (30, 5, 0),
        (100, 1, 0.2),
        (480, 1, 0.2),
    ):
        covered, differed = rates(*case, trials=2000)
        print(f"| {case[0]} | {case[1]} | {case[2]:.0%} | {covered:.1%} | {differed:.1%} |", flush=True)
