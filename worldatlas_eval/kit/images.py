"""Start images, as users have them."""

import io
import os
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.manifest import COMMANDS_FOLDER
from worldatlas_eval.core.words import some
from worldatlas_eval.readers.folder import comparable

MANIFEST_FILE = "manifest.json"
SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".jpe", ".webp", ".avif", ".bmp", ".tif", ".tiff")
# Other pictures, beside those whose suffixes Pillow knows. They are named in a notice, so that none is lost unseen.
_OTHER_SUFFIXES = (".heic", ".heif", ".hif", ".jxl", ".exr", ".hdr", ".svg")
_RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")
LONGEST_NAME = 100
# Floats from 0 to 1 stray this far past their ends after resampling.
OVERSHOOT = 0.1
# A picture from 0 to 255 has brighter values than this. One that peaks between 1 and here may be HDR, or depth.
DIMMEST_PEAK = 32


@dataclass
class FoundImages:
    images: list[Path] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def is_kit(folder: Path) -> bool:
    return os.path.isfile(folder / MANIFEST_FILE) and os.path.isdir(folder / COMMANDS_FOLDER)


def find_images(folder: Path, kit: Path) -> FoundImages:
    """The images at any depth outside of kits, in linked folders too."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name the folder that holds the start images.")
    files, unread, roots = [], list[str](), [folder.resolve()]

    def is_new(inner: Path) -> bool:
        """A link into the folders that are walked anyway, or above them, would give each image twice."""
        if inner.name.startswith(".") or inner == kit or is_kit(inner):
            return False
        if inner.is_symlink():
            target = inner.resolve()
            if any(target.is_relative_to(root) or root.is_relative_to(target) for root in roots):
                return False
            roots.append(target)
        return True

    for parent, folders, names in os.walk(
        folder, onerror=lambda error: unread.append(error.filename), followlinks=True
    ):
        folders[:] = [name for name in sorted(folders) if is_new(Path(parent, name))]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    unread += [str(path) for path in files if path.suffix.lower() not in SUFFIXES and not os.path.exists(path)]
    pictures = {*Image.registered_extensions(), *_OTHER_SUFFIXES, *_RAW_SUFFIXES} - {*SUFFIXES, ".pdf", ".h5"}
    found = FoundImages([path for path in sorted(files) if path.suffix.lower() in SUFFIXES])
    if others := [path.name for path in sorted(files) if path.suffix.lower() in pictures]:
        found.notices.append(f"Save these as JPEG or PNG to use them: {some(others)}")
    if unread:
        found.notices.append(f"These folders or links cannot be read, and were passed over: {some(unread)}")
    return found


def source_name(image: Path, folder: Path) -> str:
    """The last part of a sample's id. It is safe in a shell and on any file system."""
    name = comparable("_".join(image.relative_to(folder).with_suffix("").parts))
    # Many scripts write their vowels as marks, which are no word characters to `re`.
    kept = "".join(one if re.match(r"[\w-]", one) or unicodedata.category(one)[0] == "M" else " " for one in name)
    return "_".join(kept.split()).strip("_").encode()[-LONGEST_NAME:].decode(errors="ignore") or "image"


def upright(image: Path) -> tuple[bytes, str]:
    """The file's content and suffix. One that is stored sideways, or is no plain PNG or JPEG, becomes a PNG."""
    try:
        with Image.open(image) as picture:
            picture.load()
            turned = picture.getexif().get(ExifTags.Base.Orientation, 1) != 1
            if picture.format in ("PNG", "JPEG") and picture.mode == "RGB" and not turned:
                return image.read_bytes(), ".png" if picture.format == "PNG" else ".jpg"
            is_16_bit = picture.mode.startswith("I;16") or picture.format == "PNG"
            content = io.BytesIO()
            _in_8_bits(ImageOps.exif_transpose(picture), is_16_bit).convert("RGB").save(content, "PNG")
            return content.getvalue(), ".png"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UsageError(f"{image} cannot be read as a picture: {error}. Remove it, or save it again.") from error


def _in_8_bits(picture: Image.Image, is_16_bit: bool) -> Image.Image:
    """Pillow's own conversion clips deep greys at 255, where they must be scaled."""
    if picture.mode[0] not in "IF":
        return picture
    values = np.asarray(picture, np.float32)
    low, high = float(values.min()), float(values.max())
    if is_16_bit:
        white = 2**16 - 1
    elif low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
        white = 1
    elif low >= 0 and DIMMEST_PEAK <= high <= 255:
        white = 255
    else:
        raise ValueError(f"its values run from {low:.3g} to {high:.3g}, so nothing says which is white")
    return Image.fromarray(np.rint((values / white).clip(0, 1) * 255).astype(np.uint8))
