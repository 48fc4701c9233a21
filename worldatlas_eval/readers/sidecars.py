"""Finds a video's sidecars by name. A nightly run does this 10,000 times, so it works on strings and listings."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.registry import all_suites
from worldatlas_eval.core.sample import DEFAULT_SUITE, Sample, cluster_of
from worldatlas_eval.readers.folder import comparable, stem_of
from worldatlas_eval.readers.npy import archive_keys, open_array
from worldatlas_eval.readers.pattern import reference_videos
from worldatlas_eval.readers.tables import REALESTATE_COLUMNS, first_row_width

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
    *("_sgd_cvd_hr.npz", "_droid.npz"),  # MegaSaM's refined result, then its first
)
# These are as often the latents, or something else, as poses.
_UNSURE_ARCHIVES = ("_predictions.npz", "_results.npz", ".npz")
_VIPE_NAMES = {
    "poses": ("pose", ".npz"),
    "intrinsics": ("intrinsics", ".npz"),
    "camera_model": ("intrinsics", "_camera.txt"),
    "depth": ("depth", ".zip"),
}
# The names of poses in an archive, and their convention if the name tells it.
POSE_KEYS = {
    **dict.fromkeys(("c2w", "poses_c2w", "cam_c2w", "camera_poses", "extrinsics_c2w"), "c2w"),
    **dict.fromkeys(("w2c", "poses_w2c", "cam_w2c"), "w2c"),
    **dict.fromkeys(("poses", "extrinsics", "extrinsic", "data", "arr_0")),
}
_COMMANDED_POSES = ("_commanded_poses.npy", "_commanded_poses.json", "_commanded_poses.txt")
_MIND_ACTIONS = "action.json"
DEPTH_KEYS = ("depths", "depth", "depth_z")
POINT_MAP_KEYS = ("local_points", "points")
STRIDE_KEY = "stride"  # WBench's: the frames from one pose to the next
_WORLDMEM_COLUMNS = 5  # of its `poses`: a position, a pitch and a yaw that the game was told, which are no track
_ROW_OF_NUMBERS = re.compile(r"^\W*(?:[-+.\d][-+.\deE]*[ \t,;]+){7}[-+.\d]", re.MULTILINE)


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
    commanded_poses: str | None = None
    has_kit_command: bool = False  # the operator gave commanded poses or actions, in the manifest's `commands/`
    has_kit_actions: bool = False
    reference: "RolloutFiles | None" = None  # the video that the model should have shown


class Places(Struct, frozen=True):
    """Folders that the user named, in which a model's files are looked for first."""

    vipe_results: str | None = None
    commands: str | None = None  # a kit's
    reference: str | None = None


