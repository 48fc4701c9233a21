"""Models that have scores in OUT, and no videos any more."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import msgspec

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import SUMMARY_FILE, OutDir
from worldatlas_eval.core.records import Summary
from worldatlas_eval.results import store


def mark_vanished(out: OutDir, others: Mapping[str, Summary], searched: Collection[str]) -> dict[str, str]:
    """Marks those that came from the `searched` folders, so that they hold no rank. Their scores stay as they are.

    `others` are the stored models that this run did not find. Returns an alert for each that is marked, by name.
    """
    alerts = {}
    for name, summary in others.items():
        came_from = summary.named_folder or os.path.dirname(summary.results_folder)
        if came_from in searched and not summary.is_reference and _mark(out, name):
            alerts[name] = (
                f"{name}: all of its videos are gone from {summary.results_folder}, so it is ranked as having none. "
                f"Its scores are kept for when they are back. To drop it, delete {out.path / name}."
            )
    return alerts


def _mark(out: OutDir, name: str) -> bool:
    """Whether the model's videos are all gone. If not, this run merely read the folder in another way."""
    with out.locked(name):
        try:
            stored = store.read_stored(out.path / name)
        except UsageError:
            return False
        if any(os.path.exists(record.prediction_path or "") for record in stored.records):
            return False
        marked = msgspec.structs.replace(stored.summary, videos_gone=True)
        out.write({out.path / name / SUMMARY_FILE: store.pretty_json(marked)})
    return True


def left_behind(out: OutDir, others: Mapping[str, Summary], folders: Collection[Path]) -> Iterator[str]:
    """Notices of the other models in OUT that came from beside these folders, and are no longer there."""
    parents = {folder.parent for folder in folders}
    for name, summary in others.items():
        if (source := Path(summary.results_folder)).parent in parents and not (source.exists() or summary.videos_gone):
            yield f"{source} is gone, but its scores are still ranked. To drop them, delete {out.path / name}."
