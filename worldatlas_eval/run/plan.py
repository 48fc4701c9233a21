"""Matching the videos on disk with the samples that are expected."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import msgspec

from worldatlas_eval.core import userfiles
from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.loops import require_loop
from worldatlas_eval.core.manifest import COMMANDS_FOLDER, load_manifest
from worldatlas_eval.core.registry import suite_named
from worldatlas_eval.core.sample import DEFAULT_SUITE, Sample
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.core.words import count, some
from worldatlas_eval.readers.folder import ModelFolder, comparable
from worldatlas_eval.readers.layout import find_models
from worldatlas_eval.readers.model_names import listed, with_usable_names
from worldatlas_eval.readers.pattern import reference_videos
from worldatlas_eval.readers.sidecars import Places, SidecarFinder
from worldatlas_eval.readers.stills import ASSUMED_FPS
from worldatlas_eval.run.samples import SampleFiles, by_step, for_pattern, matched, sample_named, videos_of

Paths: TypeAlias = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Model:
    name: str
    folder: Path
    named_folder: str
    places: Places
    rollouts: list[SampleFiles]  # sorted by sample id
    unmatched_videos: list[str]
    is_reference: bool = False


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The options of `score` and `check` that say what to read."""

    suite: str = DEFAULT_SUITE
    manifest: str | Path | None = None
    model: str | None = None
    vipe_results: str | Path | None = None
    pattern: str | None = None
    loop: str | None = None
    reference: str | Path | None = None
    fps: float | None = None
    may_be_empty: bool = False  # with a manifest, no videos at all is an answer and no mistake


@dataclass(frozen=True)
class Work:
    models: list[Model]
    notices: list[str]
    alerts: list[str]  # notices that a submission was passed over, for which the run exits 1


def find_work(results: Paths, inputs: Inputs, incumbents: Collection[str] = ()) -> Work:
    """`incumbents` are the models that have scores already. They keep their names if a newcomer's clashes."""
    suite = suite_named(inputs.suite)
    require_loop(inputs.loop)
    rows = load_manifest(inputs.manifest, suite.name) if inputs.manifest is not None else None
    named = Places(commands=_commands_folder(inputs.manifest), reference=_reference_path(inputs.reference, suite))
    reference = reference_videos(named.reference, suite.name) if named.reference else None
    if reference and not reference.videos:
        raise UsageError(f"--reference: no videos found in {named.reference}.")
    found = _model_folders(results, inputs, rows, reference)
    folders, refusals = with_usable_names(found, incumbents)
    vipe_folders, notices = _vipe_folders(inputs.vipe_results, folders, len(found))
    has_step = "{step}" in (inputs.pattern or "")
    videos = {one.name: [sample_named(stem, suite.name, has_step) for stem in sorted(one.videos)] for one in folders}
    if len({frozenset(one.seed for one in listed) for listed in videos.values()}) > 1 and "{seed}" in (
        inputs.pattern or ""
    ):
        notices.append(
            "The models were run with different seeds. The ranking needs the same ones, but `compare` does not."
        )
    models = []
    for folder, vipe in zip(folders, vipe_folders, strict=True):
        finder = SidecarFinder(str(folder.path), places := msgspec.structs.replace(named, vipe_results=vipe))
        rollouts = [matched(one, folder, finder) for one in _expected(suite, folder.name, rows, videos, inputs)]
        taken = {video for rollout in rollouts for video in _claimed(rollout, folder)}
        every = (video for listed in folder.videos.values() for video in listed)
        strays = sorted(os.path.relpath(video, folder.path) for video in every if video not in taken)
        parts = by_step(folder.name, rollouts, has_step).items()
        models += [Model(name, folder.path, folder.named_folder, places, part, strays) for name, part in parts]
        notices += folder.notices + _notices(folder, rollouts, strays, finder, inputs)
    if not inputs.may_be_empty and not any(_has_video(rollout) for model in models for rollout in model.rollouts):
        expected, stray = models[0].rollouts[0].sample.stem, models[0].unmatched_videos[0]
        raise UsageError(
            f"No video matches the manifest. It expects names like {expected}.mp4, and found {stray}. "
            "For another layout, add --pattern."
        )
    if reference:
        models += _with_reference(suite, reference, models, notices)
    return Work(models, notices, [alert for folder in found for alert in folder.alerts] + refusals)


def _claimed(rollout: SampleFiles, folder: ModelFolder) -> list[str]:
    return [rollout.files.video] if rollout.files else videos_of(rollout.sample, folder)


def _has_video(rollout: SampleFiles) -> bool:
    return not (rollout.reason and rollout.reason.code == "missing_video")


def _commands_folder(manifest: str | Path | None) -> str | None:
    folder = None if manifest is None else userfiles.locate("manifest", manifest).absolute().with_name(COMMANDS_FOLDER)
    return str(folder) if folder and folder.is_dir() else None


def _reference_path(reference: str | Path | None, suite: Suite) -> str | None:
    if reference is None and suite.reference == "truth":
        raise UsageError(f"The suite {suite.name} compares each video with its ground truth. Add --reference DIR.")
    return None if reference is None else os.path.abspath(os.path.expanduser(reference))


