"""Finding the start image of each row of a manifest."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from worldatlas_eval.core.sample import Sample, cluster_of
from worldatlas_eval.kit.images import SUFFIXES, source_name
from worldatlas_eval.readers.folder import comparable


class ListedImages:
    """`stated` are the paths that the rows give for their images, by sample id."""

    def __init__(
        self, images: Sequence[Path], folder: Path | None, stated: Mapping[str, Sequence[str]], manifest: Path
    ) -> None:
        self._manifest, self._has_folder = manifest, folder is not None
        self._stated = {name: [_as_path(one) for one in paths] for name, paths in stated.items()}
        self._by_file_name: dict[str, list[Path]] = defaultdict(list)
        self._by_name: dict[str, set[Path]] = defaultdict(set)
        for image in images:
            self._by_file_name[comparable(image.name)].append(image)
            for name in (comparable(image.stem), source_name(image, folder or image.parent)):
                self._by_name[name].add(image)
        self._stated_folders: dict[str, set[str]] = defaultdict(set)
        for path in (path for paths in self._stated.values() for path in paths):
            self._stated_folders[path.name].add(path.parent.name)

    def of(self, row: Sample) -> Path | None:
        """None unless exactly one image fits: WorldAtlas has a 000.png for each duration."""
        stated = self._stated.get(row.sample_id) or self._stated.get(cluster_of(row.sample_id), [])
        find = self._ending_in if self._has_folder else self._near_manifest
        return next(filter(None, map(find, stated)), None) or self._named_like(row)

    def _ending_in(self, path: PurePosixPath) -> Path | None:
        """The image with the most folders in common with the stated path."""
        shared = {image: _shared_parts(image, path) for image in self._by_file_name.get(path.name, [])}
        most = max(shared.values(), default=0)
        best = [image for image, count in shared.items() if count == most]
        if len(best) != 1:
            return None
        # A bare file name will do for images that were copied elsewhere, unless another row's image has it too.
        is_sure = most > 1 or (len(self._stated_folders[path.name]) == 1 and not _other_duration(best[0], path))
        return best[0] if is_sure else None

    def _near_manifest(self, path: PurePosixPath) -> Path | None:
        """A data set's paths start from its root, which is the manifest's folder or one above."""
        candidates = (folder / path for folder in self._manifest.parents) if path.suffix.lower() in SUFFIXES else ()
        return next(filter(os.path.isfile, candidates), None)

    def _named_like(self, row: Sample) -> Path | None:
        name = cluster_of(row.sample_id)
        for one in (row.stem, name, name.removeprefix(f"memory-{row.loop}-"), name.rpartition("-")[2]):
            if len(found := self._by_name.get(comparable(one), ())) == 1:
                return next(iter(found))
        # WorldAtlas's ids number the images of a duration.
        if pool := re.search(r"memory_pool_(?:(\d+s)_)?(\d+)$", name):
            folder = pool[1] or "60s"
            numbered = [image for image in self._by_name.get(pool[2], ()) if image.parts[-3:-1] == ("memory", folder)]
            return numbered[0] if len(numbered) == 1 else None
        return None


def _as_path(text: str) -> PurePosixPath:
    return PurePosixPath(comparable(text.strip()).replace("\\", "/"))


def _shared_parts(image: Path, path: PurePosixPath) -> int:
    from_the_end = zip(map(comparable, image.parts[::-1]), path.parts[::-1], strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], from_the_end))


def _other_duration(image: Path, path: PurePosixPath) -> bool:
    return all(re.fullmatch(r"\d+s", one.parent.name) for one in (image, path))
