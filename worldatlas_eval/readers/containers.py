"""Whether a video file ends before its own headers say that it should."""

from pathlib import Path

_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"skip")
_FRAMES, _FRAGMENT_HEADER = b"mdat", b"moof"
_BOX_HEADER_BYTES = 8
_LONG_SIZE_FOLLOWS = 1


def avi_is_cut(path: Path) -> bool:
    """An AVI's index is at its end, so only its first bytes tell how long it was."""
    with path.open("rb") as file:
        start = file.read(8)
    return start[:4] == b"RIFF" and path.stat().st_size < int.from_bytes(start[4:], "little") < 2**32 - 1


def mp4_is_cut(path: Path, has_listed_frames: bool) -> bool:
    """An MP4 is a row of boxes. It is cut if it ends where frames are due.

    A file that has every frame that its header lists is whole, unless it comes in fragments with lists of their own.
    """
    end, start, kinds = path.stat().st_size, 0, set()
    kind, is_open_ended = b"", False
    with path.open("rb") as file:
        while start + _BOX_HEADER_BYTES <= end and not is_open_ended:
            file.seek(start)
            size, kind = int.from_bytes(file.read(4), "big"), file.read(4)
            if not start and kind not in _MP4_FIRST_BOXES:
                return False
            if size == _LONG_SIZE_FOLLOWS:
                size = int.from_bytes(file.read(8), "big")
            is_open_ended = size < _BOX_HEADER_BYTES or start + size > end
            kinds.add(kind)
            start += size
    frames_are_due = kind == _FRAGMENT_HEADER or (kind == _FRAMES and is_open_ended)
    return frames_are_due and (_FRAGMENT_HEADER in kinds or not has_listed_frames)
