"""What a caller gives for one rollout, as files in memory that the readers check like any others."""

import json
import numbers
from collections.abc import Mapping
from typing import Any

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.readers.frames import ArrayVideo
from worldatlas_eval.readers.in_memory import in_memory
from worldatlas_eval.readers.sidecars import RolloutFiles
from worldatlas_eval.scorer.arrays import Frames, as_array, without_batch


def files_in_memory(given: Mapping[str, Any]) -> RolloutFiles:
    """`given` has the arguments of `Scorer.score`, by name."""
    fps = given["fps"]
    if not isinstance(fps, numbers.Real) or not 0.01 <= float(fps) <= 1000:
        raise UsageError(f"`fps` is {fps!r}. Give the frames in a second of video, from 0.01 to 1000.")
    if given["poses"] is None and (given["intrinsics"] is not None or given["depth"] is not None):
        raise UsageError("`intrinsics` and `depth` are of no use without `poses`.")

    def video(role: str) -> str:
        return in_memory(f"<{role}>", ArrayVideo(Frames(given[role], role), float(fps), f"<{role}>"))

    def array(role: str) -> str | None:
        return None if given[role] is None else in_memory(f"<{role}>.npy", _array(given[role], role))

    actions = None if given["actions"] is None else in_memory("<actions>.json", _as_json(given["actions"]))
    return RolloutFiles(
        video=video("frames"),
        folder="",
        layout=None if given["poses"] is None else "loose",
        poses=array("poses"),
        intrinsics=array("intrinsics"),
        depth=array("depth"),
        commanded_poses=array("commanded_poses"),
        actions=actions,
        # The caller is the operator, whose command comes before a loop's name or the reference's motion.
        has_kit_command=actions is not None or given["commanded_poses"] is not None,
        has_kit_actions=actions is not None,
        reference=None if given["reference"] is None else RolloutFiles(video("reference"), ""),
    )


def _array(value: Any, role: str) -> Any:
    array = as_array(value, role)
    if role != "depth":
        return without_batch(array, 3, role)
    # Depth may have an axis for its one channel.
    has_channel = array.ndim > 4 or (array.ndim == 4 and len(array) > 1)
    return without_batch(array, 4 if has_channel else 3, role)


def _as_json(actions: Any) -> Any:
    """What an action file would hold, with lists for arrays and tensors."""
    try:
        return json.loads(json.dumps(actions, default=lambda value: value.tolist()))
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise UsageError("`actions` must be a string, a list of labels, or a dict as in an action file.") from error
