"""The samples that one model is expected to have, and which of its videos is each one's."""

import re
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


def for_pattern(rows: Sequence[Sample], seeds: Collection[int | None], steps: Collection[int | None]) -> list[Sample]:
    """The manifest's rows for each seed and step that a pattern found and the row leaves open."""
    samples = []
    for row in rows:
        for seed in seeds if row.seed is None else [row.seed]:
            sample_id = variant_name(row.sample_id, seed) if row.seed is None else row.sample_id
            name = cluster_of(_STEP_AT_END.sub("", row.stem)) if None not in seeds else _STEP_AT_END.sub("", row.stem)
            for step in steps if row.step is None else [row.step]:
                stem = variant_name(name, None if None in seeds else seed, None if None in steps else step)
                samples.append(replace(row, sample_id=sample_id, prediction_stem=stem, seed=seed, step=step))
    return sorted(samples, key=lambda sample: sample.sample_id)


def matched(sample: Sample, folder: ModelFolder, finder: SidecarFinder) -> Rollout:
    videos = folder.videos.get(comparable(sample.stem), [])
    if len(videos) == 1:
        return Rollout(sample, finder.files_of(videos[0], sample))
    if videos:
        message = f"{len(videos)} videos for one sample: {' and '.join(videos)}. Keep one of them."
        return Rollout(sample, reason=Reason("ambiguous_input", message))
    return Rollout(
        sample, reason=Reason("missing_video", f"No {sample.stem}.mp4, or other video of that name, in {folder.path}.")
    )


def by_step(name: str, rollouts: Sequence[Rollout]) -> Mapping[str, list[Rollout]]:
    """Each checkpoint is a model of its own, named <model>@<step>. A mean over checkpoints would mean nothing."""
    steps = {rollout.sample.step for rollout in rollouts}
    return {
        name if step is None or len(steps) == 1 else f"{name}@{step}": [
            one for one in rollouts if one.sample.step == step
        ]
        for step in sorted(steps, key=lambda step: step or 0)
    }
