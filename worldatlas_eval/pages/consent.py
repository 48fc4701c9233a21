"""Whose frames may be published. A submission's symbolic link can lead to any file on the machine."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from worldatlas_eval.core.frame_files import files_of_video
from worldatlas_eval.core.records import Summary
from worldatlas_eval.readers.pattern import reference_root
from worldatlas_eval.readers.sidecars import RolloutFiles

OUTSIDE = (
    "There are no pictures, because a symbolic link leads out of the folder that was scored. "
    "To draw what it leads to, name that folder with --pictures-from."
)


def named_folders(summary: Summary, more: Iterable[str | Path]) -> list[Path]:
    """The folders that the user named for this model, with their own links resolved."""
    folder = Path(summary.results_folder)
    named = [os.path.expanduser(path) for path in more]
    # One that lies inside the submission may be the submitter's link.
    if summary.vipe_results and not Path(summary.vipe_results).is_relative_to(folder):
        named.append(summary.vipe_results)
    if summary.reference_folder:
        named.append(reference_root(summary.reference_folder))
    if summary.named_folder:
        return [Path(os.path.realpath(path)) for path in (summary.named_folder, *named)]
    # Without a record of what was named, the model's own folder may be a link too.
    return [Path(os.path.realpath(folder.parent), folder.name), *(Path(os.path.realpath(path)) for path in named)]


def may_be_drawn(files: RolloutFiles, folders: Sequence[Path]) -> bool:
    """Frames are drawn from the video and its reference, and clouds from the depth."""
    truth = files_of_video(files.reference.video) if files.reference else ()
    targets = [Path(os.path.realpath(path)) for path in (*files_of_video(files.video), *truth, files.depth) if path]
    return all(any(map(target.is_relative_to, folders)) for target in targets)
