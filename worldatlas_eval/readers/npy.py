"""`.npy` and `.npz` files: checked from their headers, never unpickled, and read in part where they are large."""

import io
import math
import struct
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import isal_zlib

from worldatlas_eval.core import limits
from worldatlas_eval.core.arrays import Array
from worldatlas_eval.readers.guard import invalid, reading
from worldatlas_eval.readers.in_memory import MemoryFile

CHUNK = 2**19
FORTRAN_ROWS_PER_PASS = 32


@dataclass(frozen=True)
class StoredArray:
    """An array on disk, of which only the header has been read."""

    path: Path
    member: str | None  # its name in an .npz
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran_order: bool
    offset: int
    stored_bytes: int

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def require_whole(self) -> None:
        if self.stored_bytes < self.bytes:
            raise invalid(
                self.path, f"truncated: shape {self.shape} needs {self.bytes:,} bytes, and has {self.stored_bytes:,}."
            )

    def read(self) -> Array:
        limits.require_within(self.path, self.bytes, limits.ARRAY_BYTES, f"bytes (shape {self.shape})")
        self.require_whole()
        with self._data() as stream:
            values = np.frombuffer(stream.read(self.bytes), self.dtype)
            return values.reshape(self.shape, order="F" if self.fortran_order else "C")

    def rows(self, rows: Sequence[int]) -> Iterator[Array]:
        """The rising `rows` of the first axis, with one row in memory at a time."""
        if self.fortran_order:
            for start in range(0, len(rows), FORTRAN_ROWS_PER_PASS):
                yield from self._fortran_rows(list(rows[start : start + FORTRAN_ROWS_PER_PASS]))
            return
        row_bytes = self.bytes // self.shape[0]
        with self._data() as stream:
            for row in rows:
                start = self.offset + row * row_bytes
                if self.member is None:
                    # A map of one row is let go with the row. A map of the file would keep every page it touched.
                    yield np.memmap(self.path, self.dtype, "r", start, self.shape[1:])
                else:
                    _skip(stream, start - stream.tell())
                    yield np.frombuffer(stream.read(row_bytes), self.dtype).reshape(self.shape[1:])
            if self.member is not None:
                _skip(stream, self.offset + self.bytes - stream.tell())  # the checksum is at the end

    def _fortran_rows(self, rows: list[int]) -> Array:
        """Each row is scattered over the whole file, so this streams all of it."""
        count, cells = self.shape[0], math.prod(self.shape[1:])
        picked = np.empty((cells, len(rows)), self.dtype)
        step = max(CHUNK // count, 1)
        with self._data() as stream:
            for start in range(0, cells, step):
                part = picked[start : start + step]
                block = np.frombuffer(stream.read(len(part) * count * self.dtype.itemsize), self.dtype)
                part[:] = block.reshape(len(part), count)[:, rows]
        return picked.reshape(*self.shape[:0:-1], len(rows)).T

    @contextmanager
    def _data(self) -> Iterator[IO[Any]]:
        with _opened(self.path, self.member) as (stream, _):
            _skip(stream, self.offset)
            yield stream


@dataclass(frozen=True)
class _ArrayInMemory(StoredArray):
    values: Array

    def read(self) -> Array:
        return self.values

    def rows(self, rows: Sequence[int]) -> Iterator[Array]:
        return map(self.values.__getitem__, rows)


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def archive_keys(path: Path) -> list[str]:
    with reading(path, "an .npz archive", limits.STACK_BYTES), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def open_array(path: Path, *keys: str) -> StoredArray:
    """An .npy file, or the first of `keys` that an .npz has."""
    member = None
    if isinstance(path, MemoryFile):
        values = path.content
        return _checked(_ArrayInMemory(path, None, values.shape, values.dtype, False, 0, values.nbytes, values))
    if is_archive(path):
        present = archive_keys(path)
        member = next((f"{key}.npy" for key in keys if key in present), None)
        if member is None:
            raise invalid(path, f"has no array named {' or '.join(keys)}; it has {present[:10]}.")
    with _opened(path, member) as (stream, size):
        formats = np.lib.format
        read_header = formats.read_array_header_1_0 if formats.read_magic(stream)[0] == 1 else _read_long_header
        shape, fortran_order, dtype = read_header(stream)
        offset = stream.tell()
    return _checked(StoredArray(path, member, shape, dtype, fortran_order, offset, size - offset))


def _checked(stored: StoredArray) -> StoredArray:
    path, shape, dtype = stored.path, stored.shape, stored.dtype
    if dtype.hasobject:
        raise invalid(path, "holds pickled Python objects, which are never loaded. Save a plain numeric array.")
    if dtype.kind not in "biuf" or min(shape, default=0) < 0:
        raise invalid(path, f"expected an array of real numbers, not {dtype} of shape {shape}.")
    if not math.prod(shape):
        raise invalid(path, f"the array is empty: shape {shape}.")
    return stored


def read_array(path: Path, *keys: str) -> Array:
    return open_array(path, *keys).read()


def _read_long_header(stream: IO[Any]) -> Any:
    # numpy would read as many bytes as the header claims before it checks them.
    return np.lib.format.read_array_header_2_0(
        io.BytesIO((length := stream.read(4)) + stream.read(min(int.from_bytes(length, "little"), CHUNK)))
    )


def _skip(stream: IO[Any], count: int) -> None:
    while count > 0:
        if not (skipped := len(stream.read(min(count, CHUNK)))):
            raise EOFError("the data ends early")
        count -= skipped


@contextmanager
def _opened(path: Path, member: str | None) -> Iterator[tuple[Any, int]]:
    with reading(path, "a NumPy array", limits.STACK_BYTES), ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        if member is None:
            yield file, path.stat().st_size
            return
        archive = stack.enter_context(zipfile.ZipFile(file))
        entry = archive.getinfo(member)
        stream = stack.enter_context(archive.open(entry))
        yield (_Inflater(file, entry) if entry.compress_type == zipfile.ZIP_DEFLATED else stream), entry.file_size


class _Inflater:
    """A deflated zip member read through ISA-L, which inflates a mask many times faster than zlib."""

    def __init__(self, file: IO[bytes], entry: zipfile.ZipInfo) -> None:
        file.seek(entry.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), io.SEEK_CUR)  # past the name and the extra field
        self._file, self._entry = file, entry
        self._decompressor = isal_zlib.decompressobj(-15)
        self._position = self._checksum = 0

    def tell(self) -> int:
        return self._position

    def read(self, count: int) -> bytes:
        parts = []
        while count and not self._decompressor.eof:
            source = self._decompressor.unconsumed_tail or self._file.read(2**14)
            part = self._decompressor.decompress(source, count)
            if not source and not part:
                break
            parts.append(part)
            count -= len(part)
            self._position += len(part)
            self._checksum = isal_zlib.crc32(part, self._checksum)
        if self._position == self._entry.file_size and self._checksum != self._entry.CRC:
            raise ValueError("the checksum is wrong")
        return b"".join(parts)
