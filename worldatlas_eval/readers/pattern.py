"""`--pattern`: finding videos in any layout, from a path with named parts."""

import os
import re
from collections.abc import Iterator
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

_PARTS = {"sample": "[^/]+?", "model": "[^/]+?", "seed": r"\d{1,18}", "step": r"\d{1,18}"}
MAX_DEPTH = 8


def models_by_pattern(folder: Path, pattern: str) -> list[ModelFolder]:
    """A video's stem is its sample's id, with any seed and step after it."""
    pattern = comparable(pattern).removeprefix("./").rstrip("/")
    expression, models = _compiled(pattern), dict[str, ModelFolder]()
    has_suffix = pattern.lower().endswith((*VIDEO_SUFFIXES, ".*"))
    for path in _paths(folder, pattern.count("/") + 1):
        relative = comparable(os.path.relpath(path, folder))
        bare = os.path.join(os.path.dirname(relative), stem_of(relative))
        if not is_plain_name(relative.replace("/", " ")) or not (
            found := expression.fullmatch(relative if has_suffix else bare)
        ):
            continue
        if is_frame_folder(path) if os.path.isdir(path) else bare != relative:
            parts = found.groupdict()
            name = parts.get("model") or folder.name
            seed, step = (int(parts[key]) if key in parts else None for key in ("seed", "step"))
            videos = models.setdefault(name, ModelFolder(name, folder, {})).videos
            videos.setdefault(variant_name(parts["sample"], seed, step), []).append(path)
    for model in models.values():
        model.videos = {stem: best_of(paths) for stem, paths in model.videos.items()}
    return [models[name] for name in sorted(models)]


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


def _compiled(pattern: str) -> re.Pattern[str]:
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
            pieces.append(f"(?P={name})" if name in seen else f"(?P<{name}>{_PARTS[name]})")
            seen.add(name)
    return re.compile("".join(pieces))


def _paths(folder: Path, depth: int) -> Iterator[str]:
    for path in sorted(folder.glob("/".join("*" * depth))):
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            yield str(path)
