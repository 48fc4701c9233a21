"""Videos that are made of pictures: a folder of PNG or JPEG frames, and a GIF."""

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Floats, Ints
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.core.frame_files import numbered_pictures
from worldatlas_eval.readers.frames import Frame, FrameSource, SeparateFrames, frame_of
from worldatlas_eval.readers.guard import invalid, reading

ASSUMED_FPS = 16.0
COMMON_FPS = (30, 24, 16, 15, 12, 8, 60, 6)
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


class FrameFolder(SeparateFrames):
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

    def _frame(self, number: int) -> Frame:
        self._pulse()
        with opened_picture(self._files[number], "PNG", "JPEG") as picture:
            if picture.mode in ("I", "I;16", "F"):
                raise invalid(self._files[number], "it has one 16-bit channel, like a depth map. Frames must be RGB.")
            return frame_of(np.asarray(ImageOps.exif_transpose(picture).convert("RGB")))


class Gif(FrameSource):
    """Writers merge equal frames into one that lasts longer, so such a frame is repeated."""

    def __init__(self, path: Path, fps: float | None, pulse: Callable[[], None]) -> None:
        self.path, self._pulse = path, pulse
        with opened_picture(path, "GIF") as picture:
            self.size = picture.size
            delays = np.array([one.info.get("duration", 0) for one in self._pictures(picture)], np.float64)
        with path.open("rb") as file:
            if file.seek(-1, os.SEEK_END) and file.read() != b";":
                raise invalid(path, f"the GIF is truncated after {len(delays)} frames.")
        (period, self._repeats), *others = _timings(delays, fps)
        self.fps, self.frame_count = float(fps or 1000 / period), int(self._repeats.sum())
        self.count_is_sure = bool(delays.any()) and all(repeats.sum() == self.frame_count for _, repeats in others)
        limits.require_within(path, self.frame_count, limits.FRAMES, "frames")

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


def _timings(delays: Floats, fps: float | None) -> list[tuple[float, Ints]]:
    """The frame periods in ms that explain the delays, likeliest first, each with the frames in every delay.

    Delays are stored in hundredths of a second. A steady rate alternates between two, or is cut down to one.
    """
    plain = delays <= delays.min() + 10 if len(delays) > 1 else np.zeros(1, bool)
    usual = float(delays[plain].mean()) if plain.any() else 0.0

    def repeats(period: float) -> Ints:
        found: Ints = (
            np.where(plain, 1, np.rint((delays + 5 * (period != usual)) / period)).clip(1, MAX_GIF_REPEATS).astype(int)
        )
        return found

    rates = [fps] if fps else COMMON_FPS
    periods = [
        period for rate in rates for period in (1000 // rate, 1000 / rate) if 0 <= period - usual < 10 and period
    ]
    periods = periods if fps and periods else [usual or 1000 / (fps or ASSUMED_FPS), *periods]
    exact = [period for period in periods if (repeats(period) * period // 10 * 10 == delays).all()]
    return [(period, repeats(period)) for period in exact or periods[:1]]
