"""Telling whether a rollout's inputs have changed, with one `stat` for each file when they have not."""

import os
from contextlib import suppress

import msgspec

from worldatlas_eval.core import limits
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.file_state import FileState, stamp_of, state_of
from worldatlas_eval.core.outdir import short_hash
from worldatlas_eval.core.registry import all_metrics
from worldatlas_eval.core.sample import CLOUD_KEYS, Sample
from worldatlas_eval.readers.cloud_paths import named_cloud_paths
from worldatlas_eval.readers.sidecars import RolloutFiles

# Larger sidecars are not hashed: any change of their stamp counts as a change of content.
HASHED_BYTES = 64 * limits.MIB
# A track is tested together with its intrinsics and depth, so they are inputs of everything that uses any of them.
_SIDECAR = ("video", "poses", "frame_indices", "quality_report", "depth", "mask", "intrinsics", "camera_model")
_ROLES = (*_SIDECAR, "actions", "bundled_clouds")
_REFERENCE = {"reference" if role == "video" else f"reference {role}": role for role in _SIDECAR}
_ROLES_BY_NEED = {
    "video": ("video",),
    **dict.fromkeys(("poses", "poses if any", "intrinsics", "depth", "depth if any"), _SIDECAR),
    "clouds": (*_ROLES, *CLOUD_KEYS, "sample"),
    "command": ("actions", "commanded_poses", "sample", *_REFERENCE),
    "reference": tuple(_REFERENCE),
}


class Identity(msgspec.Struct, frozen=True, gc=False):
    files: RolloutFiles
    sample: str  # the parts of the manifest row that can change a score
    states: dict[str, FileState]  # by role
    contents: dict[str, str]  # a hash of the files behind each need

    def is_current(self, files: RolloutFiles, sample: Sample) -> bool:
        return (self.files, self.sample) == (files, _sample_key(sample)) and self.is_unchanged()

    def is_unchanged(self) -> bool:
        return all(stamp_of(state.path) == state.stamp for state in self.states.values())

    def key(self, metric: str, settings_key: str) -> str:
        """Equal keys mean equal scores."""
        return settings_key + "".join(self.contents[need] for need in all_metrics()[metric].needs or ("video",))


def _sample_key(sample: Sample) -> str:
    return repr((sample.loop, sample.camera_path, *(getattr(sample, key) for key in CLOUD_KEYS)))


def identify(files: RolloutFiles, sample: Sample, known: Identity | None) -> Identity:
    """Hashes the files whose stamps are not those in `known`."""
    paths = {role: path for role in (*_ROLES, "commanded_poses") if (path := getattr(files, role))}
    paths |= {role: path for role, key in _REFERENCE.items() if (path := getattr(files.reference, key, None))}
    with suppress(NotApplicable):  # the metric that needs them will say what is wrong
        paths.update(zip(CLOUD_KEYS, map(str, named_cloud_paths(files, sample)), strict=False))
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
    found["commanded_poses"] = found.get("commanded_poses"), files.has_kit_command
    contents = {
        need: short_hash(repr([(role, found[role]) for role in roles if role in found]))
        for need, roles in _ROLES_BY_NEED.items()
    }
    return Identity(files, _sample_key(sample), states, contents)
