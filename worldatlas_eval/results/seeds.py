"""Which seeds of a scene every model is ranked on, where the manifest names the scene and leaves its seeds open."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

Seeds: TypeAlias = Mapping[str, Collection[int | None]]  # those that one model has videos of, by scene


def agreed_seeds(models: Sequence[Seeds]) -> dict[str, set[int | None]]:
    """By scene, the seeds that more than half of the models have. No one model can add to those.

    A model that has a seed for most of its scenes backs it for all of them, or it could drop its worst video. A scene
    on which the models do not agree keeps each model's lowest seed.
    """
    habits = [_usual(model) for model in models]
    agreed = {}
    for scene in {scene for model in models for scene in model}:
        present = [set(model.get(scene, ())) for model in models]
        votes = Counter(seed for own, usual in zip(present, habits, strict=True) for seed in own | usual)
        backed = {seed for own in present for seed in own if 2 * votes[seed] > len(models)}
        agreed[scene] = backed or {min(own, key=lambda seed: seed or 0) for own in present if own}
    return agreed


def _usual(model: Seeds) -> set[int | None]:
    uses = Counter(seed for seeds in model.values() for seed in seeds)
    return {seed for seed, scenes in uses.items() if 2 * scenes > len(model)}
