"""Whose frames may be published. Ground truth is often private, and a submission's link can lead to any file."""

import os
from collections.abc import Iterable, Sequence
from enum import Enum
from pathlib import Path

from worldatlas_eval.core.frame_files import files_of_video
from worldatlas_eval.core.records import Summary
from worldatlas_eval.readers.pattern import reference_root
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.results.copies import contents_of, copies_of_the_reference
from worldatlas_eval.results.store import StoredModel


class Refusal(Enum):
    """Why a rollout has no pictures, in words for its page."""

    OUTSIDE = (
        "There are no pictures, because a symbolic link leads out of the folder that was scored. "
        "To draw what it leads to, name that folder with --pictures-from."
    )
    TRUTH = "There are no pictures, because they would show the ground truth. To publish that, add --ground-truth."
    WITHDRAWN = "There are no pictures, because all of the model's videos are gone."


class Consent:
    """What one `report` command allows."""

    def __init__(self, models: Sequence[StoredModel], more_folders: Iterable[str | Path], ground_truth: bool) -> None:
        self._summaries = {model.name: model.summary for model in models}
        self._more = [_resolved(os.path.expanduser(path)) for path in more_folders]
        self._named = {model.name: _named_folders(model.summary, ground_truth) for model in models}
        self._truths = set() if ground_truth else _showing_truth(models)

    def refusal(self, model: str, sample_id: str, files: RolloutFiles) -> Refusal | None:
        if (model, sample_id) in self._truths:
            return Refusal.TRUTH
        if self._summaries[model].videos_gone:
            return Refusal.WITHDRAWN
        return None if _lie_under(files, [*self._named[model], *self._more]) else Refusal.OUTSIDE

    def is_by_exception(self, model: str, files: RolloutFiles) -> bool:
        """Whether the files may be drawn only because of this command's options."""
        return not _lie_under(files, _named_folders(self._summaries[model], ground_truth=False))


def _showing_truth(models: Sequence[StoredModel]) -> set[tuple[str, str]]:
    """(model, sample id) of the reference videos, of their copies, and of all that is drawn beside its ground truth."""
    whole = [model for model in models if model.summary.is_reference or model.suite.reference == "truth"]
    found = {(model.name, record.sample_id) for model in whole for record in model.records}
    if any(model.summary.reference_folder for model in models):
        references = [record for model in models if model.summary.is_reference for record in model.records]
        contents = contents_of(record for model in models for record in model.records)
        copies = copies_of_the_reference({model.name: model.records for model in models}, references, contents)
        found |= {(name, sample_id) for name, samples in copies.items() for sample_id in samples}
    return found


def _resolved(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _named_folders(summary: Summary, ground_truth: bool) -> list[Path]:
    """The folders that the user named when scoring this model, with their own links resolved."""
    folder, named = Path(summary.results_folder), []
    # One that lies inside the submission may be the submitter's link.
    if summary.vipe_results and not Path(summary.vipe_results).is_relative_to(folder):
        named.append(_resolved(summary.vipe_results))
    if summary.reference_folder and ground_truth:
        named.append(_resolved(reference_root(summary.reference_folder)))
    # Without a record of what was named, the model's own folder may be a link too.
    return [_resolved(summary.named_folder) if summary.named_folder else _resolved(folder.parent) / folder.name, *named]


def _lie_under(files: RolloutFiles, folders: Sequence[Path]) -> bool:
    """Frames are drawn from the video and its reference, and clouds from the depth."""
    truth = files_of_video(files.reference.video) if files.reference else ()
    targets = [_resolved(path) for path in (*files_of_video(files.video), *truth, files.depth) if path]
    return all(any(map(target.is_relative_to, folders)) for target in targets)
