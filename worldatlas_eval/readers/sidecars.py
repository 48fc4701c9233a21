"""Finds a video's sidecars by name. A nightly run does this 10,000 times, so it works on strings and listings."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

_WORLDATLAS_NAMES = {
    "poses": ("poses_c2w.npy", "poses.npy", "camera_poses.npy"),
    "frame_indices": ("frame_indices.npy",),
    "intrinsics": ("intrinsics.npy",),
    "depth": ("depth_metric.npy",),
    "mask": ("depth_valid_mask.npz",),
    "camera_model": ("camera_model.json",),
    "quality_report": ("quality_report.json",),
}
_LOOSE_POSES = (
    *("_poses_c2w.npy", "_poses.npy", "_camera_poses.npy", "_poses_w2c.npy", "_extrinsics.npy"),
    *("_poses.npz", "_trajectory.npz", "_camera.npz", "_cameras.npz"),
    *("_poses.txt", "_trajectory.txt", "_traj.txt", "_tum.txt", "_poses_tum.txt", ".tum"),
    *("_kitti.txt", "_poses_kitti.txt", ".kitti", "_poses.csv", "_trajectory.csv"),
    ".npz",  # last, because it may hold anything
)
_VIPE_NAMES = {
    "poses": ("pose", ".npz"),
    "intrinsics": ("intrinsics", ".npz"),
    "camera_model": ("intrinsics", "_camera.txt"),
    "depth": ("depth", ".zip"),
}
_ROW_OF_NUMBERS = re.compile(rb"^\W*(?:[-+.\d][-+.\deE]*[ \t,;]+){7}[-+.\d]", re.MULTILINE)


class RolloutFiles(Struct, frozen=True, omit_defaults=True, gc=False):
    """Absolute paths of one rollout's files."""

    video: str
    folder: str  # the model's
    layout: Literal["worldatlas", "loose", "vipe"] | None = None
    poses: str | None = None
    frame_indices: str | None = None
    intrinsics: str | None = None
    camera_model: str | None = None
    quality_report: str | None = None
    depth: str | None = None
    mask: str | None = None
    actions: str | None = None
    bundled_clouds: str | None = None


class SidecarFinder:
    """Finds the sidecars of one model's videos, listing each folder once."""

    def __init__(self, model_folder: str, vipe_results: str | None = None) -> None:
        self._model_folder = model_folder
        self._vipe_results = vipe_results
        self._listings: dict[str, frozenset[str]] = {}

    def files_of(self, video: str) -> RolloutFiles:
        places = list(self._places(video))
        named = self._vipe(self._vipe_results, places[0][1]) if self._vipe_results else None
        track = named or next(filter(None, (find(*place) for place in places for find in self._layouts())), {})
        actions = (
            self._first(folder + inner, f"{stem}_actions.json")
            for folder, stem in places
            for inner in ("", "/actions", "/_actions")
        )
        clouds = (self._first(folder, f"{stem}_scene_memory.npz") for folder, stem in places)
        return RolloutFiles(
            video,
            self._model_folder,
            actions=next(filter(None, actions), None),
            bundled_clouds=next(filter(None, clouds), None),
            **track,  # type: ignore[arg-type]
        )

    def _places(self, video: str) -> Iterator[tuple[str, str]]:
        """(folder, stem) to look in: beside the video, then beside what it links to."""
        folder, name = os.path.split(video)
        yield folder, os.path.splitext(name)[0]
        if folder != self._model_folder:
            yield self._model_folder, os.path.splitext(name)[0]
        if os.path.islink(video):
            folder, name = os.path.split(os.path.realpath(video))
            yield folder, os.path.splitext(name)[0]

    def _layouts(self) -> list[Callable[[str, str], dict[str, str | None] | None]]:
        return [
            lambda folder, stem: self._worldatlas(f"{folder}/annotations_vipe", stem),
            self._worldatlas,
            lambda folder, stem: self._vipe(f"{folder}/vipe_results", stem),
            self._loose,
        ]

    def _worldatlas(self, parent: str, stem: str) -> dict[str, str | None] | None:
        if not (folder := self._first(parent, f"{stem}_vipe_ann")):
            return None
        found = {role: self._first(folder, *names) for role, names in _WORLDATLAS_NAMES.items()}
        return found | {"layout": "worldatlas"} if found["poses"] else None

    def _vipe(self, folder: str, stem: str) -> dict[str, str | None] | None:
        found = {role: self._first(f"{folder}/{inner}", stem + end) for role, (inner, end) in _VIPE_NAMES.items()}
        return found | {"layout": "vipe"} if found["poses"] else None

    def _loose(self, folder: str, stem: str) -> dict[str, str | None] | None:
        poses = self._first(folder, *(stem + end for end in _LOOSE_POSES))
        # <stem>.txt is as often the prompt as a trajectory.
        if not poses and (text := self._first(folder, f"{stem}.txt")) and os.path.isfile(text):
            with suppress(OSError), open(text, "rb") as file:
                poses = text if _ROW_OF_NUMBERS.search(file.read(4096)) else None
        if not poses:
            return None
        found = {role: self._first(folder, f"{stem}_{names[0]}") for role, names in _WORLDATLAS_NAMES.items()}
        return found | {"poses": poses, "layout": "loose"}

    def _first(self, folder: str, *names: str) -> str | None:
        if (listing := self._listings.get(folder)) is None:
            try:
                listing = frozenset(os.listdir(folder))
            except (FileNotFoundError, NotADirectoryError):
                listing = frozenset()
            except OSError:
                # A folder that may not be listed is not an empty one. Reading from it will say why.
                return f"{folder}/{names[0]}"
            self._listings[folder] = listing
        for name in names:
            if name in listing:
                return f"{folder}/{name}"
        return None
