"""Telling whether a rollout's inputs have changed, with one `stat` for each file when they have not."""

import os
import stat
import time
from contextlib import suppress
from typing import TypeAlias

import msgspec

from worldatlas_eval.core import limits
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.manifest import CLOUD_KEYS, Sample
from worldatlas_eval.core.outdir import short_hash
from worldatlas_eval.core.registry import all_metrics
from worldatlas_eval.networks.weights import sha256_of
from worldatlas_eval.readers.cloud_paths import named_cloud_paths
from worldatlas_eval.readers.sidecars import RolloutFiles

# Larger sidecars are not hashed: any change of their stamp counts as a change of content.
HASHED_BYTES = 64 * limits.MIB
# The scale of the revisit search comes from depth, so depth is an input of everything that uses poses.
_TRACK = ("video", "poses", "frame_indices", "quality_report", "depth", "mask")
_CAMERA = ("intrinsics", "camera_model")
_ROLES = (*_TRACK, *_CAMERA, "actions", "bundled_clouds")
_ROLES_BY_NEED = {
    "video": ("video",),
    "poses": _TRACK,
    "depth": (*_TRACK, *_CAMERA),
    "depth if any": (*_TRACK, *_CAMERA),
    "intrinsics": (*_TRACK, *_CAMERA),
    "clouds": (*_ROLES, *CLOUD_KEYS, "sample"),
}

# Size, modification time, inode and change time. No program can set the last, so it betrays every write.
Stamp: TypeAlias = tuple[int, int, int, int]


class FileState(msgspec.Struct, frozen=True, array_like=True, gc=False):
    path: str
    stamp: Stamp | None
    digest: str | None  # SHA-256


class Identity(msgspec.Struct, frozen=True, gc=False):
    files: RolloutFiles
    sample: str  # the parts of the manifest row that can change a score
    states: dict[str, FileState]  # by role
    contents: dict[str, str]  # a hash of the files behind each need

    def is_current(self, files: RolloutFiles, sample: Sample) -> bool:
        return (self.files, self.sample) == (files, _sample_key(sample)) and self.is_unchanged()

    def is_unchanged(self) -> bool:
        return all(stamp_of(state.path) == state.stamp for state in self.states.values())

    def key(self, metric: str, recipe: str) -> str:
        """Equal keys mean equal scores."""
        return recipe + "".join(self.contents[need] for need in all_metrics()[metric].needs or ("video",))


def _sample_key(sample: Sample) -> str:
    return repr((sample.loop, sample.camera_path, *(getattr(sample, key) for key in CLOUD_KEYS)))


def stamp_of(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    regular = stat.S_ISREG(status.st_mode)
    return (status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns) if regular else None


def state_of(path: str, known: FileState | None, hashed_bytes: int) -> FileState:
    stamp = stamp_of(path)
    if known and (known.path, known.stamp) == (path, stamp):
        return known
    digest = None
    if stamp:
        _outlast_clock_tick(stamp[3])
        with suppress(OSError):
            digest = sha256_of(path) if stamp[0] <= hashed_bytes else None
    return FileState(path, stamp, digest)


def _outlast_clock_tick(changed_ns: int) -> None:
    """A second write within one tick of the file system's clock would leave the stamp as it is."""
    tick = 2.0 if changed_ns % 10**9 == 0 else 0.02
    if 0 <= (age := time.time() - changed_ns / 1e9) < tick:
        time.sleep(tick - age)


def identify(files: RolloutFiles, sample: Sample, known: Identity | None) -> Identity:
    """Hashes the files whose stamps are not those in `known`."""
    paths = {role: path for role in _ROLES if (path := getattr(files, role))}
    with suppress(NotApplicable):  # the metric that needs them will say what is wrong
        paths.update(zip(CLOUD_KEYS, map(str, named_cloud_paths(files, sample)), strict=False))
    before = known.states if known else {}
    states = {
        role: state_of(path, before.get(role), limits.VIDEO_BYTES if role == "video" else HASHED_BYTES)
        for role, path in paths.items()
    }
    found: dict[str, object] = {role: state.digest or state.stamp for role, state in states.items()}
    found["sample"] = _sample_key(sample)
    # A pose file's name and layout decide how it is read.
    found["poses"] = found.get("poses"), os.path.basename(files.poses or ""), files.layout
    contents = {
        need: short_hash(repr([(role, found[role]) for role in roles if role in found]))
        for need, roles in _ROLES_BY_NEED.items()
    }
    return Identity(files, _sample_key(sample), states, contents)
