"""Giving each start image a loop, and writing the kit."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from worldatlas_eval.core import limits
from worldatlas_eval.core.durations import USUAL_SECONDS, stated_seconds
from worldatlas_eval.core.errors import UsageError, unknown_name
from worldatlas_eval.core.loops import CAMERA_PATHS, completed, steps_of
from worldatlas_eval.core.manifest import COMMANDS_FOLDER, load_manifest
from worldatlas_eval.core.outdir import OutputError, holds
from worldatlas_eval.core.sample import Sample, cluster_of, variant_name
from worldatlas_eval.core.words import count, some
from worldatlas_eval.kit.commands import command_files
from worldatlas_eval.kit.images import MANIFEST_FILE, SUFFIXES, find_images, source_name, upright
from worldatlas_eval.readers.key_names import UnknownAction

MAX_SEEDS = 1000


@dataclass(frozen=True)
class Kit:
    manifest: Path
    samples: list[Sample]
    notices: list[str]


def prepare(
    images: str | Path | None = None,
    *,
    out: str | Path = "wa-eval-kit",
    seconds: float | None = None,
    fps: float = 16,
    loops: str | Iterable[str] | None = None,
    seeds: int | None = None,
    manifest: str | Path | None = None,
) -> Kit:
    """Writes the kit. The arguments are the options of `wa-eval prepare`. No file that is there already is changed."""
    if images is None and manifest is None:
        raise UsageError("Name a folder of start images, or give --manifest.")
    if not 0.01 <= fps <= 1000 or not 0 < (seconds or USUAL_SECONDS) < 1e6 or seconds == 0:
        raise UsageError("--fps must be from 0.01 to 1000, and --seconds above 0.")
    if seeds is not None and not 1 <= seeds <= MAX_SEEDS:
        raise UsageError(f"--seeds must be from 1 to {MAX_SEEDS}.")
    kit, turns = _absolute(out), itertools.cycle(_loops(loops))
    sources, notices = _sources(_absolute(images), kit) if images is not None else ({}, [])
    pairs: list[tuple[Sample, Path | None]]
    if manifest is None:
        pairs = [(Sample(sample_id=f"memory-{next(turns)}-{name}"), image) for name, image in sources.items()]
    else:
        rows = [row if steps_of(row) else replace(row, loop=next(turns)) for row in load_manifest(manifest)]
        by_name = {image.stem: image for image in sources.values()} | sources
        pairs = [(row, next(filter(None, map(by_name.get, _source_names(row))), None)) for row in rows]
        if lacking := [row.sample_id for row, image in pairs if not image]:
            notices.append(f"No start image was found for {count(len(lacking), 'sample')}: {some(lacking)}")

    files: dict[str, bytes | Path] = {"README.md": Path(__file__).with_name("README.template.md").read_bytes()}
    samples, listed, names = [], [], dict[Path, str]()
    for row, image in pairs:
        length = seconds or stated_seconds(row) or USUAL_SECONDS
        row = replace(row := completed(row), camera_path=steps_of(row), duration_bucket=f"{length:g}s")
        # A scene's seeds share one image.
        picture = f"images/{names.setdefault(image, row.stem)}{upright(image)[1]}" if image else None
        files |= {picture: image} if picture and image else {}
        for sample in _seeded(row, seeds):
            samples.append(sample)
            listed.append(_described(sample, picture, round(length * fps) + 1, fps, files))
    files[MANIFEST_FILE] = msgspec.json.format(msgspec.json.encode({"samples": listed}), indent=1) + b"\n"
    _write(kit, files)
    return Kit(kit / MANIFEST_FILE, samples, notices)


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _loops(loops: str | Iterable[str] | None) -> list[str]:
    names = loops.replace(",", " ").split() if isinstance(loops, str) else list(loops or ())
    if unknown := [name for name in names if name not in CAMERA_PATHS]:
        raise UsageError(unknown_name("loop", unknown[0], CAMERA_PATHS))
    return names or list(CAMERA_PATHS)


def _sources(folder: Path, kit: Path) -> tuple[dict[str, Path], list[str]]:
    images, unreadable = find_images(folder, kit)
    notices = [f"Save these as JPEG or PNG to use them: {some([one.name for one in unreadable])}"] if unreadable else []
    if not images:
        raise UsageError(" ".join([f"No start images ({', '.join(SUFFIXES)}) in {folder}.", *notices]))
    sources: dict[str, Path] = {}
    for image in images:
        if (other := sources.setdefault(source_name(image, folder).casefold(), image)) != image:
            raise UsageError(f"{other} and {image} would give one sample id. Rename one of them.")
    return {source_name(image, folder): image for image in images}, notices


def _source_names(row: Sample) -> list[str]:
    """What a row's start image may be called."""
    name = cluster_of(row.sample_id)
    return [row.stem, name, name.removeprefix(f"memory-{row.loop}-"), name.rpartition("-")[2]]


def _seeded(row: Sample, seeds: int | None) -> Iterator[Sample]:
    if seeds is None or row.seed is not None:
        yield row
    for seed in range(seeds or 0) if row.seed is None else ():
        stem = row.prediction_stem and variant_name(row.prediction_stem, seed)
        yield replace(row, sample_id=variant_name(row.sample_id, seed), prediction_stem=stem, seed=seed)


_command_files = cache(command_files)


def _described(
    sample: Sample, image: str | None, frames: int, fps: float, files: dict[str, bytes | Path]
) -> dict[str, object]:
    """The sample's manifest row. Its files are added to `files`."""
    steps: Sequence[str] = steps_of(sample)
    if not len(steps) < frames <= limits.FRAMES:
        raise UsageError(
            f"{sample.sample_id} would have {frames} frames, and needs {len(steps) + 1} to {limits.FRAMES:,}."
        )
    try:
        commands = {
            f"{COMMANDS_FOLDER}/{sample.stem}{end}": one for end, one in _command_files(steps, frames, fps).items()
        }
    except UnknownAction as error:
        raise UsageError(f"{sample.sample_id}: its camera_path has the unknown step {error}.") from error
    prompt = f"prompts/{sample.stem}.txt"
    files |= commands | {prompt: f"{sample.prompt_target or ''}\n".encode()}
    row = {key: value for key, value in msgspec.structs.asdict(sample).items() if value is not None}
    paths = dict(zip(("commanded_poses", "actions"), commands, strict=True))
    return row | {"video": f"{sample.stem}.mp4", "frames": frames, "fps": fps, "image": image, "prompt": prompt} | paths


def _write(kit: Path, files: dict[str, bytes | Path]) -> None:
    """Images are read one at a time. The manifest comes last, so a kit that has one is whole."""

    def content(name: str) -> bytes:
        return upright(source)[0] if isinstance(source := files[name], Path) else source

    there = {name for name in files if os.path.lexists(kit / name)}
    if changed := [name for name in sorted(there) if not holds(kit / name, content(name))]:
        raise UsageError(f"{kit} has other files under these names: {some(changed)}. Choose a new folder with --out.")
    try:
        for name in (name for name in files if name not in there):
            (path := kit / name).parent.mkdir(parents=True, exist_ok=True)
            (draft := path.with_name(f".{path.name}")).write_bytes(content(name))
            draft.replace(path)
    except OSError as error:
        raise OutputError(f"Cannot write {error.filename}: {error.strerror}.") from error
