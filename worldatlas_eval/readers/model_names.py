"""Which folders' names can be models' names. A name becomes a folder in OUT."""

from collections.abc import Collection, Sequence

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import RESERVED_NAMES
from worldatlas_eval.core.sample import is_plain_name
from worldatlas_eval.readers.folder import ModelFolder

LONGEST_NAME_BYTES = 200


def listed(folders: Sequence[ModelFolder]) -> str:
    return ", ".join(str(folder.path) for folder in folders)


def with_usable_names(
    folders: Sequence[ModelFolder], incumbents: Collection[str]
) -> tuple[list[ModelFolder], list[str]]:
    """The folders that can be scored, and why the others cannot. A bad name costs only its own submission."""
    owners: dict[str, ModelFolder] = {}
    refusals = []
    for folder in sorted(folders, key=lambda one: (one.name not in incumbents, one.name.swapcase())):
        name = folder.name
        if not _is_usable(name):
            refusals.append(
                f"{name!r} cannot be a model's name, which becomes a folder in OUT. Rename {str(folder.path)!r}, "
                "or score it by itself with a plain --model name."
            )
        # Many file systems ignore case.
        elif (other := owners.setdefault(name.casefold(), folder)).named_folder != folder.named_folder:
            raise UsageError(f"Two models are named '{name}': {listed([other, folder])}. Score each with --model.")
        elif other is not folder:
            refusals.append(f"{folder.path} was passed over: only case tells its name from {other.name}'s. Rename it.")
    if not owners:
        raise UsageError(refusals[0])
    return [folder for folder in folders if owners.get(folder.name.casefold()) is folder], refusals


def _is_usable(name: str) -> bool:
    plain = is_plain_name(name) and not name.startswith(".") and len(name.encode()) <= LONGEST_NAME_BYTES
    return plain and name.lower() not in RESERVED_NAMES
