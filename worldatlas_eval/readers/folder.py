"""The videos in one folder: video files, GIFs, and subfolders of numbered frames."""

import os
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.frame_files import numbered_pictures
from worldatlas_eval.core.sample import is_plain_name

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".gif")
SIDECAR_FOLDERS = ("annotations_vipe", "vipe_results", "vipe", "rgb", "actions")
# Numbered pictures in folders of these names are what a model was given, or by-products. So are `<stem>_<name>`.
_NOT_ROLLOUTS = {"images", "photos", "input", "inputs", "first_frames", "start_frames", "conditioning"}
_NOT_ROLLOUTS |= {"depth", "depths", "mask", "masks", "thumbnails", "previews", "vis"}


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


def stem_of(video: str) -> str:
    """A folder of frames has no suffix, whatever dots are in its name."""
    stem, suffix = os.path.splitext(name := os.path.basename(video))
    return stem if suffix.lower() in VIDEO_SUFFIXES else name


def is_vipe_output(folder: str | Path) -> bool:
    return os.path.isdir(f"{folder}/rgb") and os.path.isdir(f"{folder}/pose")


def may_hold_videos(entry: os.DirEntry[str], suite: str) -> bool:
    name = entry.name
    return entry.is_dir() and not (name[0] in "._" or name in (suite, *SIDECAR_FOLDERS) or name.endswith("_vipe_ann"))


def is_frame_folder(path: str) -> bool:
    with suppress(OSError):
        has_videos = any(name.lower().endswith(VIDEO_SUFFIXES[:-1]) for name in os.listdir(path))
        return not has_videos and len(numbered_pictures(path)) > 1
    return False


def videos_in(folder: Path, suite: str, strict: bool = True) -> ModelFolder:
    model = ModelFolder(folder.parent.name if folder.name == suite else folder.name, folder, {})
    inner = [folder / suite] if os.path.isdir(folder / suite) else []
    try:
        entries = [entry for one in (folder, *inner) for entry in entries_of(one)]
        entries += entries_of(folder / "rgb") if is_vipe_output(folder) else []
    except UsageError as error:
        if strict:
            raise
        model.notices.append(f"{error} It was passed over.")
        return model
    files: dict[str, list[str]] = {}
    frames: dict[str, list[str]] = {}
    for entry in entries:
        if entry.is_dir():
            is_video = may_hold_videos(entry, suite) and entry.name.lower() not in _NOT_ROLLOUTS
            is_video = is_video and is_frame_folder(entry.path)
        else:
            is_video = entry.name.lower().endswith(VIDEO_SUFFIXES) and not entry.name.startswith(".")
        if is_video and is_plain_name(stem := stem_of(entry.name)):
            (frames if entry.is_dir() else files).setdefault(comparable(stem), []).append(entry.path)
        elif is_video:
            model.notices.append(f"{entry.path!a} was passed over: its name is not plain UTF-8 text. Rename it.")
    # Frames that were dumped beside a video, and previews of it, are not further rollouts.
    owners = {stem: stem.rpartition("_") for stem in frames}
    dumped = {
        stem
        for stem, (owner, _, kind) in owners.items()
        if kind in ("frames", *_NOT_ROLLOUTS) and (owner in files or owner in frames)
    }
    dumped |= {"frames"} if files else set()
    found = {stem: paths for stem, paths in frames.items() if stem not in dumped} | files
    previews = {stem for stem in found if stem.endswith("_vis") and stem.removesuffix("_vis") in found}
    model.videos = {stem: best_of(paths) for stem, paths in found.items() if stem not in previews}
    return model


def best_of(paths: list[str]) -> list[str]:
    """A GIF beside a video of the same name is its preview."""
    return sorted([path for path in paths if not path.lower().endswith(".gif")] or paths)


def entries_of(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError as error:
        raise UsageError(f"{folder}: {error.strerror}.") from error
