"""Shots as an MP4: one model's two visits side by side, or several models side by side."""

import io
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import cv2
import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw, ImageFont

from worldatlas_eval.core.arrays import Image
from worldatlas_eval.core.sample_page import SHOTS_PER_SECOND, Shot
from worldatlas_eval.imaging.encoding import mp4_writer

MAKER = "Made by wa-eval"
CAPTION_HEIGHT, GUTTER = 24, 4
MOST_COLUMNS = 4
# Some players and chat programs stumble over very low frame rates.
SHARED_FPS = 24


def own_film(shots: Sequence[Shot]) -> bytes:
    frames = (
        np.hstack([_captioned(shot.first, shot.first_words), _captioned(shot.revisit, shot.revisit_words)])
        for shot in shots
    )
    return _encoded(frames, SHOTS_PER_SECOND)


def shared_film(models: Mapping[str, Sequence[Shot]], legend: str) -> bytes:
    """A column under each two-line heading, with the first visit above. Each shows its revisit nearest in time."""
    longest = max(models.values(), key=len)
    size = longest[0].first.shape[1::-1]
    count = max(len(longest), 3 * SHOTS_PER_SECOND)
    times = [shot.share_of_video for shots in models.values() if len(shots) > 1 for shot in shots] or [1.0]
    columns = -(-len(models) // -(-len(models) // MOST_COLUMNS))

    def column(name: str, time: float) -> Image:
        shot = min(models[name], key=lambda one: abs(one.share_of_video - time))
        first, revisit = (
            _captioned(_fitted(shot.first, size), shot.first_words),
            _captioned(_fitted(shot.revisit, size), shot.revisit_words),
        )
        heading = (_caption(line, first.shape[1], (40, 60, 90)) for line in name.rsplit("\n", 1))
        return np.vstack([*heading, first, revisit])

    def frame(time: float) -> Image:
        cells = [column(name, time) for name in models]
        cells += [np.zeros_like(cells[0])] * (-len(cells) % columns)
        rows = [np.hstack(cells[start : start + columns]) for start in range(0, len(cells), columns)]
        return np.vstack([*rows, _caption(legend, rows[0].shape[1])])

    frames = map(frame, np.quantile(times, np.linspace(0, 1, count)))
    return _encoded((one for one in frames for _ in range(SHARED_FPS // SHOTS_PER_SECOND)), SHARED_FPS)


def _fitted(picture: Image, size: tuple[int, ...]) -> Image:
    """With bars, if its shape is another."""
    scale = min(np.divide(size, picture.shape[1::-1]))
    width, height = (max(round(scale * side), 1) for side in picture.shape[1::-1])
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    margins = ((top, size[1] - height - top), (left, size[0] - width - left), (0, 0))
    return np.pad(cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA), margins)


def _captioned(picture: Image, words: str) -> Image:
    framed = cv2.copyMakeBorder(picture, 0, 0, GUTTER // 2, GUTTER // 2, cv2.BORDER_CONSTANT)
    return np.vstack([_caption(words, framed.shape[1]), framed])


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(14)


def _caption(words: str, width: int, colour: tuple[int, int, int] = (0, 0, 0)) -> Image:
    strip = Picture.new("RGB", (width, CAPTION_HEIGHT), colour)
    ImageDraw.Draw(strip).text((6, 3), " ".join(words.split()), "white", _font())
    return np.asarray(strip)


def _encoded(frames: Iterable[Image], fps: int) -> bytes:
    content = io.BytesIO()
    # No B-frames, so that a browser that seeks lands on the frame that it asked for.
    options = {"crf": "26", "preset": "superfast", "g": str(4 * fps), "bf": "0", "threads": "1"}
    with mp4_writer(content, fps, options, comment=MAKER) as add:
        for frame in frames:
            add(frame)
    return content.getvalue()
