"""Reason codes in plain words, and making stored text fit to publish."""

import re
from collections.abc import Iterable

from worldatlas_eval.core.errors import ReasonCode
from worldatlas_eval.core.outdir import short_hash

REASONS: dict[ReasonCode, str] = {
    "missing_video": "The model has no video for this sample.",
    "missing_poses": "The video came with no camera poses.",
    "missing_intrinsics": "The poses came with no camera intrinsics.",
    "missing_depth": "The video came with no depth.",
    "missing_actions": "Nothing says which actions were commanded.",
    "missing_reference": "There is no reference video to compare it with.",
    "short_video": "The video is far shorter than its sample.",
    "short_track": "The poses stop too early to tell whether the camera came back.",
    "invalid_input": "A file is damaged, or disagrees with another.",
    "ambiguous_input": "The files can be read in more than one way.",
    "unsupported_camera": "The camera is not a pinhole camera.",
    "limit_exceeded": "A file is larger than wa-eval accepts.",
    "backend_unavailable": "A network or library that the metric needs was not available.",
    "backend_failed": "The computation failed.",
    "worker_failed": "The process that scored it crashed or hung.",
    "read_failed": "A file could not be read.",
    "too_few_frames": "There are too few frames or pairs to measure on.",
    "too_few_matches": "The frames have too few features in common to measure on.",
    "too_few_points": "There is too little valid depth to measure on.",
    "too_little_overlap": "The two visits saw too little of the same things.",
    "tracking_lost": "The camera could not be followed through the video.",
    "no_decay": "There is no steady fall with time to measure.",
    "no_revisit": "Neither the command nor the reference video comes back to an earlier view.",
    "no_motion": "No such motion was commanded, and none was made.",
    "not_scored": "No run has scored it yet.",
}

# The folders of an absolute path. A name may hold spaces, but does not end in one or hold ": ".
_FOLDERS = re.compile(r"(?<![\w:/.])(?:/|[A-Za-z]:\\)(?:(?:(?!: )[^/\\\n])*[^/\\\s][/\\])+")


def without_paths(message: str, folders: Iterable[str | None]) -> str:
    """File names stay. Where they are on this machine does not."""
    for folder in sorted(filter(None, folders), key=len, reverse=True):
        if len(folder) > 1:
            message = re.sub(re.escape(folder) + r"(?=\.?(?:\s|$))", "the results folder", message)
            message = message.replace(f"{folder}/", "")
    return _FOLDERS.sub("", message)


def slug(name: str) -> str:
    """A file name that needs no escaping, and differs for different names on any file system."""
    return f"{re.sub(r'[^a-z0-9_]+', '-', name.lower()).strip('-')[:60]}-{short_hash(name)[:8]}".lstrip("-")
