"""The bytes of an R file, and the long vectors that stay in it until they are needed."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from genewinnow.errors import InputError

MISSING_INTEGER = np.iinfo(np.int32).min
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_VALUES_PER_READ = 1 << 17


@contextmanager
def open_stream(path: Path) -> Iterator[BinaryIO]:
    """The file, unpacked. R uses the same suffix for every compression."""
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            while unpack := _UNPACKERS.get(stream.peek(2)[:2]):  # archives gzip R's gzip once more
                stream = stack.enter_context(unpack(stream))
            yield stream
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"'{path}' cannot be read to its end ({error}). Copy or save it again.") from error


def read_exactly(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) != size:
        raise EOFError("it is cut off")
    return data


@dataclass(frozen=True)
class StoredVector:
    """Numbers at a place in the unpacked file."""

    start: int
    length: int
    stored_as: np.dtype[Any]

    def __len__(self) -> int:
        return self.length

    def read(self, stream: BinaryIO, dtype: Any) -> np.ndarray:
        """Convert piece by piece, so that R's eight-byte numbers are never all in memory."""
        stream.seek(self.start)
        values = np.empty(self.length, dtype)
        for first in range(0, self.length, _VALUES_PER_READ):
            piece = values[first : first + _VALUES_PER_READ]
            data = read_exactly(stream, len(piece) * self.stored_as.itemsize)
            piece[:] = as_type(np.frombuffer(data, self.stored_as), dtype)
        return values


def as_type(values: np.ndarray, dtype: Any) -> np.ndarray:
    """Convert numbers. An integer NA becomes NaN where the new type has one."""
    with np.errstate(invalid="ignore", over="ignore"):  # R's NA is a signalling NaN
        converted = values.astype(dtype, copy=False)
    if values.dtype.kind == "i" and converted.dtype.kind == "f":
        converted[values == MISSING_INTEGER] = np.nan
    return converted
