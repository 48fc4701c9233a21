"""Videos that are made of pictures: a folder of PNG or JPEG frames, and a GIF."""

import itertools
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from worldatlas_eval.core import limits
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.frame_files import numbered_pictures
from worldatlas_eval.readers.frames import Frame, frame_of
from worldatlas_eval.readers.guard import invalid, reading

ASSUMED_FPS = 16.0
MAX_GIF_REPEATS = 1000


@contextmanager
def opened_picture(path: Path, *formats: str) -> Iterator[Image.Image]:
    """Only its header has been read."""
    with (
        reading(path, f"a {' or '.join(formats)} picture", limits.ARRAY_BYTES),
        Image.open(path, formats=formats) as picture,
    ):
        limits.require_within(path, picture.width * picture.height, limits.FRAME_PIXELS, "pixels")
        yield picture


class FrameFolder:
    def __init__(self, path: Path, fps: float | None, pulse: Callable[[], None]) -> None:
        self.path, self.fps, self._pulse = path, fps or ASSUMED_FPS, pulse
        try:
            numbered = numbered_pictures(path)
        except OSError as error:
            raise NotApplicable("read_failed", f"{path}: {error.strerror}.") from error
        if not numbered:
            raise invalid(path, "the folder has no numbered PNG or JPEG frames.")
        limits.require_within(path, len(numbered), limits.FRAMES, "frames")
        steps = np.diff([number for number, _ in numbered])
        for step, pair in zip(steps, itertools.pairwise(numbered), strict=True):
            names = " and ".join(os.path.basename(name) for _, name in pair)
            if not step:
                raise NotApplicable(
                    "ambiguous_input", f"{path}: {names} have one number. Keep one kind of frame there."
                )
            if step != steps[steps > 0].min():
                raise invalid(path, f"frames are missing between {names}.")
        self._files, self.frame_count = [Path(name) for _, name in numbered], len(numbered)
        self.size = self._frame(0).size

    def play(self, numbers: Collection[int], begin: Callable[[], None], take: Callable[[int, Frame], None]) -> None:
        begin()
        for number in sorted(numbers):
            take(number, self._frame(number))

    def all_frames(self) -> Iterator[Frame]:
        return map(self._frame, range(self.frame_count))

    def _frame(self, number: int) -> Frame:
        self._pulse()
        with opened_picture(self._files[number], "PNG", "JPEG") as picture:
            if picture.mode in ("I", "I;16", "F"):
                raise invalid(self._files[number], "it has one 16-bit channel, like a depth map. Frames must be RGB.")
            return frame_of(np.asarray(ImageOps.exif_transpose(picture).convert("RGB")))


class Gif:
    """Writers merge equal frames into one that lasts longer, so such a frame is repeated."""

    def __init__(self, path: Path, fps: float | None, pulse: Callable[[], None]) -> None:
        self.path, self._pulse = path, pulse
        with opened_picture(path, "GIF") as picture:
            self.size = picture.size
            delays = np.array([one.info.get("duration", 0) for one in self._pictures(picture)], np.float64)
        with path.open("rb") as file:
            if file.seek(-1, os.SEEK_END) and file.read() != b";":
                raise invalid(path, f"the GIF is truncated after {len(delays)} frames.")
        # Delays are in hundredths of a second, so a steady rate may alternate between two of them.
        usual = delays[delays <= delays.min() + 10].mean() if len(delays) > 1 else 0
        usual = usual or 1000 / (fps or ASSUMED_FPS)
        self._repeats = np.where(delays > delays.min() + 10 if len(delays) > 1 else True, np.rint(delays / usual), 1)
        self._repeats = self._repeats.clip(1, MAX_GIF_REPEATS).astype(int)
        self.fps, self.frame_count = float(fps or 1000 / usual), int(self._repeats.sum())
        limits.require_within(path, self.frame_count, limits.FRAMES, "frames")

    def play(self, numbers: Collection[int], begin: Callable[[], None], take: Callable[[int, Frame], None]) -> None:
        begin()
        wanted = set(numbers)
        for number, frame in zip(range(max(wanted, default=-1) + 1), self.all_frames(), strict=False):
            if number in wanted:
                take(number, frame)

    def all_frames(self) -> Iterator[Frame]:
        with opened_picture(self.path, "GIF") as picture:
            for one, repeats in zip(self._pictures(picture), self._repeats, strict=True):
                yield from itertools.repeat(frame_of(np.asarray(one.convert("RGB"))), repeats)

    def _pictures(self, picture: Image.Image) -> Iterator[Image.Image]:
        for count, one in enumerate(ImageSequence.Iterator(picture), 1):
            self._pulse()
            limits.require_within(self.path, count, limits.FRAMES, "frames or more")
            limits.require_within(self.path, one.width * one.height, limits.FRAME_PIXELS, "pixels")
            yield one
