"""A folder of numbered pictures, which stands for a video file."""

import itertools
import os
import re

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_NUMBER = re.compile(r"\d{1,18}(?!\d)")


def numbered_pictures(folder: str | os.PathLike[str]) -> list[tuple[int, str]]:
    """Each picture's number and its path, in the numbers' order."""
    paths, numbers = [], []
    for entry in os.scandir(folder):
        stem, suffix = os.path.splitext(entry.name)
        if suffix.lower() in PICTURE_SUFFIXES and not stem.startswith(".") and (found := _NUMBER.findall(stem)):
            paths.append(entry.path)
            numbers.append([int(number) for number in reversed(found)])
    return sorted(zip(_counting(numbers), paths, strict=True))


def _counting(numbers: list[list[int]]) -> tuple[int, ...]:
    """Of the numbers in each name, last first, the one that counts frames. Others may be a seed, a size or a time."""
    columns = list(zip(*numbers, strict=False))
    varying = [column for column in columns if len(set(column)) > 1]
    even = [column for column in varying if len({b - a for a, b in itertools.pairwise(sorted(column))}) == 1]
    return (even or varying or columns or [()])[0]


def files_of_video(path: str) -> list[str]:
    return [picture for _, picture in numbered_pictures(path)] if os.path.isdir(path) else [path]
