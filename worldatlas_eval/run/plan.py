"""Matching the videos on disk with the samples that are expected."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.manifest import load_manifest
from worldatlas_eval.core.records import Reason
from worldatlas_eval.core.registry import suite_named
from worldatlas_eval.core.sample import DEFAULT_SUITE, Sample
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.words import count, some
from worldatlas_eval.readers.layout import VIDEO_SUFFIXES, ModelFolder, comparable, find_models
from worldatlas_eval.readers.model_names import listed, with_usable_names
from worldatlas_eval.readers.sidecars import RolloutFiles, SidecarFinder

Paths: TypeAlias = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Rollout:
    """A sample with its files, or with the reason why it has none."""

    sample: Sample
    files: RolloutFiles | None = None
    reason: Reason | None = None


@dataclass(frozen=True)
class Model:
    name: str
    folder: Path
    named_folder: str
    vipe_results: str | None
    rollouts: list[Rollout]  # sorted by sample id
    unmatched_videos: list[str]


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The options of `score` and `check` that say what to read."""

    suite: str = DEFAULT_SUITE
    manifest: str | Path | None = None
    model: str | None = None
    vipe_results: str | Path | None = None


@dataclass(frozen=True)
class Work:
    models: list[Model]
    notices: list[str]
    alerts: list[str]  # notices that a submission was passed over, for which the run exits 1


def find_work(results: Paths, inputs: Inputs, incumbents: Collection[str] = ()) -> Work:
    """`incumbents` are the models that have scores already. They keep their names if a newcomer's clashes."""
    suite = suite_named(inputs.suite)
    samples = load_manifest(inputs.manifest, suite.name) if inputs.manifest is not None else None
    stems = {comparable(sample.stem) for sample in samples} if samples else None
    paths = [results] if isinstance(results, str | os.PathLike) else list(results) or ["."]
    found = find_models([Path(os.path.expanduser(path)) for path in paths], suite.name, stems, inputs.model is not None)
    if inputs.model is not None:
        if len(found) > 1:
            raise UsageError(f"--model names one model, but there are {len(found)}: {listed(found)}.")
        found[0].name = inputs.model
    folders, refusals = with_usable_names(found, incumbents)
    vipe_folders, vipe_notices = _vipe_folders(inputs.vipe_results, folders, len(found))
    models = [_match(suite, folder, samples, vipe) for folder, vipe in zip(folders, vipe_folders, strict=True)]
    if all(rollout.reason and rollout.reason.code == "missing_video" for model in models for rollout in model.rollouts):
        expected, stray = models[0].rollouts[0].sample.stem, models[0].unmatched_videos[0]
        raise UsageError(f"No video matches the manifest. It expects names like {expected}.mp4, and found {stray}.")
    notices = [notice for folder in found for notice in folder.notices] + vipe_notices
    notices += [
        f"{model.name}: the manifest has no sample for {count(len(strays), 'video')}: {some(strays)}"
        for model in models
        if (strays := model.unmatched_videos)
    ]
    return Work(models, notices, [alert for folder in found for alert in folder.alerts] + refusals)


def _match(suite: Suite, folder: ModelFolder, samples: Sequence[Sample] | None, vipe_results: str | None) -> Model:
    samples = samples or [
        suite.complete_sample(Sample(sample_id=stem, suite=suite.name)) for stem in sorted(folder.videos)
    ]
    unmatched = dict(folder.videos)
    finder = SidecarFinder(str(folder.path), vipe_results)
    rollouts = []
    for sample in samples:
        videos = unmatched.pop(comparable(sample.stem), [])
        if len(videos) == 1:
            rollouts.append(Rollout(sample, finder.files_of(videos[0])))
        elif videos:
            message = f"{len(videos)} videos for one sample: {' and '.join(videos)}. Keep one of them."
            rollouts.append(Rollout(sample, reason=Reason("ambiguous_input", message)))
        else:
            message = f"No {sample.stem}{', '.join(VIDEO_SUFFIXES[:-1])} or {VIDEO_SUFFIXES[-1]} in {folder.path}."
            rollouts.append(Rollout(sample, reason=Reason("missing_video", message)))
    strays = sorted(os.path.relpath(path, folder.path) for paths in unmatched.values() for path in paths)
    return Model(folder.name, folder.path, folder.named_folder, vipe_results, rollouts, strays)


def _vipe_folders(
    named: str | Path | None, models: Sequence[ModelFolder], model_count: int
) -> tuple[list[str | None], list[str]]:
    """Each model's folder of ViPE's output, and notices of the models that have none."""
    folders: list[str | None] = [None] * len(models)
    notices = []
    for place, model in enumerate(models if named is not None else ()):
        assert named is not None
        candidates = [Path(named, model.name), *([] if os.path.isabs(named) else [model.path / named])]
        # Models share their stems, so one folder of poses for all would give each the tracks of another.
        candidates += [Path(named)] if model_count == 1 else []
        folders[place] = next((os.path.abspath(one) for one in candidates if os.path.isdir(one / "pose")), None)
        if not folders[place]:
            notices.append(f"--vipe-results: no pose/ folder for {model.name} in {' or '.join(map(str, candidates))}.")
    if len(notices) == len(models):
        raise UsageError(notices[0])
    return folders, notices