def _model_folders(
    results: Paths, inputs: Inputs, rows: Sequence[Sample] | None, reference: ModelFolder | None
) -> list[ModelFolder]:
    paths = [results] if isinstance(results, str | os.PathLike) else list(results) or ["."]
    found = find_models(
        [Path(os.path.expanduser(path)) for path in paths],
        inputs.suite,
        {comparable(row.stem) for row in rows} if rows else None,
        inputs.pattern,
        one_model=inputs.model is not None,
        may_be_empty=inputs.may_be_empty and bool(rows),
    )
    if reference:  # it may lie among the models
        theirs = {path for paths in reference.videos.values() for path in paths}
        others = [one for one in found if theirs.isdisjoint(path for paths in one.videos.values() for path in paths)]
        reference.name = next((one.name for one in found if one not in others and others), reference.name)
        found = others or found
    if inputs.model is not None:
        if len(found) > 1:
            raise UsageError(f"--model names one model, but there are {len(found)}: {listed(found)}.")
        found[0].name = inputs.model
    return found


def _expected(
    suite: Suite, name: str, rows: Sequence[Sample] | None, videos: Mapping[str, Sequence[Sample]], inputs: Inputs
) -> Iterator[SampleFiles]:
    """A model's samples, with no files yet. `videos` are each model's, as the samples that their names tell."""
    pattern, found = inputs.pattern or "", sorted(videos[name], key=lambda one: one.sample_id)
    if rows and ("{seed}" in pattern or "{step}" in pattern):
        expected = for_pattern(rows, found, videos.values())
    else:
        expected = list(map(SampleFiles, rows or found))
    for rollout in expected:
        sample = suite.complete_sample(rollout.sample)
        if inputs.loop and not (sample.loop or sample.camera_path):
            sample = suite.complete_sample(msgspec.structs.replace(sample, loop=inputs.loop))
        yield SampleFiles(sample, open_seed=rollout.open_seed and "{seed}" in pattern)


def _notices(
    folder: ModelFolder, rollouts: Sequence[SampleFiles], strays: Sequence[str], finder: SidecarFinder, inputs: Inputs
) -> list[str]:
    notices, files = [], [rollout.files for rollout in rollouts if rollout.files]
    if strays:
        notices.append(f"the manifest has no sample for {count(len(strays), 'video')}: {some(strays)}")
    if not inputs.pattern and (orphans := finder.orphans(folder.videos)):
        notices.append(f"no video has the name of {count(len(orphans), 'pose file')}: {some(orphans)}")
    if not inputs.fps and any(os.path.isdir(one.video) for one in files if not one.video.endswith(".mp4")):
        notices.append(f"folders of frames have no frame rate, so {ASSUMED_FPS:g} fps is assumed. --fps gives another.")
    if not inputs.fps and any(one.video.lower().endswith(".gif") for one in files):
        notices.append(
            f"a GIF gives its frame rate only roughly, and gets {ASSUMED_FPS:g} fps if it gives none. Add --fps."
        )
    return [f"{folder.name}: {notice}" for notice in notices]


def _with_reference(suite: Suite, reference: ModelFolder, models: Sequence[Model], notices: list[str]) -> list[Model]:
    """The reference as a model, if the suite scores it as the ceiling."""
    rollouts = {one.sample.sample_id: one for model in models for one in model.rollouts if one.files}
    truths = {name: one.files.reference for name, one in rollouts.items() if one.files and one.files.reference}
    if rollouts and not truths:
        raise UsageError(
            f"No video of --reference has the name of a rollout. It has {some(sorted(reference.videos))}, and the "
            f"rollouts are {some(sorted(rollouts))}."
        )
    if suite.reference != "ceiling" or not truths:
        return []
    if lacking := sorted(rollouts.keys() - truths.keys()):
        notices.append(f"--reference has no video for {count(len(lacking), 'sample')}: {some(lacking)}")
    taken = {model.name.casefold() for model in models}
    name = next(one for one in (reference.name, "reference", "reference-videos") if one.casefold() not in taken)
    (usable,), _ = with_usable_names([replace(reference, name=name)], ())
    places = msgspec.structs.replace(models[0].places, vipe_results=None)
    finder = SidecarFinder(str(reference.path), places)
    samples = {
        sample_id: msgspec.structs.replace(rollouts[sample_id].sample, step=None) for sample_id in sorted(truths)
    }
    own = [
        SampleFiles(sample, finder.files_of(truths[sample_id].video, sample)) for sample_id, sample in samples.items()
    ]
    return [Model(usable.name, reference.path, str(reference.path), places, own, [], is_reference=True)]


def _vipe_folders(
    named: str | Path | None, models: Sequence[ModelFolder], model_count: int
) -> tuple[list[str | None], list[str]]:
    """Each model's folder of ViPE's output, and notices of the models that have none."""
    if named is None:
        return [None] * len(models), []
    folders, notices = [], []
    for model in models:
        candidates = [Path(named, model.name), *([] if os.path.isabs(named) else [model.path / named])]
        # Models share their stems, so one folder of poses for all would give each the tracks of another.
        candidates += [Path(named)] if model_count == 1 else []
        folders.append(next((os.path.abspath(one) for one in candidates if os.path.isdir(one / "pose")), None))
        if not folders[-1]:
            notices.append(f"--vipe-results: no pose/ folder for {model.name} in {' or '.join(map(str, candidates))}.")
    if len(notices) == len(models):
        raise UsageError(notices[0])
    return folders, notices
