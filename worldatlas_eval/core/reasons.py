"""Each reason code in plain words: what it means, and what to do about it."""

from typing import NamedTuple

from worldatlas_eval.core.errors import ReasonCode


class Words(NamedTuple):
    meaning: str
    remedy: str


_NOTHING = "Nothing needs doing."
_MEND = "Mend the file that the message names, and score again."
_RETRY = "Score again: only this is redone."

REASONS: dict[ReasonCode, Words] = {
    "missing_video": Words(
        "The model has no video for this sample.", "Generate it. Until then it counts as 0 in the ranking."
    ),
    "missing_poses": Words(
        "The video came with no camera poses.",
        "Recall does not need them. For WorldAtlas's metrics, estimate them with ViPE, or add --estimate-poses.",
    ),
    "missing_intrinsics": Words(
        "The poses came with no camera intrinsics.", "Save them beside the poses, or add --fov."
    ),
    "missing_depth": Words("The video came with no depth.", "Run ViPE on the video, which saves depth with its poses."),
    "missing_actions": Words(
        "Nothing says how the camera was told to move.",
        "To tell a model that disobeyed from one that forgot, add --loop out_and_back if it was told to "
        "retrace its path, or save its commanded poses beside it.",
    ),
    "missing_reference": Words(
        "There is no reference video to compare it with.", "Add one of the same name to --reference."
    ),
    "short_video": Words(
        "The video is far shorter than its sample.", "Generate it whole, or give its true rate with --fps."
    ),
    "short_track": Words(
        "The poses stop too early to tell whether the camera came back.", "Estimate poses for the whole video."
    ),
    "invalid_input": Words("A file is damaged, or disagrees with another.", _MEND),
    "ambiguous_input": Words("The files can be read in more than one way.", "Say which, as the message describes."),
    "unsupported_camera": Words("The camera is not a pinhole camera.", "Estimate the poses with a pinhole camera."),
    "limit_exceeded": Words("A file is larger than wa-eval accepts.", "Make it smaller, and score again."),
    "backend_unavailable": Words(
        "A network or library that the metric needs was not available.", "Install or download it, and score again."
    ),
    "backend_failed": Words("The computation failed.", f"{_RETRY} If it fails again, report the message as a bug."),
    "worker_failed": Words(
        "The process that scored it crashed or hung.", f"{_RETRY} Fewer --workers need less memory."
    ),
    "read_failed": Words("A file could not be read.", _RETRY),
    "too_few_frames": Words(
        "There are too few frames or pairs to measure on.", "Nothing needs doing, unless the video was cut short."
    ),
    "too_few_matches": Words("The frames have too few features in common to measure on.", f"{_NOTHING} Go by recall."),
    "too_few_points": Words("There is too little valid depth to measure on.", "Look at the depth and its mask."),
    "too_little_overlap": Words(
        "The two visits saw too little of the same things, or from spots too far apart.", _NOTHING
    ),
    "tracking_lost": Words(
        "The camera could not be followed through the video.",
        "Watch it. If the picture is sound, poses from ViPE may do better.",
    ),
    "no_decay": Words(
        "It has no half-life: either nothing was forgotten, or it was not forgotten gradually.",
        f"{_NOTHING} This is neither praise nor blame: recall says which.",
    ),
    "no_revisit": Words(
        "It was never meant to come back to an earlier view.", "To test memory, use a path that comes back."
    ),
    "no_motion": Words("No such motion was commanded, and none was made.", _NOTHING),
    "not_scored": Words("No run has scored it yet.", "Score again, without --limit or --metrics."),
}
# These say something about the video, and are no gap in its scores.
HARMLESS: frozenset[ReasonCode] = frozenset({"no_decay", "no_motion"})
# The words above say all that these messages do.
SELF_EVIDENT: frozenset[ReasonCode] = frozenset({"missing_poses", "missing_depth", "no_motion"})
