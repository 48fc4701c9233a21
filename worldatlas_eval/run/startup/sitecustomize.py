"""Python runs this as a child process starts. It does what PYTHONSAFEPATH does, which Python 3.10 lacks.

Only after this has run does Python put the current folder at the front of its path. The next import takes it off again.
"""

import importlib.machinery
import importlib.util
import os
import sys

sys.path.remove(os.path.dirname(__file__))
if _hidden := importlib.machinery.PathFinder.find_spec("sitecustomize"):  # the installation's own
    assert _hidden.loader
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))

_path, _safe_entries = sys.path, list(sys.path)


class _WithoutCurrentFolder:
    @staticmethod
    def find_spec(*_: object) -> None:
        if _path[1:] == _safe_entries and _path[0] in ("", os.getcwd()):
            del _path[0]


sys.meta_path.insert(0, _WithoutCurrentFolder)
