"""Optional dependencies, imported on use."""

import importlib
from types import ModuleType

from worldatlas_eval.core.errors import NotApplicable, UsageError


def advice(extra: str) -> str:
    return f'Install it from the wa-eval checkout with: pip install ".[{extra}]"'


def import_open3d() -> ModuleType:
    try:
        return importlib.import_module("open3d")
    except (ImportError, OSError) as error:
        raise NotApplicable(
            "backend_unavailable",
            f"PLY and PCD files need Open3D ({error}). {advice('open3d')}. On Linux it also needs libusb and libGL.",
        ) from error


def import_distributed() -> ModuleType:
    try:
        return importlib.import_module("distributed")
    except ImportError as error:
        raise UsageError(f"--scheduler needs dask.distributed. {advice('cluster')}") from error
