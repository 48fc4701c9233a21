"""One EXR picture of depth."""

import io
from pathlib import Path

import numpy as np

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Floats
from worldatlas_eval.readers.guard import invalid

_MAGIC = b"\x76\x2f\x31\x01"
_HAS_SEVERAL_PARTS = 0x1000  # a flag in the version field, which follows the magic number


def decode_depth(content: bytes, path: Path, name: str) -> Floats:
    """The channel Z of the picture `name` in the archive `path`. Call it within `reading`, which names the damage."""
    # This is the interface that OpenEXR 3.2 has too. ViPE needs that release.
    import Imath
    import OpenEXR

    if not content.startswith(_MAGIC):
        raise ValueError(f"{name} is no EXR picture")
    picture = OpenEXR.InputFile(io.BytesIO(content))
    header = picture.header()
    if int.from_bytes(content[4:8], "little") & _HAS_SEVERAL_PARTS or list(header["channels"]) != ["Z"]:
        raise invalid(path, f"{name} must have one channel, named Z.")
    window = header["dataWindow"]
    height, width = window.max.y - window.min.y + 1, window.max.x - window.min.x + 1
    limits.require_within(path, height * width, limits.FRAME_PIXELS, f"pixels in {name}")
    values = picture.channel("Z", Imath.PixelType(Imath.PixelType.FLOAT))
    return np.frombuffer(values, np.float32).reshape(height, width)
