"""Giving each start image a loop, and writing the kit."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from worldatlas_eval.core import limits, userfiles
from worldatlas_eval.core.durations import USUAL_SECONDS, stated_seconds
from worldatlas_eval.core.errors import NotApplicable, UsageError, unknown_name
from worldatlas_eval.core.loops import CAMERA_PATHS, completed, steps_of
from worldatlas_eval.core.manifest import COMMANDS_FOLDER, load_manifest, stated_images
from worldatlas_eval.core.sample import Sample, variant_name
from worldatlas_eval.core.words import count, some
from worldatlas_eval.kit.commands import command_files
from worldatlas_eval.kit.images import MANIFEST_FILE, SUFFIXES, FoundImages, find_images, source_name, upright
from worldatlas_eval.kit.listed_images import ListedImages
from worldatlas_eval.kit.turns import hand_out
from worldatlas_eval.kit.writing import write_kit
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
    """Writes the kit. The arguments are the options of `wa-eval prepare`. An earlier kit there can only grow."""
    if images is None and manifest is None:
        raise UsageError("Name a folder of start images, or give --manifest.")
    if not 0.01 <= fps <= 1000 or not 0 < (seconds or USUAL_SECONDS) < 1e6 or seconds == 0:
        raise UsageError("--fps must be from 0.01 to 1000, and --seconds above 0.")
    if seeds is not None and not 1 <= seeds <= MAX_SEEDS:
        raise UsageError(f"--seeds must be from 1 to {MAX_SEEDS}.")
    kit, folder, in_turn = _absolute(out), None if images is None else _absolute(images), _loops(loops)
    found = _images_in(folder, kit) if folder else FoundImages()
    if manifest is not None:
        pairs = _listed_samples(manifest, folder, found, in_turn)
    else:
        assert folder
        pairs = _new_samples(folder, found, in_turn, kit)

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
    write_kit(kit, files, {"samples": listed} | ({"loops": in_turn} if manifest is None else {}))
    return Kit(kit / MANIFEST_FILE, samples, found.notices)


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _loops(loops: str | Iterable[str] | None) -> list[str]:
    names = loops.replace(",", " ").split() if isinstance(loops, str) else list(loops or ())
    if unknown := [name for name in names if name not in CAMERA_PATHS]:
        raise UsageError(unknown_name("loop", unknown[0], CAMERA_PATHS))
    return names or list(CAMERA_PATHS)


def _images_in(folder: Path, kit: Path) -> FoundImages:
    if not (found := find_images(folder, kit)).images:
        raise UsageError(" ".join([f"No start images ({', '.join(SUFFIXES)}) in {folder}.", *found.notices]))
    return found


def _new_samples(folder: Path, found: FoundImages, loops: list[str], kit: Path) -> list[tuple[Sample, Path | None]]:
    owners: dict[str, Path] = {}
    for image in found.images:
        if (other := owners.setdefault(source_name(image, folder).casefold(), image)) != image:
            raise UsageError(f"{other} and {image} would give one sample id. Rename one of them.")
    sources = {source_name(image, folder): image for image in found.images}
    turns = hand_out(loops, sources, kit)
    if turns.kept_from not in (None, kit):
        found.notices.append(f"The photos that {turns.kept_from} has too keep their loops and ids from there.")
    return [(Sample(sample_id=f"memory-{loop}-{name}"), sources[name]) for name, loop in turns.loops.items()]


def _listed_samples(
    manifest: str | Path, folder: Path | None, found: FoundImages, loops: list[str]
) -> list[tuple[Sample, Path | None]]:
    turns, path = itertools.cycle(loops), userfiles.locate("manifest", manifest).absolute()
    rows = [row if steps_of(row) else replace(row, loop=next(turns)) for row in load_manifest(path)]
    images = ListedImages(found.images, folder, stated_images(path), path)
    pairs = [(row, images.of(row)) for row in rows]
    if lacking := [row.sample_id for row, image in pairs if not image]:
        found.notices.append(f"No start image was found for {count(len(lacking), 'sample')}: {some(lacking)}")
    return pairs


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
    steps: Sequence[str] = steps_of(sample) * (sample.laps or 1)
    if not len(steps) < frames <= limits.FRAMES:
        raise UsageError(
            f"{sample.sample_id} would have {frames} frames, and needs {len(steps) + 1} to {limits.FRAMES:,}."
        )
    try:
        by_ending = _command_files(steps, frames, fps, sample.dialect)
    except UnknownAction as error:
        raise UsageError(f"{sample.sample_id}: its camera_path has the unknown step {error}.") from error
    except NotApplicable as error:
        raise UsageError(f"{sample.sample_id}: {error}") from error
    commands = {f"{COMMANDS_FOLDER}/{sample.stem}{end}": content for end, content in by_ending.items()}
    prompt = f"prompts/{sample.stem}.txt"
    files |= commands | {prompt: f"{sample.prompt_target or ''}\n".encode()}
    row = {key: value for key, value in msgspec.structs.asdict(sample).items() if value is not None}
    paths = dict(zip(("commanded_poses", "actions"), commands, strict=True))
    return row | {"video": f"{sample.stem}.mp4", "frames": frames, "fps": fps, "image": image, "prompt": prompt} | paths
