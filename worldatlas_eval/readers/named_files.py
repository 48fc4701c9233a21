"""Files that an action file names. It is part of a submission, so it may name files in that submission only."""

import os
from pathlib import Path

from worldatlas_eval.readers.guard import invalid


def confined(name: object, action_file: Path, model_folder: str, or_beside: bool = False) -> Path:
    """`or_beside` also tries the bare file name, for a path that was written on the machine that made the video."""
    if not isinstance(name, str) or not name.isprintable():
        raise invalid(action_file, f"{name!a:.80} is not a path.")
    # The action file may lie beside the target of a linked video.
    home = action_file.parent.parent if action_file.parent.name in ("actions", "_actions") else action_file.parent
    names = (name, os.path.basename(name)) if or_beside else (name,)
    folders = (action_file.parent, home, Path(model_folder))
    candidates = [Path(os.path.normpath(folder / one)) for one in names for folder in folders]
    roots = [os.path.realpath(root) for root in (model_folder, home)]
    allowed = [path for path in candidates if any(Path(os.path.realpath(path)).is_relative_to(root) for root in roots)]
    if not allowed:
        raise invalid(action_file, f"the path {name!r:.200} leads out of the model's folder.")
    return next(filter(os.path.exists, allowed), allowed[0])
