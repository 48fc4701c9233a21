"""Where the model's name ends in a file name such as ours_v2_kitchen.mp4, which a pattern can split in several ways."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.loops import loop_of


class Split(NamedTuple):
    model: str
    sample: str
    stem: str  # the sample, with any seed and step


def choose_splits(options: Mapping[str, Sequence[Split]], stems: Collection[str] | None) -> dict[str, Split]:
    """By path. `options` are each file's splits, from the left. `stems` are the manifest's."""
    chosen, doubtful = {}, {}
    for path, splits in options.items():
        listed = [one for one in splits if stems and (one.sample in stems or one.stem in stems)]
        # An id that names a loop shows where it starts, and not where it ends.
        named = [one for one in splits if loop_of(one.sample)]
        if listed:
            chosen[path] = max(listed, key=lambda one: len(one.sample))
        elif named or len(splits) == 1 or stems or len(splits[0].model) >= len(splits[1].model):
            chosen[path] = (named or splits)[0]
        else:
            doubtful[path] = splits
    return chosen | _by_other_names(doubtful, [[one] for one in chosen.values()])


def _by_other_names(doubtful: Mapping[str, Sequence[Split]], sure: Sequence[Sequence[Split]]) -> dict[str, Split]:
    """The shortest model name, unless a longer one leaves a sample that other files have."""
    owners, possible_owners = defaultdict(set), defaultdict(set)
    for splits in (*doubtful.values(), *sure):
        owners[splits[0].sample].add(splits[0].model)
        for one in splits:
            possible_owners[one.sample].add(splits[0].model)
    models = {model for names in owners.values() for model in names}
    sharing = {model for names in owners.values() if len(names) > 1 for model in names}

    def longer(splits: Sequence[Split]) -> Split | None:
        model = splits[0].model
        known = [one for one in splits[1:] if one.sample in owners]
        # A model that shares no sample with any other has probably lost the end of its name to them.
        shared = [one for one in splits[1:] if model not in sharing and possible_owners[one.sample] - {model}]
        return known[-1] if known else next(iter(shared), None)

    candidates = {path: longer(splits) for path, splits in doubtful.items()}
    videos_of_model = Counter(one.model for one in candidates.values() if one)
    likeliest = [candidates[path] or splits[0] for path, splits in doubtful.items()] + [one for (one,) in sure]
    sample_count = len({one.sample for one in likeliest})
    chosen = {}
    for path, (first, *_) in doubtful.items():
        other = candidates[path]
        # One name that merely ends like another, as living_room does like room, is a sample's.
        recurs = other is not None and videos_of_model[other.model] >= min(2, sample_count)
        all_have_it = owners[first.sample] == models
        if other and recurs and all_have_it and len(models) > 1:
            raise UsageError(
                f"--pattern: {path} may be {first.model}'s {first.sample}, or {other.model}'s {other.sample}. "
                "Add a --manifest that lists the samples, or give each model a folder."
            )
        chosen[path] = other if other and (recurs or not all_have_it) else first
    return chosen
