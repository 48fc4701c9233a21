"""Frames, and where they come from: a video file, or an array in memory."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter

from worldatlas_eval.core.arrays import Image
from worldatlas_eval.core.errors import UsageError

_FULL_RANGE = 2  # FFmpeg's number for it
_converters = threading.local()  # setting one up costs more than shrinking a frame


class Frame:
    """A decoded frame. It is kept as the decoder left it, at half the size of RGB, and converted on use."""

    def __init__(self, decoded: av.VideoFrame) -> None:
        self._decoded = decoded
        self._small: dict[tuple[int, int], Image] = {}
        self._quarter_turns = _quarter_turns(decoded)
        self.size = self._turned((decoded.width, decoded.height))  # upright (width, height)

    def rgb(self) -> Image:
        return self._converted("rgb24", self.size, "BICUBIC")

    def small(self, size: tuple[int, int]) -> Image:
        if size not in self._small:
            self._small[size] = self._converted("rgb24", size, "AREA")
        return self._small[size]

    def grey(self, size: tuple[int, int]) -> Image:
        return self._converted("gray", size, "AREA")

    def _turned(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[::-1] if self._quarter_turns % 2 else size

    def _converted(self, pixels: str, size: tuple[int, int], interpolation: str) -> Image:
        width, height = self._turned(size)
        converter = vars(_converters).setdefault(f"{pixels} {interpolation}", VideoReformatter())
        colours: dict[str, Any] = {"src_color_range": "JPEG" if self._decoded.color_range == _FULL_RANGE else None}
        # Older PyAV heeds a frame's matrix and range only if the target's differ. RGB has no matrix, so any will do.
        colours |= {"dst_colorspace": "FCC"} if pixels == "rgb24" else {"dst_color_range": "JPEG"}
        frame = converter.reformat(self._decoded, width, height, pixels, interpolation=interpolation, **colours)
        return np.ascontiguousarray(np.rot90(frame.to_ndarray(), self._quarter_turns))


def _quarter_turns(decoded: av.VideoFrame) -> int:
    """Anticlockwise, by the matrix that a player applies."""
    # `decoded.side_data` would tie the frame into a cycle, which keeps its pixels until the collector runs.
    stored = SideDataContainer(decoded).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if stored is None:
        return 0
    matrix = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2]
    lengths = np.maximum(np.hypot(*matrix), 1)
    cosine, sine = matrix[0] / lengths
    return round(-math.degrees(math.atan2(sine, cosine)) / 90)


def frame_of(picture: Image) -> Frame:
    return Frame(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24"))


class FrameSource(ABC):
    path: Path  # what messages call it
    fps: float
    frame_count: int

    @cached_property
    def first_frame(self) -> Frame:
        return frames_at(self, [0])[0]

    @cached_property
    def size(self) -> tuple[int, int]:
        """(width, height) of the first frame, upright."""
        return self.first_frame.size

    def play(self, numbers: Collection[int], begin: Callable[[], None], take: Callable[[int, Frame], None]) -> None:
        """Calls `begin`, then `take` for these frames in rising order. It may start over, with `begin` again."""
        begin()
        for number, frame in self._numbered(sorted(set(numbers))):
            take(number, frame)

    @abstractmethod
    def all_frames(self) -> Iterator[Frame]: ...

    def _numbered(self, numbers: list[int]) -> Iterator[tuple[int, Frame]]:
        """These frames, out of all that lead up to the last of them."""
        wanted = set(numbers)
        leading = islice(self.all_frames(), max(numbers, default=-1) + 1)
        return ((number, frame) for number, frame in enumerate(leading) if number in wanted)


class SeparateFrames(FrameSource):
    """A source of which each frame can be read without the others."""

    @abstractmethod
    def _frame(self, number: int) -> Frame: ...

    def all_frames(self) -> Iterator[Frame]:
        return map(self._frame, range(self.frame_count))

    def _numbered(self, numbers: list[int]) -> Iterator[tuple[int, Frame]]:
        return ((number, self._frame(number)) for number in numbers)


def frames_at(video: FrameSource, numbers: Collection[int]) -> dict[int, Frame]:
    frames: dict[int, Frame] = {}
    video.play(numbers, frames.clear, frames.__setitem__)
    return frames


class ArrayVideo(SeparateFrames):
    """Frames that are in memory already, each (H, W, 3) 8-bit RGB."""

    def __init__(self, frames: Sequence[Image] | Image, fps: float, name: str = "frames") -> None:
        self.path, self.fps, self.frame_count, self._frames = Path(name), float(fps), len(frames), frames
        if not len(frames) or frames[0].dtype != np.uint8 or frames[0].shape[2:] != (3,):
            raise UsageError("Frames must be 8-bit RGB arrays of shape (height, width, 3).")

    def _frame(self, number: int) -> Frame:
        return frame_of(self._frames[number])
