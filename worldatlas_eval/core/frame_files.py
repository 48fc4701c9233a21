"""A folder of numbered pictures, which stands for a video file."""

import os
import re

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_LAST_NUMBER = re.compile(r"(\d{1,18})\D*$")


def numbered_pictures(folder: str | os.PathLike[str]) -> list[tuple[int, str]]:
    """Each picture's number, which is the last in its name, and its path. They are in the numbers' order."""
    found = []
    for entry in os.scandir(folder):
        stem, suffix = os.path.splitext(entry.name)
        if suffix.lower() in PICTURE_SUFFIXES and not stem.startswith(".") and (number := _LAST_NUMBER.search(stem)):
            found.append((int(number[1]), entry.path))
    return sorted(found)


def files_of_video(path: str) -> list[str]:
    return [picture for _, picture in numbered_pictures(path)] if os.path.isdir(path) else [path]
