"""Finds the models in a results folder."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.sample import is_plain_name
from worldatlas_eval.core.words import some
from worldatlas_eval.readers.folder import (
    ModelFolder,
    comparable,
    entries_of,
    is_frame_folder,
    is_vipe_output,
    may_hold_videos,
    videos_in,
)
from worldatlas_eval.readers.pattern import models_by_pattern

EXPECTED_LAYOUT = """\
Expected one model's videos, or one subfolder of videos for each model:

  RESULTS/[<model>/][memory_loop/]
    <sample_id>.mp4                         or .mov, .avi, .mkv, .webm, .gif, or a folder of frames
    annotations_vipe/<sample_id>_vipe_ann/  optional: poses_c2w.npy, intrinsics.npy, depth_metric.npy

For any other layout, add --pattern, as in '{sample}/{model}.mp4'. To see one, run `wa-eval demo`."""


_METHOD_NAMES = {"gt", "ours", "baseline", "ground_truth", "groundtruth", "reference"}
_GENERIC_NAMES = {"frames", "video", "output", "gen", "generated", "result"}
TRANSPOSED = "If each folder is a scene and each file a model, add --pattern '{sample}/{model}.mp4'."


def find_models(
    results: Sequence[Path],
    suite: str,
    stems: Collection[str] | None,
    pattern: str | None = None,
    *,
    one_model: bool = False,
    may_be_empty: bool = False,
) -> list[ModelFolder]:
    """The models under each results folder. `stems` are the manifest's. `one_model` says that there is only one."""
    models: dict[tuple[Path, str], ModelFolder] = {}
    for named in results:
        folder = Path(os.path.abspath(named))
        if not is_plain_name(str(folder).replace(os.sep, " ")):
            raise UsageError(f"{str(folder)!a} is not plain UTF-8 text. Rename the folder.")
        if not os.path.isdir(folder):
            problem = "is not a folder; name the folder that holds it" if os.path.exists(folder) else "does not exist"
            raise UsageError(f"{named} {problem}.\n\n{EXPECTED_LAYOUT}")
        folder = folder.parent if folder.name == "rgb" and is_vipe_output(folder.parent) else folder
        found = models_by_pattern(folder, pattern, stems) if pattern else _models_in(folder, suite, stems, one_model)
        if not found and not pattern and is_frame_folder(str(folder)):
            found = [ModelFolder(folder.name, folder.parent, {comparable(folder.name): [str(folder)]})]
        if not found and may_be_empty:
            found = [ModelFolder(folder.name, folder, {})]
        if not found:
            raise UsageError(
                f"No video in {folder} fits {pattern}."
                if pattern
                else f"No videos found in {folder}.\n\n{EXPECTED_LAYOUT}"
            )
        if not pattern and all(
            len(one.videos) > 1 and _METHOD_NAMES & set(map(str.lower, one.videos)) for one in found
        ):
            found[0].alerts.append(f"The videos under {folder} are named like models. {TRANSPOSED}")
        if (
            not pattern
            and len(found) > 1
            and len(names := {stem for one in found for stem in one.videos}) == 1
            and names <= _GENERIC_NAMES
        ):
            found[0].notices.append(
                f"Each folder is taken for a model. If each is a sample, add --pattern '{{sample}}/{min(names)}'."
            )
        models |= {(model.path, model.name): replace(model, named_folder=str(folder)) for model in found}
    return list(models.values())


def _models_in(folder: Path, suite: str, stems: Collection[str] | None, one_model: bool) -> list[ModelFolder]:
    own = videos_in(folder, suite)
    if own.videos and is_vipe_output(folder):
        return [own]
    names = sorted(
        entry.name
        for entry in entries_of(folder)
        if may_hold_videos(entry, suite) and [entry.path] != own.videos.get(entry.name)
    )
    inner = [
        model for name in names if (model := videos_in(folder / name, suite, strict=False)).videos or model.notices
    ]

    hidden = (entry.name for entry in entries_of(folder) if entry.is_dir() and entry.name.startswith("_"))
    skipped = [
        f"{folder / name} was passed over, because its name starts with _. To score it, name it as RESULTS."
        for name in hidden
        if name != "_conditioning" and videos_in(folder / name, suite, strict=False).videos
    ]
    unreadable = [notice for model in inner if not model.videos for notice in model.notices]
    inner = [model for model in inner if model.videos]
    if own.videos and (one_model or _is_the_model(own, inner, stems)):
        for model in inner:
            alike = not one_model and (
                model.videos.keys() & own.videos.keys()
                or _rollouts(model, stems)
                or len(model.videos) >= len(own.videos)
            )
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
    if not inner:
        return True
    shared = Counter(stem for model in inner for stem in model.videos).most_common(1)[0][1] > 1
    most = max(len(model.videos) for model in inner)
    if any(_rollouts(model, stems) for model in inner):
        return bool(_rollouts(own, stems)) and not shared and len(own.videos) >= max(2, most)
    if rollouts := _rollouts(own, stems):
        return stems is not None or (not shared and rollouts >= most)
    return not shared and len(own.videos) >= max(2, most)
