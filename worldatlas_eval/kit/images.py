"""Start images, as users have them."""

import io
import os
import re
from pathlib import Path

from PIL import ExifTags, Image, ImageOps

from worldatlas_eval.core.errors import UsageError
from worldatlas_eval.core.manifest import COMMANDS_FOLDER
from worldatlas_eval.readers.folder import comparable

MANIFEST_FILE = "manifest.json"
SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
UNREADABLE_SUFFIXES = (".heic", ".heif", ".dng", ".cr2", ".nef", ".arw")
LONGEST_NAME = 100


def find_images(folder: Path, kit: Path) -> tuple[list[Path], list[Path]]:
    """The images at any depth outside of kits, and the photos in formats that cannot be read."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name the folder that holds the start images.")

    def is_kit(inner: Path) -> bool:
        return inner == kit or ((inner / MANIFEST_FILE).is_file() and (inner / COMMANDS_FOLDER).is_dir())

    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and not is_kit(Path(parent, name))]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    usable, unreadable = (
        [path for path in sorted(files) if path.suffix.lower() in kinds] for kinds in (SUFFIXES, UNREADABLE_SUFFIXES)
    )
    return usable, unreadable


def source_name(image: Path, folder: Path) -> str:
    """The last part of a sample's id. It is safe in a shell and on any file system."""
    name = comparable("_".join(image.relative_to(folder).with_suffix("").parts))
    return re.sub(r"[^\w-]+", "_", name).strip("_").encode()[-LONGEST_NAME:].decode(errors="ignore") or "image"


def upright(image: Path) -> tuple[bytes, str]:
    """The file's content and suffix. One that is stored sideways, or is no plain PNG or JPEG, becomes a PNG."""
    try:
        with Image.open(image) as picture:
            picture.load()
            turned = picture.getexif().get(ExifTags.Base.Orientation, 1) != 1
            if picture.format in ("PNG", "JPEG") and picture.mode == "RGB" and not turned:
                return image.read_bytes(), ".png" if picture.format == "PNG" else ".jpg"
            content = io.BytesIO()
            ImageOps.exif_transpose(picture).convert("RGB").save(content, "PNG")
            return content.getvalue(), ".png"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UsageError(f"{image} cannot be read as a picture: {error}. Remove it, or save it again.") from error
