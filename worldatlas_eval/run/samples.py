"""The samples that one model is expected to have, and which of its videos is each one's."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from worldatlas_eval.core.records import Reason
from worldatlas_eval.core.sample import SEED_IN_NAME, Sample, cluster_of, variant_name
from worldatlas_eval.readers.folder import ModelFolder, comparable
from worldatlas_eval.readers.sidecars import RolloutFiles, SidecarFinder

_STEP_AT_END = re.compile(r"_step(\d+)$")


@dataclass(frozen=True)
class Rollout:
    """A sample with its files, or with the reason why it has none."""

    sample: Sample
    files: RolloutFiles | None = None
    reason: Reason | None = None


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


def for_pattern(rows: Sequence[Sample], found: Sequence[Sample], steps: Collection[int | None]) -> list[Sample]:
    """The manifest's rows for each step, and each seed that any model has of the scene, unless a row fixes those.

    `found` are all the models' videos, as `sample_named` reads them.
    """
    seeds = defaultdict(set)
    for video in found:
        seeds[video.cluster_name].add(video.seed)
    samples = []
    for row in rows:
        names = (cluster_of(_STEP_AT_END.sub("", row.stem)), row.cluster_name)
        name = next((name for name in names if name in seeds), names[0])
        for seed in seeds.get(name, [None]) if row.seed is None else [row.seed]:
            sample_id = variant_name(row.sample_id, seed) if row.seed is None else row.sample_id
            for step in steps if row.step is None else [row.step]:
                stem = variant_name(name, seed, None if None in steps else step)
                samples.append(replace(row, sample_id=sample_id, prediction_stem=stem, seed=seed, step=step))
    return sorted(samples, key=lambda sample: sample.sample_id)


def videos_of(sample: Sample, folder: ModelFolder) -> list[str]:
    """A row with a seed also finds a video that has it in its name."""
    stems = [sample.stem, variant_name(sample.stem, sample.seed), variant_name(sample.cluster_name, sample.seed)]
    return next(
        filter(None, (folder.videos.get(comparable(stem)) for stem in stems[: 1 if sample.seed is None else 3])), []
    )


def matched(sample: Sample, folder: ModelFolder, finder: SidecarFinder) -> Rollout:
    videos = videos_of(sample, folder)
    if len(videos) == 1:
        return Rollout(sample, finder.files_of(videos[0], sample))
    if videos:
        message = f"{len(videos)} videos for one sample: {' and '.join(videos)}. Keep one of them."
        return Rollout(sample, reason=Reason("ambiguous_input", message))
    message = f"No {sample.stem}.mp4, or other video of that name, in {folder.path}."
    return Rollout(sample, reason=Reason("missing_video", message))


def by_step(name: str, rollouts: Sequence[Rollout], always: bool) -> Mapping[str, list[Rollout]]:
    """Each checkpoint is a model of its own, named <model>@<step>. A mean over checkpoints would mean nothing."""
    steps = {rollout.sample.step for rollout in rollouts}
    return {
        name if step is None or not (always or len(steps) > 1) else f"{name}@{step}": [
            one for one in rollouts if one.sample.step == step
        ]
        for step in sorted(steps, key=lambda step: step or 0)
    }
