"""Optional dependencies, imported on use."""

from types import ModuleType

from worldatlas_eval.errors import NotApplicable, UsageError


def _advice(extra: str) -> str:
    return f'Install it from the wa-eval checkout with: pip install ".[{extra}]"'


def import_open3d() -> ModuleType:
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise NotApplicable(
            "backend_unavailable",
            f"PLY and PCD files need Open3D ({error}). {_advice('open3d')}. On Linux it also needs libusb and libGL.",
        ) from error
    return open3d  # type: ignore[no-any-return]


def import_distributed() -> ModuleType:
    try:
        import distributed
    except ImportError as error:
        raise UsageError(f"--scheduler needs dask.distributed. {_advice('cluster')}") from error
    return distributed  # type: ignore[no-any-return]
