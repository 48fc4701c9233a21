"""Making stored text fit to publish."""

import re
from collections.abc import Iterable

from worldatlas_eval.core.outdir import short_hash

# The folders of an absolute path. A name may hold spaces, but does not end in one or hold ": ".
_FOLDERS = re.compile(r"(?<![\w:/.])(?:/|[A-Za-z]:\\)(?:(?:(?!: )[^/\\\n])*[^/\\\s][/\\])+")


def without_paths(message: str, folders: Iterable[str | None]) -> str:
    """File names stay. Where they are on this machine does not."""
    for folder in sorted(filter(None, folders), key=len, reverse=True):
        if len(folder) > 1:
            message = re.sub(re.escape(folder) + r"(?=\.?(?:\s|$))", "the results folder", message)
            message = message.replace(f"{folder}/", "")
    return _FOLDERS.sub("", message)


def is_slug(name: str) -> bool:
    return re.fullmatch(r"([a-z0-9_-]+-)?[0-9a-f]{8}", name) is not None


def slug(name: str) -> str:
    """A file name that needs no escaping, and differs for different names on any file system."""
    return f"{re.sub(r'[^a-z0-9_]+', '-', name.lower()).strip('-')[:60]}-{short_hash(name)[:8]}".lstrip("-")
