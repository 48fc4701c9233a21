"""Pictures as an H.264 MP4."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

import av

from worldatlas_eval.core.arrays import Image


@contextmanager
def mp4_writer(file: BinaryIO, fps: int, options: Mapping[str, str], **tags: str) -> Iterator[Callable[[Image], None]]:
    """Gives a function that adds an RGB picture. The first one sets the size. `options` are libx264's."""
    with av.open(file, "w", format="mp4") as container:
        container.metadata.update(tags)
        stream = container.add_stream("libx264", rate=fps, options=options)
        encoder = stream.codec_context

        def add(picture: Image) -> None:
            if not encoder.is_open:
                encoder.height, encoder.width, encoder.pix_fmt = picture.shape[0], picture.shape[1], "yuv420p"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))

        yield add
        container.mux(stream.encode())
