"""Video files. Frame n is the n-th frame of a plain sequential decode, upright and in 8-bit RGB."""

from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import av
import av.logging
import numpy as np
from av.container import InputContainer

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Ints
from worldatlas_eval.core.errors import NotApplicable
from worldatlas_eval.readers.containers import avi_is_cut, mp4_is_cut
from worldatlas_eval.readers.frames import Frame, FrameSource, frames_at
from worldatlas_eval.readers.guard import invalid, reading
from worldatlas_eval.readers.h264 import is_disposable
from worldatlas_eval.readers.in_memory import MemoryFile
from worldatlas_eval.readers.stills import FrameFolder, Gif

Packets: TypeAlias = "Iterator[av.Packet[Any]]"

# The demuxer is chosen by content, so without these a playlist named .mp4 would open other files and URLs.
_OPEN_OPTIONS = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "none"}
_DECODER_OPTIONS = {"max_pixels": str(2 * limits.FRAME_PIXELS)}  # the decoder counts its padding too
_PICTURE_CODECS = ("mjpeg", "png", "bmp", "gif", "tiff", "webp")
# FFmpeg's numbers for the matrices that it can turn into RGB. Older PyAV would take any other for BT.601.
_PLAIN_MATRICES = (0, 1, 2, 3, 4, 5, 6, 7, 9)


@dataclass(frozen=True)
class _Index:
    """What the packets say about the frames, in the order that frames are shown."""

    timestamps: Ints
    packets: Ints  # each frame's place among the packets
    keyframe_packets: Ints  # the packet from which each frame can be decoded


class _IndexMisled(Exception):
    """The decoder did not give the frames that the packets promised."""


class Video(FrameSource):
    """Opening reads the packets. It decodes frames only if the packets cannot be trusted to count them."""

    def __init__(
        self, path: Path, fps: float | None = None, pulse: Callable[[], None] = lambda: None, threads: int = 1
    ) -> None:
        self.path = path
        self._pulse, self._threads = pulse, threads
        self._convertible: set[tuple[str, int]] = set()  # pixel formats with their colour matrices
        with _demuxer_errors() as errors, self._opened() as (container, stream):
            rate = fps or stream.average_rate or stream.guessed_rate
            self._index = self._read_index(container, stream)
            if complaints := [message.strip() for _, source, message in errors if source.startswith("matroska")]:
                raise invalid(path, f"the video is truncated or damaged: {complaints[0]}.")
        if not rate:
            raise NotApplicable("ambiguous_input", f"{path}: the video has no frame rate. Add --fps.")
        self.fps = float(rate)
        self.frame_count = len(self._index.timestamps) if self._index else sum(1 for _ in self.all_frames())
        if not self.frame_count:
            raise invalid(path, "the video has no frames.")

    def read(self, numbers: Collection[int]) -> dict[int, Frame]:
        return frames_at(self, numbers)

    def play(self, numbers: Collection[int], begin: Callable[[], None], take: Callable[[int, Frame], None]) -> None:
        """Calls `begin`, then `take` for these frames in one forward pass. If the index misleads, it starts over."""
        begin()
        if not (wanted := set(numbers)):
            return
        if self._index:
            with suppress(_IndexMisled), closing(self._indexed_frames(self._index, sorted(wanted))) as frames:
                for number, frame in frames:
                    take(number, frame)
                return
            begin()
        count, last = 0, max(wanted)
        for count, frame in enumerate(self.all_frames(), 1):
            if count - 1 in wanted:
                take(count - 1, frame)
            # A count that came from the packets holds only if all of them decode.
            if count > last and not self._index:
                return
        if count != self.frame_count:
            raise invalid(self.path, f"the video is damaged: only {count} of its {self.frame_count} frames decode.")

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        with (
            reading(self.path, "an MP4, MOV, AVI, MKV or WebM video", limits.VIDEO_BYTES),
            self.path.open("rb") as file,
            _container(self.path, file) as container,
        ):
            streams = [stream for stream in container.streams.video if not _is_cover_art(stream)]
            if not streams or not streams[0].codec_context:
                raise invalid(self.path, "the file has no video stream that can be decoded.")
            decoder = streams[0].codec_context
            self._require_small(decoder.width, decoder.height)
            decoder.options = dict(_DECODER_OPTIONS)
            decoder.thread_count = 1
            yield container, streams[0]

    def _require_small(self, width: int, height: int) -> None:
        limits.require_within(self.path, width * height, limits.FRAME_PIXELS, f"pixels ({width} x {height})")

    def _packets(self, container: InputContainer, stream: av.VideoStream) -> "Packets":
        for count, packet in enumerate((packet for packet in container.demux(stream) if packet.size), 1):
            self._pulse()
            limits.require_within(self.path, count, limits.FRAMES, "frames or more")
            if packet.is_corrupt:
                raise invalid(self.path, f"the video is truncated or damaged near frame {count - 1}.")
            yield packet

    def _read_index(self, container: InputContainer, stream: av.VideoStream) -> _Index | None:
        packets = [(packet.pts, packet.is_keyframe, packet.is_discard) for packet in self._packets(container, stream)]
        if avi_is_cut(self.path) or mp4_is_cut(self.path, has_listed_frames=len(packets) >= stream.frames):
            raise invalid(self.path, f"the video is truncated: the file ends after {len(packets)} frames.")
        # Elsewhere a packet need not be a frame (VP8's hidden frames), or has no time of its own (AVI).
        if stream.codec_context.name != "h264" or container.format.name == "avi":
            return None
        if not packets or any(time is None for time, _, _ in packets):
            return None
        times, keyframe, discarded = (np.array(column) for column in zip(*packets, strict=True))
        shown = np.flatnonzero(~discarded)
        shown = shown[np.argsort(times[shown], kind="stable")]
        keyframes = np.flatnonzero(keyframe)
        trusted = (
            len(shown)
            and keyframe[0]
            and times[shown[0]] >= times[0]  # or frames lead the first keyframe, and never decode
            and (np.diff(times[shown]) > 0).all()
            and (np.diff(times[keyframes]) > 0).all()
            # B-frames stamped in decoding order, as when a raw stream was put in a container.
            and not (stream.codec_context.has_b_frames and (np.diff(times) > 0).all())
            and getattr(stream.codec_context, "field_order", 0) in (0, 1)  # unknown or progressive
        )
        starts = keyframes[np.searchsorted(times[keyframes], times[shown], "right") - 1] if trusted else None
        return None if starts is None else _Index(times[shown], shown, starts)

    def _indexed_frames(self, index: _Index, numbers: list[int]) -> Generator[tuple[int, Frame], None, None]:
        wanted = dict(zip(index.timestamps[numbers].tolist(), numbers, strict=True))
        needed = np.zeros(index.packets[numbers].max() + 2, bool)
        needed[0] = True  # the first packet carries encoder notes that change how the rest decodes
        for number in numbers:
            needed[index.keyframe_packets[number] : index.packets[number] + 1] = True
        shown: list[int] = []
        owed: set[int] = set()  # the times of packets that went in, and have not come out as frames
        with self._opened() as (container, stream):
            decoder, start = stream.codec_context, None
            if len(numbers) > 1 and self._threads > 1:
                # One more than there are cores, because each waits for the frames that its own refers to.
                decoder.thread_count, decoder.thread_type = self._threads + 1, "FRAME"
            for place, packet in zip(range(len(needed) - 1), self._packets(container, stream), strict=False):
                if not needed[place] or packet.pts is None:
                    continue
                start = packet.pts if start is None else start
                # The decoder's own skipping drops damaged packets without a word, and what follows is garbage.
                skipped = packet.pts not in wanted and is_disposable(bytes(packet), decoder.extradata or b"")
                if not (skipped or packet.is_discard or packet.pts < start):
                    owed.add(packet.pts)
                try:
                    decoded = [] if skipped else decoder.decode(packet)
                    if not needed[place + 1]:
                        decoded, start = decoded + decoder.decode(None), None
                        decoder.flush_buffers()
                except av.FFmpegError:
                    break
                if any(frame.is_corrupt for frame in decoded):
                    break
                owed -= {frame.pts for frame in decoded}
                for frame in (frame for frame in decoded if frame.pts in wanted):
                    shown.append(wanted[frame.pts])
                    yield shown[-1], self._checked(frame)
        if owed or shown != numbers:
            raise _IndexMisled

    def all_frames(self) -> Iterator[Frame]:
        with self._opened() as (container, stream):
            number = 0
            for packet in _then_none(self._packets(container, stream)):
                for frame in stream.codec_context.decode(packet):
                    if frame.is_corrupt:
                        raise invalid(self.path, f"the video is damaged: frame {number} does not decode cleanly.")
                    number += 1
                    yield self._checked(frame)

    def _checked(self, frame: av.VideoFrame) -> Frame:
        self._require_small(frame.width, frame.height)
        if (colours := (frame.format.name, frame.colorspace)) not in self._convertible:
            if not _is_convertible(frame):
                problem = "FFmpeg cannot turn its colours into RGB, as with YCgCo. Encode it as BT.709 or BT.601."
                raise invalid(self.path, problem)
            self._convertible.add(colours)
        return Frame(frame)


