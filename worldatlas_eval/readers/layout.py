"""Finds the models in a results folder, and each model's videos."""

import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.sample import is_plain_name
from worldatlas_eval.core.words import some

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".webm")
SIDECAR_FOLDERS = ("annotations_vipe", "vipe_results", "vipe", "rgb", "actions")
EXPECTED_LAYOUT = """\
Expected one model's videos, or one subfolder of videos for each model:

  RESULTS/[<model>/][memory_loop/]
    <sample_id>.mp4                         or .mov, .avi, .mkv, .webm
    annotations_vipe/<sample_id>_vipe_ann/  optional: poses_c2w.npy, intrinsics.npy, depth_metric.npy

To see one, run `wa-eval demo`."""


@dataclass
class ModelFolder:
    name: str
    path: Path
    videos: dict[str, list[str]]  # by stem; more than one is a conflict
    notices: list[str] = field(default_factory=list)
    alerts: list[str] = field(default_factory=list)  # notices of a layout that may hide a model's videos
    named_folder: str = ""  # the RESULTS that it was found in


def comparable(stem: str) -> str:
    """macOS spells accented file names differently from the editors that write manifests."""
    return unicodedata.normalize("NFC", stem)


def find_models(
    results: Sequence[Path], suite: str, stems: Collection[str] | None, one_model: bool = False
) -> list[ModelFolder]:
    """The models under each results folder. `stems` are the manifest's. `one_model` says that there is only one."""
    models: dict[Path, ModelFolder] = {}
    for folder in results:
        if not is_plain_name(os.path.abspath(folder).replace(os.sep, " ")):
            raise UsageError(f"{os.path.abspath(folder)!a} is not plain UTF-8 text. Rename the folder.")
        if not os.path.isdir(folder):
            problem = "is not a folder; name the folder that holds it" if os.path.exists(folder) else "does not exist"
            raise UsageError(f"{folder} {problem}.\n\n{EXPECTED_LAYOUT}")
        found = _models_in(Path(os.path.abspath(folder)), suite, stems, one_model)
        if not found:
            raise UsageError(f"No videos found in {folder.absolute()}.\n\n{EXPECTED_LAYOUT}")
        models |= {model.path: replace(model, named_folder=os.path.abspath(folder)) for model in found}
    return list(models.values())


def _models_in(folder: Path, suite: str, stems: Collection[str] | None, one_model: bool) -> list[ModelFolder]:
    own = _model(folder, suite)
    names = sorted(entry.name for entry in _entries(folder) if _may_hold_a_model(entry, suite))
    inner = [model for name in names if (model := _model(folder / name, suite, strict=False)).videos or model.notices]

    hidden = (entry.name for entry in _entries(folder) if entry.is_dir() and entry.name.startswith("_"))
    skipped = [
        f"{folder / name} was passed over, because its name starts with _. To score it, name it as RESULTS."
        for name in hidden
        if name != "_conditioning" and _model(folder / name, suite, strict=False).videos
    ]
    unreadable = [notice for model in inner if not model.videos for notice in model.notices]
    inner = [model for model in inner if model.videos]
    if own.videos and (one_model or _is_the_model(own, inner, stems)):
        for model in inner:
            alike = not one_model and (model.videos.keys() & own.videos.keys() or _rollouts(model, stems))
            advice = f" If it is a model, move them into a folder. If not, add --model {own.name}." if alike else ""
            notice = f"{model.path} was passed over: its parent has videos of its own.{advice}"
            (own.alerts if alike else own.notices).append(notice)
        return [own]
    if inner:
        inner[0].notices += skipped
        inner[0].alerts += unreadable
        if strays := sorted(os.path.basename(path) for paths in own.videos.values() for path in paths):
            inner[0].alerts.append(
                f"{folder} has videos that are in no model's folder, and were passed over: {some(strays)}. Move them. "
                "If they are the model to score, add --model NAME."
            )
    return inner


def _rollouts(model: ModelFolder, stems: Collection[str] | None) -> int:
    return sum(stem in stems if stems is not None else stem.startswith("memory-") for stem in model.videos)


def _is_the_model(own: ModelFolder, inner: Sequence[ModelFolder], stems: Collection[str] | None) -> bool:
    """For a folder with videos both in it and below it. Stray videos beside models' folders must not hide them."""
    if not inner or bool(_rollouts(own, stems)) != any(_rollouts(model, stems) for model in inner):
        return not inner or bool(_rollouts(own, stems))
    shared = Counter(stem for model in inner for stem in model.videos).most_common(1)[0][1] > 1
    return not shared and len(own.videos) >= max(2, *(len(model.videos) for model in inner))


def _may_hold_a_model(entry: os.DirEntry[str], suite: str) -> bool:
    name = entry.name
    return entry.is_dir() and not (name[0] in "._" or name in (suite, *SIDECAR_FOLDERS) or name.endswith("_vipe_ann"))


def _model(folder: Path, suite: str, strict: bool = True) -> ModelFolder:
    model = ModelFolder(folder.parent.name if folder.name == suite else folder.name, folder, {})
    try:
        entries = _entries(folder) + (_entries(folder / suite) if os.path.isdir(folder / suite) else [])
    except UsageError as error:
        if strict:
            raise
        model.notices.append(f"{error} It was passed over.")
        return model
    for entry in entries:
        stem, suffix = os.path.splitext(entry.name)
        if suffix.lower() not in VIDEO_SUFFIXES or stem.startswith(".") or entry.is_dir():
            continue
        if is_plain_name(stem):
            model.videos.setdefault(comparable(stem), []).append(entry.path)
        else:
            model.notices.append(f"{entry.path!a} was passed over: its name is not plain UTF-8 text. Rename it.")
    previews = [stem for stem in model.videos if stem.endswith("_vis") and stem.removesuffix("_vis") in model.videos]
    model.videos = {stem: sorted(paths) for stem, paths in model.videos.items() if stem not in previews}
    return model


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}.") from error
