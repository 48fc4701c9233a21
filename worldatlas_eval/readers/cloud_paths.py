"""Where the two cloud files named by a manifest row or an action file are."""

from pathlib import Path

from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.sample import CLOUD_KEYS, Sample
from worldatlas_eval.readers.actions import read_payload
from worldatlas_eval.readers.named_files import confined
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
        paths.append(beside_video / name if name else confined(payload[key], Path(files.actions or ""), files.folder))
    return paths
