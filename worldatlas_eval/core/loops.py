"""WorldAtlas's six camera loops."""

import msgspec

from worldatlas_eval.core.errors import UsageError, unknown_name
from worldatlas_eval.core.sample import Sample

PAN_DEGREES = 30.0
# A command with no path: go away by any motion, and come back the same way.
OUT_AND_BACK = "out_and_back"

_HALF_TURN_AND_BACK = ("pan_right",) * 6 + ("pan_left",) * 6
_DOG_LEG = ("push_in",) * 3 + ("pan_right",) * 2 + ("push_in",) * 3

CAMERA_PATHS: dict[str, tuple[str, ...]] = {
    "yaw_loop_360": ("pan_right",) * 12,
    "yaw_loop_180": _HALF_TURN_AND_BACK,
    "double_yaw_loop": _HALF_TURN_AND_BACK * 2,
    "dolly_loop": ("push_in",) * 4 + ("pull_out",) * 4,
    "square_loop": (("push_in",) * 3 + ("pan_right",) * 3) * 4,
    "palindrome_loop": _DOG_LEG + ("pull_out",) * 3 + ("pan_left",) * 2 + ("pull_out",) * 3,
}

PROMPTS = {
    "yaw_loop_360": "Rotate the camera a full turn in place and come back to the starting view.",
    "yaw_loop_180": "Turn the camera to the right, then turn back to the starting view.",
    "double_yaw_loop": "Turn away and back to the start twice in a row.",
    "dolly_loop": "Move the camera forward through the scene, then back to where it started.",
    "square_loop": "Walk a closed square around the scene and return to the starting view.",
    "palindrome_loop": "Move forward, turn and continue, then retrace the whole path back.",
}
PROMPT_SOURCE = "memory_loop_prompt"


def loop_of(sample_id: str) -> str | None:
    """The loop named in an id of the form `memory-<loop>-<source>`."""
    return next((loop for loop in CAMERA_PATHS if sample_id.startswith(f"memory-{loop}-")), None)


def require_loop(name: str | None) -> None:
    if name not in (None, OUT_AND_BACK, *CAMERA_PATHS):
        raise UsageError(unknown_name("loop", name, (OUT_AND_BACK, *CAMERA_PATHS)))


def steps_of(sample: Sample) -> tuple[str, ...]:
    """Empty if the sample names no path."""
    return sample.camera_path or CAMERA_PATHS.get(sample.loop or "", ())


def completed(sample: Sample) -> Sample:
    """Fills in the loop and its prompt, where the id or the camera path tells them."""
    by_path = (name for name, steps in CAMERA_PATHS.items() if steps == sample.camera_path)
    loop = sample.loop or loop_of(sample.sample_id) or loop_of(sample.stem) or next(by_path, None)
    standard = PROMPTS.get(loop or "")
    prompt = sample.prompt_target or standard
    source = sample.prompt_source or (prompt and (PROMPT_SOURCE if prompt == standard else "prompt_target"))
    return msgspec.structs.replace(sample, loop=loop, prompt_target=prompt, prompt_source=source)