def open_video(path: Path, fps: float | None, pulse: Callable[[], None], threads: int = 1) -> FrameSource:
    if isinstance(path, MemoryFile):
        video: FrameSource = path.content
        return video
    if path.is_dir():
        return FrameFolder(path, fps, pulse)
    return Gif(path, fps, pulse) if path.suffix.lower() == ".gif" else Video(path, fps, pulse, threads)


def _then_none(packets: "Packets") -> Iterator[Any]:
    """None tells the decoder to give up the frames that it still holds."""
    yield from packets
    yield None


def _is_convertible(frame: av.VideoFrame) -> bool:
    try:
        Frame(frame).rgb()
    except av.FFmpegError:
        return False
    return bool(frame.format.is_rgb or frame.colorspace in _PLAIN_MATRICES)


def _is_cover_art(stream: av.VideoStream) -> bool:
    """One picture that is attached to the file. Unlike a video of JPEG or PNG frames, it has no rate."""
    return bool(stream.codec_context) and stream.codec_context.name in _PICTURE_CODECS and not stream.average_rate


def _container(path: Path, file: BinaryIO) -> InputContainer:
    try:
        return av.open(file, "r", options=_OPEN_OPTIONS | _DECODER_OPTIONS)
    except UnicodeDecodeError as error:
        raise NotApplicable(
            "backend_unavailable",
            f"{path}: its tags are not UTF-8, which needs PyAV 19 or later, and this is {av.__version__}. "
            "Upgrade it, or drop the tags with `ffmpeg -i IN -c copy -map_metadata -1 OUT`.",
        ) from error


@contextmanager
def _demuxer_errors() -> Iterator[list[tuple[int, str, str]]]:
    """FFmpeg ends a cut Matroska file as if it were whole, and says so only in its log."""
    level, skip_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as errors:
            yield errors
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skip_repeated)
