"""Telling whether a rollout's inputs have changed, with one `stat` for each file when they have not."""

import os
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import msgspec

from worldatlas_eval.core import limits
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.file_state import FileState, stamp_of, state_of
from worldatlas_eval.core.inputs import FileGroup
from worldatlas_eval.core.outdir import short_hash
from worldatlas_eval.core.sample import CLOUD_KEYS, Sample
from worldatlas_eval.readers.actions import read_payload
from worldatlas_eval.readers.cloud_paths import named_cloud_paths
from worldatlas_eval.readers.named_files import confined
from worldatlas_eval.readers.sidecars import RolloutFiles

# Larger sidecars are not hashed: any change of their stamp counts as a change of content.
HASHED_BYTES = 64 * limits.MIB
# A track is tested together with its intrinsics and depth, so they are inputs of everything that uses any of them.
_SIDECAR = ("video", "poses", "frame_indices", "quality_report", "depth", "mask", "intrinsics", "camera_model")
_ROLES = (*_SIDECAR, "actions", "bundled_clouds")
_REFERENCE = {"reference" if role == "video" else f"reference {role}": role for role in _SIDECAR}
_CAMERA_ARCHIVE = "camera_npz"  # the key under which an action file names commanded poses
_ROLES_BY_GROUP: dict[FileGroup, tuple[str, ...]] = {
    "video": ("video",),
    "sidecars": _SIDECAR,
    "clouds": ("actions", "bundled_clouds", *CLOUD_KEYS, "sample"),
    "command": ("actions", "commanded_poses", _CAMERA_ARCHIVE, "sample"),
    "reference": tuple(_REFERENCE),
    "sample": ("sample",),
}
# These only name or describe a sample. Any other field of its manifest row may change a score.
_DESCRIPTIVE = {"sample_id", "suite", "style", "environment", "scene", "prediction_stem", "prompt_target"}
_DESCRIPTIVE |= {"prompt_source", "duration_bucket", "seed", "step", "cluster"}
_deciding_fields = attrgetter(*(key for key in Sample.__struct_fields__ if key not in _DESCRIPTIVE))


class Key(NamedTuple):
    """What decides a result: a hash of all but the rollout's files, and which of those count."""

    digest: str
    files: tuple[FileGroup, ...]


class Identity(msgspec.Struct, frozen=True, gc=False):
    files: RolloutFiles
    sample: str  # the parts of the manifest row that can change a score
    states: dict[str, FileState]  # by role
    by_group: dict[str, str]  # a hash of the files of each group

    def is_current(self, files: RolloutFiles, sample: Sample) -> bool:
        return (self.files, self.sample) == (files, _sample_key(sample)) and self.is_unchanged()

    def is_unchanged(self) -> bool:
        return all(stamp_of(state.path) == state.stamp for state in self.states.values())

    def key(self, key: Key) -> str:
        """Equal keys mean equal results."""
        return key.digest + "".join(map(self.by_group.__getitem__, key.files))


def _sample_key(sample: Sample) -> str:
    return repr(_deciding_fields(sample))


def identify(files: RolloutFiles, sample: Sample, known: Identity | None) -> Identity:
    """Hashes the files whose stamps are not those in `known`."""
    paths = {role: path for role in (*_ROLES, "commanded_poses") if (path := getattr(files, role))}
    paths |= {role: path for role, key in _REFERENCE.items() if (path := getattr(files.reference, key, None))}
    with suppress(NotApplicable):  # the metric that needs them will say what is wrong
        paths.update(zip(CLOUD_KEYS, map(str, named_cloud_paths(files, sample)), strict=False))
    with suppress(NotApplicable):
        if files.actions and (name := read_payload(files).get(_CAMERA_ARCHIVE)):
            paths[_CAMERA_ARCHIVE] = str(confined(name, Path(files.actions), files.folder, or_beside=True))
    before = known.states if known else {}
    states = {
        role: state_of(path, before.get(role), limits.VIDEO_BYTES if role in ("video", "reference") else HASHED_BYTES)
        for role, path in paths.items()
    }
    found: dict[str, object] = {role: state.digest or state.stamp for role, state in states.items()}
    found["sample"] = _sample_key(sample)
    # A pose file's name and layout decide how it is read.
    found["poses"] = found.get("poses"), os.path.basename(files.poses or ""), files.layout
    if files.reference:
        found["reference poses"] = found.get("reference poses"), os.path.basename(files.reference.poses or "")
    found["commanded_poses"] = found.get("commanded_poses"), files.has_kit_command, files.has_kit_actions
    by_group: dict[str, str] = {
        group: short_hash(repr([(role, found[role]) for role in roles if role in found]))
        for group, roles in _ROLES_BY_GROUP.items()
    }
    return Identity(files, _sample_key(sample), states, by_group)
