"""Handing out loops to photos. A photo that an earlier kit has keeps its loop, and so its sample id."""

import itertools
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from worldatlas_eval.core import limits, userfiles
from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.outdir import holds
from worldatlas_eval.kit.images import MANIFEST_FILE, is_kit, upright


class _Row(msgspec.Struct):
    loop: str
    image: str


class _Manifest(msgspec.Struct):
    samples: list[_Row]
    loops: list[str] | None = None


@dataclass(frozen=True)
class Turns:
    loops: dict[str, str]  # by source name, in the order in which the photos came
    kept_from: Path | None  # the earlier kit, if it changed any photo's loop


def hand_out(loops: Sequence[str], sources: Mapping[str, Path], kit: Path) -> Turns:
    """Earlier kits are `kit` itself, or else those beside it. The one that has most of these photos counts."""
    others = [kit] if is_kit(kit) else sorted(filter(is_kit, _folders_beside(kit)))
    earlier = {other: _loops_in(other, loops, sources) for other in others}
    source = max(earlier, key=lambda other: len(earlier[other]), default=None)
    given = dict(earlier[source]) if source else {}
    turns = itertools.islice(itertools.cycle(loops), len(given), None)
    given |= {name: next(turns) for name in sources if name not in given}
    in_name_order = dict(zip(sources, itertools.cycle(loops)))
    return Turns(given, source if given != in_name_order else None)


def _folders_beside(kit: Path) -> list[Path]:
    with suppress(OSError):
        return [Path(entry.path) for entry in os.scandir(kit.parent) if entry.is_dir()]
    return []


def _loops_in(kit: Path, loops: Sequence[str], sources: Mapping[str, Path]) -> dict[str, str]:
    """Empty unless the kit was made with the same `loops`: other ones ask for another assignment."""
    try:
        content = userfiles.read_bytes(kit / MANIFEST_FILE, limits.MANIFEST_BYTES)
        manifest = msgspec.json.decode(content, type=_Manifest)
    except (UsageError, msgspec.DecodeError, UnicodeError, RecursionError):
        return {}
    # Seeds share an image, whose name is the id without the seed.
    by_image = {row.image: row.loop for row in manifest.samples}
    in_turn = list(itertools.islice(itertools.cycle(loops), len(by_image)))
    if manifest.loops != list(loops) and (manifest.loops or list(by_image.values()) != in_turn):
        return {}
    named = {Path(image).stem.removeprefix(f"memory-{loop}-"): (image, loop) for image, loop in by_image.items()}
    return {
        name: loop
        for name, (image, loop) in named.items()
        if name in sources and loop in loops and holds(kit / image, upright(sources[name])[0])
    }
