"""`--pattern`: finding videos in any layout, from a path with named parts."""

import os
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

from worldatlas_eval.core.errors import UsageError, unknown_name
from worldatlas_eval.core.sample import is_plain_name, variant_name
from worldatlas_eval.readers.folder import (
    VIDEO_SUFFIXES,
    ModelFolder,
    best_of,
    comparable,
    is_frame_folder,
    stem_of,
    videos_in,
)
from worldatlas_eval.readers.name_splits import Split, choose_splits

_PARTS = {"sample": "[^/]+?", "model": "[^/]+?", "seed": r"\d{1,18}", "step": r"\d{1,18}"}
MAX_DEPTH = 8


def models_by_pattern(folder: Path, pattern: str, stems: Collection[str] | None = None) -> list[ModelFolder]:
    """A video's stem is its sample's id, with any seed and step after it. `stems` are the manifest's."""
    pattern = comparable(pattern).removeprefix("./").rstrip("/")
    _compiled(pattern, 1)  # a bad pattern is named even if there is no file
    has_suffix = pattern.lower().endswith((*VIDEO_SUFFIXES, ".*"))
    options = {}
    for path in _paths(folder, pattern.count("/") + 1):
        relative = comparable(os.path.relpath(path, folder))
        bare = os.path.join(os.path.dirname(relative), stem_of(relative))
        splits = _splits(pattern, relative if has_suffix else bare, folder.name)
        if not splits or not is_plain_name(relative.replace("/", " ")):
            continue
        if is_frame_folder(path) if os.path.isdir(path) else bare != relative:
            options[path] = splits
    models = dict[str, ModelFolder]()
    for path, split in sorted(choose_splits(options, stems).items()):
        videos = models.setdefault(split.model, ModelFolder(split.model, folder, {})).videos
        videos.setdefault(split.stem, []).append(path)
    for model in models.values():
        model.videos = {stem: best_of(paths) for stem, paths in model.videos.items()}
    return [models[name] for name in sorted(models)]


def _splits(pattern: str, name: str, folder_name: str) -> list[Split]:
    """Each way in which the name fits, as the first of {model} and {sample} grows."""
    splits, least = [], 1
    while found := _compiled(pattern, least).fullmatch(name):
        parts = found.groupdict()
        seed, step = (int(parts[key]) if key in parts else None for key in ("seed", "step"))
        splits.append(
            Split(parts.get("model", folder_name), parts["sample"], variant_name(parts["sample"], seed, step))
        )
        if "model" not in parts:
            break
        least = len(parts[_first_name(pattern)]) + 1
    return splits


def _first_name(pattern: str) -> str:
    return "model" if "{model}" in pattern.partition("{sample}")[0] else "sample"


def reference_root(reference: str) -> str:
    return os.path.dirname(reference[: reference.index("{")] + "_") if "{sample}" in reference else reference


def reference_videos(reference: str, suite: str) -> ModelFolder:
    """`reference` is a folder, or a path with {sample} in it."""
    if "{sample}" not in reference:
        return videos_in(Path(reference), suite, strict=False)
    folder = reference_root(reference)
    found = models_by_pattern(Path(folder), os.path.relpath(reference, folder))
    name = "reference" if "{" in (last := stem_of(reference)) else last
    return ModelFolder(name, Path(folder), found[0].videos if found else {})


@lru_cache(maxsize=512)
def _compiled(pattern: str, least: int) -> re.Pattern[str]:
    """The first of {model} and {sample} has at least `least` characters."""
    if (
        "{sample}" not in pattern
        or pattern.startswith("/")
        or ".." in pattern.split("/")
        or pattern.count("/") >= MAX_DEPTH
    ):
        raise UsageError(
            f"--pattern is {pattern!r}. Give a path inside RESULTS, at most {MAX_DEPTH} deep, that has {{sample}} "
            "in it, such as '{sample}/{model}.mp4'."
        )
    pieces, seen = [], set()
    for piece in re.split(r"(\{[^{}]*\}|\*+)", pattern):
        name = piece[1:-1]
        if piece.startswith("*"):
            pieces.append("[^/]*")
        elif not (piece.startswith("{") and piece.endswith("}")):
            pieces.append(f"(?i:{re.escape(piece)})" if piece.lower().endswith(VIDEO_SUFFIXES) else re.escape(piece))
        elif name not in _PARTS:
            raise UsageError(f"--pattern: {unknown_name('part', name, _PARTS)}")
        else:
            part = f"[^/]{{{least},}}?" if name == _first_name(pattern) else _PARTS[name]
            pieces.append(f"(?P={name})" if name in seen else f"(?P<{name}>{part})")
            seen.add(name)
    return re.compile("".join(pieces))


def _paths(folder: Path, depth: int) -> Iterator[str]:
    for path in sorted(folder.glob("/".join("*" * depth))):
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            yield str(path)
