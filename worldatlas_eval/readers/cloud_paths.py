"""Where the two cloud files named by a manifest row or an action file are."""

import os
from pathlib import Path

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.sample import CLOUD_KEYS, Sample
from worldatlas_eval.readers.actions import read_payload
from worldatlas_eval.readers.guard import invalid
from worldatlas_eval.readers.sidecars import RolloutFiles


def named_cloud_paths(files: RolloutFiles, sample: Sample) -> list[Path]:
    """The observation's and the revisit's path, or none."""
    beside_video = Path(files.video).parent
    names = [getattr(sample, key) for key in CLOUD_KEYS]
    if all(names):
        return [beside_video / name for name in names]
    payload = read_payload(files)
    if not any(names) and not any(payload.get(key) for key in CLOUD_KEYS):
        return []
    paths = []
    for key, name in zip(CLOUD_KEYS, names, strict=True):
        if not name and not payload.get(key):
            raise NotApplicable("invalid_input", f"One cloud file is named for {files.video}, but not `{key}`.")
        paths.append(beside_video / name if name else _confined(payload[key], files))
    return paths


def _confined(name: object, files: RolloutFiles) -> Path:
    """An action file is part of a submission, so it may name files in that submission only."""
    payload = Path(files.actions or "")
    if not isinstance(name, str) or not name.isprintable():
        raise invalid(payload, f"{name!a:.80} is not a path.")
    # The action file may lie beside the target of a linked video.
    home = payload.parent.parent if payload.parent.name in ("actions", "_actions") else payload.parent
    candidates = [Path(os.path.normpath(folder / name)) for folder in (payload.parent, home, Path(files.folder))]
    roots = [os.path.realpath(root) for root in (files.folder, home)]
    allowed = [path for path in candidates if any(Path(os.path.realpath(path)).is_relative_to(root) for root in roots)]
    if not allowed:
        raise invalid(payload, f"the cloud path {name!r:.200} leads out of the model's folder.")
    return next(filter(os.path.exists, allowed), allowed[0])