class SidecarFinder:
    """Finds the sidecars of one model's videos, listing each folder once."""

    def __init__(self, model_folder: str, places: Places | None = None) -> None:
        self._model_folder, self._named = model_folder, places or Places()
        self._listings: dict[str, frozenset[str]] = {}

    def files_of(self, video: str, sample: Sample | None = None) -> RolloutFiles:
        """A kit's commands and the reference go by the sample's names. Its seeds may share them."""
        places = list(self._places(video))
        names = (sample.stem, sample.sample_id, cluster_of(sample.stem), sample.cluster_name) if sample else ()
        named = self._vipe(self._named.vipe_results, places[0][1]) if self._named.vipe_results else None
        track = named or next(filter(None, (find(*place) for place in places for find in self._layouts())), {})
        beside = [(folder + inner, stem) for folder, stem in places for inner in ("", "/actions", "/_actions")]
        in_kit = [(self._named.commands, name) for name in names] if self._named.commands else []
        kit_actions, kit_poses = self._command_files(in_kit, in_kit=True)
        own_actions, own_poses = self._command_files(beside, in_kit=False)
        clouds = (self._first(folder, f"{stem}_scene_memory.npz") for folder, stem in places)
        return RolloutFiles(
            video,
            self._model_folder,
            # A submission's own action file is kept beside a kit's poses, because it may name clouds.
            actions=kit_actions or own_actions,
            commanded_poses=kit_poses or (None if kit_actions else own_poses),
            has_kit_command=bool(kit_actions or kit_poses),
            has_kit_actions=bool(kit_actions),
            reference=self._reference(names),
            bundled_clouds=next(filter(None, clouds), None),
            **track,  # type: ignore[arg-type]
        )

    def _command_files(self, places: Sequence[tuple[str, str]], in_kit: bool) -> tuple[str | None, str | None]:
        """The first action file, and the first file of commanded poses."""
        actions = poses = None
        for folder, stem in places:
            if self._listing(folder) == frozenset():
                continue
            actions = actions or self._first(folder, *_action_names(stem, in_kit))
            if in_kit and not actions and self._first(folder, stem):
                actions = self._first(f"{folder}/{stem}", _MIND_ACTIONS)
            poses = poses or self._first(folder, *(stem + end for end in _COMMANDED_POSES))
            if not poses and (text := self._first(folder, f"{stem}.txt")):
                poses = text if first_row_width(_opening(text)) == REALESTATE_COLUMNS else None
        return actions, poses

    def _reference(self, names: Sequence[str]) -> RolloutFiles | None:
        if not self._named.reference:
            return None
        finder, videos = self._references
        video = next(filter(None, (videos.get(comparable(name)) for name in names)), None)
        return finder.files_of(video[0]) if video else None

    @cached_property
    def _references(self) -> "tuple[SidecarFinder, dict[str, list[str]]]":
        found = reference_videos(self._named.reference or "", DEFAULT_SUITE)
        return SidecarFinder(str(found.path)), found.videos

    def orphans(self, stems: Collection[str]) -> list[str]:
        """The pose files in the model's folder that go with none of these videos."""
        ends = (*_LOOSE_POSES, "_vipe_ann")
        found = []
        for inner, endings in (("", ends), ("annotations_vipe/", ends), ("vipe_results/pose/", (".npz",))):
            for name in self._listing(f"{self._model_folder}/{inner}".rstrip("/")) or ():
                owners = [comparable(name.removesuffix(end)) for end in endings if name.endswith(end)]
                if owners and not name.startswith(".") and not any(map(stems.__contains__, owners)):
                    found += [] if name.endswith(_COMMANDED_POSES) else [inner + name]
        archives = (
            name for name in self._listing(self._model_folder) or () if name.endswith(".npz") and name not in found
        )
        return sorted(found + [name for name in archives if self._is_lone_track(name, stems, ends)])

    def _is_lone_track(self, name: str, stems: Collection[str], ends: tuple[str, ...]) -> bool:
        owners = (comparable(name.removesuffix(end)) for end in _UNSURE_ARCHIVES)
        lone = not any(map(stems.__contains__, owners)) and not name.endswith(ends) and not name.startswith(".")
        return lone and bool(_pose_keys(f"{self._model_folder}/{name}"))

    def _places(self, video: str) -> Iterator[tuple[str, str]]:
        """(folder, stem) to look in: beside the video, then beside what it links to."""
        folder, stem = os.path.dirname(video), stem_of(video)
        yield folder, stem
        if folder != self._model_folder and os.path.basename(folder) in all_suites():
            yield self._model_folder, stem
        if os.path.islink(video):
            target = os.path.realpath(video)
            stems = dict.fromkeys((stem_of(target), Path(target).stem, stem))
            yield from ((os.path.dirname(target), one) for one in stems)

    def _layouts(self) -> list[Callable[[str, str], dict[str, str | None] | None]]:
        return [
            lambda folder, stem: self._worldatlas(f"{folder}/annotations_vipe", stem),
            self._worldatlas,
            lambda folder, stem: self._vipe(f"{folder}/vipe_results", stem),
            lambda folder, stem: self._vipe(folder[:-4], stem) if folder.endswith("/rgb") else None,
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
        # One that cannot be read is reported as broken poses.
        poses = poses or next((one for one in self._archives(folder, stem) if _pose_keys(one) != []), None)
        # <stem>.txt is as often the prompt as a trajectory.
        if not poses and (text := self._first(folder, f"{stem}.txt")):
            opening = _opening(text)
            poses = text if _ROW_OF_NUMBERS.search(opening) and first_row_width(opening) != REALESTATE_COLUMNS else None
        if not poses:
            return None
        found = {role: self._first(folder, f"{stem}_{names[0]}") for role, names in _WORLDATLAS_NAMES.items()}
        if not found["depth"] and poses.endswith(".npz") and _has_depth(_pose_keys(poses) or []):
            found["depth"] = poses
        return found | {"poses": poses, "layout": "loose"}

    def _archives(self, folder: str, stem: str) -> Iterator[str]:
        yield from filter(None, (self._first(folder, stem + end) for end in _UNSURE_ARCHIVES))
        # WBench keeps a model's poses in megasam/, beside its videos/.
        for parent in (folder, *([os.path.dirname(folder)] if folder.endswith("/videos") else [])):
            if self._first(parent, "megasam") and (archive := self._first(f"{parent}/megasam", f"{stem}.npz")):
                yield archive

    def _listing(self, folder: str) -> frozenset[str] | None:
        """None for a folder that may not be listed, which is not an empty one."""
        if (listing := self._listings.get(folder)) is None:
            try:
                listing = frozenset(os.listdir(folder))
            except (FileNotFoundError, NotADirectoryError):
                listing = frozenset()
            except OSError:
                return None
            self._listings[folder] = listing
        return listing

    def _first(self, folder: str, *names: str) -> str | None:
        listing = self._listing(folder)
        for name in names:
            if listing is None or name in listing:  # reading from a folder that cannot be listed will say why
                return f"{folder}/{name}"
        return None


def _action_names(stem: str, in_kit: bool) -> list[str]:
    """Ours, then those that other tools give their own files. Beside a video, <stem>.json is as often its settings."""
    names = [f"{stem}_actions.json", f"{stem}_actions.txt", *([f"{stem}.json"] if in_kit else [])]
    if stem.startswith("case_") and stem.endswith("_combined"):  # WBench's
        names.append(f"{stem.removesuffix('_combined')}.json")
    elif stem == "video":
        names.append(_MIND_ACTIONS)
    elif re.fullmatch(r"\d+_\d+", stem):  # WorldMark's
        names.append("action_protocol.txt")
    return names


def _opening(text_file: str) -> str:
    """The start of a file, or nothing if it cannot be read."""
    if os.path.isfile(text_file):
        with suppress(OSError), open(text_file, encoding="utf-8-sig", errors="replace") as file:
            return file.read(4096)
    return ""


def _has_depth(keys: list[str]) -> bool:
    """Only beside Pi3's name for poses is `points` sure to be a map for each frame, and no cloud."""
    return any(key in keys for key in (*DEPTH_KEYS, *(POINT_MAP_KEYS if "camera_poses" in keys else ())))


def _pose_keys(archive: str) -> list[str] | None:
    """All the keys of an archive that has poses, none if it holds something else, and None if it cannot be read."""
    try:
        keys = archive_keys(path := Path(archive))
        named = [key for key in keys if key in POSE_KEYS and key not in ("data", "arr_0")]
        if named == ["poses"] and open_array(path, "poses").shape[1:] == (_WORLDMEM_COLUMNS,):
            return []
        return keys if named or any(_may_be_poses(path, key) for key in keys) else []
    except NotApplicable:
        return None


def _may_be_poses(archive: Path, key: str) -> bool:
    with suppress(NotApplicable):
        return open_array(archive, key).shape[1:] in ((4, 4), (3, 4))
    return False
