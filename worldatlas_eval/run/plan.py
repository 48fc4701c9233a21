"""Matching the videos on disk with the samples that are expected."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.manifest import load_manifest
from worldatlas_eval.core.outdir import RESERVED_NAMES
from worldatlas_eval.core.records import Reason
from worldatlas_eval.core.registry import suite_named
from worldatlas_eval.core.sample import Sample, is_plain_name
from worldatlas_eval.core.suite import Suite
from worldatlas_eval.readers.layout import VIDEO_SUFFIXES, ModelFolder, comparable, find_models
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
    notices: list[str]


def find_work(
    results: Paths, suite: str, manifest: str | Path | None, name: str | None, vipe_results: str | Path | None
) -> list[Model]:
    known = suite_named(suite)
    samples = load_manifest(manifest, suite) if manifest is not None else None
    stems = {comparable(sample.stem) for sample in samples} if samples else None
    paths = [results] if isinstance(results, str | os.PathLike) else list(results) or ["."]
    folders = find_models([Path(os.path.expanduser(path)) for path in paths], suite, stems)
    if name is not None:
        if len(folders) > 1:
            raise UsageError(f"--model names one model, but there are {len(folders)}: {_listed(folders)}.")
        folders[0].name = name
    _require_usable_names(folders)
    models = [_match(known, folder, samples, _vipe_folder(vipe_results, folder, len(folders))) for folder in folders]
    if all(rollout.reason and rollout.reason.code == "missing_video" for model in models for rollout in model.rollouts):
        expected, found = models[0].rollouts[0].sample.stem, models[0].unmatched_videos[0]
        raise UsageError(f"No video matches the manifest. It expects names like {expected}.mp4, and found {found}.")
    return models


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
    return Model(folder.name, folder.path, folder.named_folder, vipe_results, rollouts, strays, folder.notices)


def notices_of(models: Sequence[Model]) -> Iterator[str]:
    for model in models:
        yield from model.notices
        if strays := model.unmatched_videos:
            shown = ", ".join(strays[:3]) + (", ..." if len(strays) > 3 else "")
            count = "1 video matches" if len(strays) == 1 else f"{len(strays)} videos match"
            yield f"{model.name}: {count} no sample of the manifest: {shown}"


def _listed(folders: Sequence[ModelFolder]) -> str:
    return ", ".join(str(folder.path) for folder in folders)


def _require_usable_names(folders: Sequence[ModelFolder]) -> None:
    seen: dict[str, ModelFolder] = {}
    for folder in folders:
        name = folder.name
        if (
            not is_plain_name(name)
            or name.startswith(".")
            or name.lower() in RESERVED_NAMES
            or len(name.encode()) > 200
        ):
            raise UsageError(
                f"{name!r} cannot be a model's name, which becomes a folder in OUT. Rename {str(folder.path)!r}, "
                "or give --model a plain name."
            )
        # Many file systems ignore case.
        if (other := seen.setdefault(name.casefold(), folder)) is not folder:
            raise UsageError(f"Two models are named '{name}': {_listed([other, folder])}. Score each with --model.")


def _vipe_folder(named: str | Path | None, model: ModelFolder, model_count: int) -> str | None:
    if named is None:
        return None
    candidates = (
        [Path(named, model.name), model.path / named] if not os.path.isabs(named) else [Path(named, model.name)]
    )
    # Models share their stems, so one folder of poses for all would give each the tracks of another.
    candidates += [Path(named)] if model_count == 1 else []
    for folder in candidates:
        if os.path.isdir(folder / "pose"):
            return os.path.abspath(folder)
    raise UsageError(f"--vipe-results: no pose/ folder for {model.name} in {' or '.join(map(str, candidates))}.")
