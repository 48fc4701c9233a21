"""Command files in any tool's layout, and where their first action ends."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.loops import steps_of
from worldatlas_eval.core.sample import CLOUD_KEYS, Sample
from worldatlas_eval.geometry.commands import keys_of, velocities_of
from worldatlas_eval.readers.dialects.base import CommandFile, Labels, Poses, Script, Timeline
from worldatlas_eval.readers.folder import stem_of
from worldatlas_eval.readers.guard import read_json, reading
from worldatlas_eval.readers.in_memory import MemoryFile, path_of
from worldatlas_eval.readers.key_names import UnknownAction, phrases_in
from worldatlas_eval.readers.labels import DIALECTS
from worldatlas_eval.readers.sidecars import RolloutFiles


class UnknownLayout(Exception):
    """A command file that is no known tool's. The message says what was found, and what is read."""


def read_payload(files: RolloutFiles) -> dict[str, Any]:
    """The action file's object, if it is one."""
    content = _content(path_of(files.actions)) if files.actions else None
    return content if isinstance(content, dict) else {}


def _content(path: Path) -> Any:
    if isinstance(path, MemoryFile):
        return path.content
    if path.suffix != ".txt":
        return read_json(path)
    with reading(path, "UTF-8 text", limits.SIDECAR_TEXT_BYTES):
        return path.read_text("utf-8-sig")


def read_script(path: str, files: RolloutFiles, frame_count: int) -> Script | None:
    """None for a file that only names clouds. Raises UnknownLayout."""
    file = CommandFile(Path(path), _content(path_of(path)), files.video, files.folder, frame_count)
    for dialect in DIALECTS.values():
        if script := dialect.read(file):
            return script
    if isinstance(file.content, dict) and file.content.keys() & set(CLOUD_KEYS):
        return None
    found = f"the keys {list(file.content)[:8]!a:.120}" if isinstance(file.content, dict) else f"{file.content!a:.60}"
    known = "; ".join(f"{name}'s {dialect.layout}" for name, dialect in reversed(DIALECTS.items()))
    raise UnknownLayout(
        f"{path} has no actions in a layout that wa-eval knows. It has {found}. These are read: {known}."
    )


def first_run_share(files: RolloutFiles, sample: Sample, frame_count: int) -> tuple[float, str]:
    """The share of the timeline that its first run of equal actions covers, and where the actions came from."""
    advice = (
        f"No actions for {files.video}: give {stem_of(files.video)}_actions.json, a camera_path in the manifest, "
        "or a sample id that names its loop."
    )
    try:
        if files.actions and (script := read_script(files.actions, files, frame_count)):
            return _share(script, frame_count), "action_file"
    except UnknownLayout as error:
        advice = str(error)
    if steps := steps_of(sample):
        return _share(Labels(list(steps)), frame_count), "camera_path" if sample.camera_path else "loop"
    raise NotApplicable("missing_actions", advice)


def _share(script: Script, frame_count: int) -> float:
    """The timeline is as long as the video: a short one holds its last action, and a long one is cut."""
    if isinstance(script, Poses):
        keys = keys_of(velocities_of(script.camera_to_world))
        script = Timeline(keys, np.full(len(keys), (frame_count - 1) / max(len(keys), 1)))
    steps = list(map(_comparable, script.actions)) if isinstance(script, Labels) else script.keys.tolist()
    change = next((index for index, step in enumerate(steps) if step != steps[0]), None)
    if change is None:
        return 0.5
    first_run = published_lengths(script.lengths, len(steps), frame_count)[:change].sum()
    return float(first_run / frame_count) if first_run < frame_count else 0.5


def published_lengths(lengths: Floats | None, count: int, frame_count: int) -> Floats:
    """WorldAtlas rounds up the length of steps that state none."""
    return np.full(count, float(math.ceil(frame_count / count))) if lengths is None else lengths


def _comparable(action: object) -> object:
    """Telling one action from the next needs no dialect."""
    with suppress(UnknownAction):
        return phrases_in(action)
    return action
