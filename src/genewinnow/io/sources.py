"""Inputs as callers give them, a path or a thing in memory, alone or in a list; and opening their files."""

from __future__ import annotations

import csv
import io
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeGuard

from genewinnow.errors import InputError
from genewinnow.io.deflate import igzip, isal_zlib

PathLike = str | os.PathLike[str]
_DAMAGE: Any = (
    OSError,
    EOFError,
    LookupError,
    ValueError,
    RuntimeError,
    OverflowError,
    csv.Error,
    lzma.LZMAError,
    zlib.error,
    isal_zlib.error,
)


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def as_list(source: object) -> list[Any]:
    """One source or several."""
    return list(source) if isinstance(source, list | tuple) else [source]


def require_present(source: object) -> None:
    """Refuse any of the sources that is a path to nothing."""
    for path in filter(is_path, as_list(source)):
        if not Path(path).exists():
            raise InputError(f"There is no file '{path}'. Check the path.")


def unwrapped(source: object) -> Any:
    """The only source of a list of one, as the command line gives it; anything else as it is."""
    return sources[0] if len(sources := as_list(source)) == 1 else source


def suffix(path: Path) -> str:
    """A file's ending in lower case, before any '.gz'."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading(source: object, way_out: str = "Copy or save it again.") -> Iterator[None]:
    """Turn what libraries raise on a damaged file into one message."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"'{source}' cannot be read ({cause}). It may be cut off or of another kind. {way_out}"
        ) from error


def gunzip(packed: Path | IO[bytes]) -> IO[bytes]:
    """The bytes within a gzip file. ISA-L unpacks them several times faster than zlib."""
    return io.BufferedReader(igzip.open(packed), 2**20)


def unzstd(packed: IO[bytes]) -> IO[bytes]:
    """The bytes within a zstd file."""
    return io.BufferedReader(_Zstd(packed), 2**20)


class _Zstd(io.RawIOBase):
    """zstandard's reader only goes forward, so going back starts it again."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._packed = packed
        self._restart()

    def _restart(self) -> None:
        import zstandard

        self._packed.seek(0)
        self._error = zstandard.ZstdError
        unpacker = zstandard.ZstdDecompressor()
        self._reader = unpacker.stream_reader(self._packed, read_across_frames=True, closefd=False)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._reader.readinto(buffer)
        except self._error as error:
            raise OSError(error) from error

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        place = offset + (self._reader.tell() if whence == io.SEEK_CUR else 0)
        if place < self._reader.tell():
            self._restart()
        try:
            return self._reader.seek(place)
        except self._error as error:
            raise OSError(error) from error


def open_bytes(path: Path) -> IO[bytes]:
    """A file's bytes, unpacked if it is named .gz."""
    return gunzip(path) if path.suffix.lower() == ".gz" else path.open("rb")
