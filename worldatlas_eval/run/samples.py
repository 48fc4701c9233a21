"""The samples that one model is expected to have, and which of its videos is each one's."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from worldatlas_eval.core.records import Reason
from worldatlas_eval.core.sample import SEED_IN_NAME, Sample, cluster_of, variant_name
from worldatlas_eval.readers.folder import ModelFolder, comparable
from worldatlas_eval.readers.sidecars import RolloutFiles, SidecarFinder
from worldatlas_eval.results.seeds import agreed_seeds

_STEP_AT_END = re.compile(r"_step(\d+)$")


class SampleFiles(Struct, frozen=True):
    """A sample with its files, or with the reason why it has none."""

    sample: Sample
    files: RolloutFiles | None = None
    reason: Reason | None = None
    open_seed: bool = False  # the manifest names its scene, and leaves the seed to the file's name


def sample_named(stem: str, suite: str, has_step: bool) -> Sample:
    """`has_step` says that a pattern put a step at the stem's end."""
    step = _STEP_AT_END.search(stem) if has_step else None
    name, seed = stem[: step.start()] if step else stem, SEED_IN_NAME.search(stem)
    return Sample(
        sample_id=name,
        suite=suite,
        prediction_stem=stem if step else None,
        seed=int(seed[1]) if seed else None,
        step=int(step[1]) if step else None,
    )


def for_pattern(rows: Sequence[Sample], own: Sequence[Sample], models: Iterable[Sequence[Sample]]) -> list[SampleFiles]:
    """The manifest's rows for each of a model's steps and seeds, unless a row fixes those. They have no files yet.

    `own` are the model's videos and `models` every model's, as `sample_named` reads them. A model is also expected to
    have the seeds that the models agree on.
    """
    agreed, seeds, steps = agreed_seeds(list(map(_seeds_of, models))), _seeds_of(own), {video.step for video in own}
    rollouts = []
    for row in rows:
        names = (cluster_of(_STEP_AT_END.sub("", row.stem)), row.cluster_name)
        name = next((name for name in names if name in agreed), names[0])
        for seed in agreed.get(name, {None}) | seeds[name] if row.seed is None else [row.seed]:
            sample_id = variant_name(row.sample_id, seed) if row.seed is None else row.sample_id
            for step in steps if row.step is None else [row.step]:
                stem = variant_name(name, seed, None if None in steps else step)
                sample = replace(row, sample_id=sample_id, prediction_stem=stem, seed=seed, step=step)
                rollouts.append(
                    SampleFiles(sample, open_seed=row.seed is None and not SEED_IN_NAME.search(row.sample_id))
                )
    return sorted(rollouts, key=lambda rollout: rollout.sample.sample_id)


def _seeds_of(videos: Sequence[Sample]) -> defaultdict[str, set[int | None]]:
    seeds = defaultdict(set)
    for video in videos:
        seeds[video.cluster_name].add(video.seed)
    return seeds


def videos_of(sample: Sample, folder: ModelFolder) -> list[str]:
    """A row with a seed also finds a video that has it in its name."""
    stems = [sample.stem, variant_name(sample.stem, sample.seed), variant_name(sample.cluster_name, sample.seed)]
    return next(
        filter(None, (folder.videos.get(comparable(stem)) for stem in stems[: 1 if sample.seed is None else 3])), []
    )


def matched(expected: SampleFiles, folder: ModelFolder, finder: SidecarFinder) -> SampleFiles:
    sample, videos = expected.sample, videos_of(expected.sample, folder)
    if len(videos) == 1:
        return replace(expected, files=finder.files_of(videos[0], sample))
    if videos:
        message = f"{len(videos)} videos for one sample: {' and '.join(videos)}. Keep one of them."
        return replace(expected, reason=Reason("ambiguous_input", message))
    message = f"No {sample.stem}.mp4, or other video of that name, in {folder.path}."
    return replace(expected, reason=Reason("missing_video", message))


def by_step(name: str, rollouts: Sequence[SampleFiles], always: bool) -> Mapping[str, list[SampleFiles]]:
    """Each checkpoint is a model of its own, named <model>@<step>. A mean over checkpoints would mean nothing."""
    steps = {rollout.sample.step for rollout in rollouts}
    return {
        name if step is None or not (always or len(steps) > 1) else f"{name}@{step}": [
            one for one in rollouts if one.sample.step == step
        ]
        for step in sorted(steps, key=lambda step: step or 0)
    }
