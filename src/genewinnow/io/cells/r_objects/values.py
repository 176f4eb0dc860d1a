"""R's values, of which only the parts asked for are converted; and its tables as pandas tables."""

from __future__ import annotations

import bz2
import lzma
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from genewinnow.io.sources import gunzip, reading, unzstd

NUMBER_KINDS = ("INT", "REAL", "LGL")
_MISSING_INTEGER = np.iinfo(np.int32).min
_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gunzip,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
    b"\x28\xb5": unzstd,
}
_VALUES_PER_READ = 1 << 17
_TIME_UNITS = {"Date": "D", "POSIXct": "s"}


@contextmanager
def open_stream(path: Path) -> Iterator[IO[bytes]]:
    """The file, unpacked. R uses the same suffix for every compression."""
    with reading(path), ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        while unpack := _UNPACKERS.get(stream.peek(2)[:2]):  # archives gzip R's gzip once more
            stream = stack.enter_context(unpack(stream))
        yield stream


def read_exactly(stream: IO[bytes], size: int) -> bytes:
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

    def read(self, stream: IO[bytes], dtype: Any) -> np.ndarray:
        """Convert piece by piece, so that R's eight-byte numbers are never all in memory."""
        stream.seek(self.start)
        values = np.empty(self.length, dtype)
        for first in range(0, self.length, _VALUES_PER_READ):
            piece = values[first : first + _VALUES_PER_READ]
            data = read_exactly(stream, len(piece) * self.stored_as.itemsize)
            piece[:] = _as_type(np.frombuffer(data, self.stored_as), dtype)
        return values


def _as_type(values: np.ndarray, dtype: Any) -> np.ndarray:
    """Convert numbers. An integer NA becomes NaN where the new type has one."""
    with np.errstate(invalid="ignore", over="ignore"):  # R's NA is a signalling NaN
        converted = values.astype(dtype, copy=False)
    if values.dtype.kind == "i" and converted.dtype.kind == "f":
        converted[values == _MISSING_INTEGER] = np.nan
    return converted


@dataclass(eq=False, repr=False)
class RValue:
    """An R value. One that is absent or NULL is false, and has no slots, entries or elements.

    The `content` of numbers is an array, a range or a `StoredVector`, of text a list, of a list its values,
    and of a pairlist or an environment its pairs of name and value.
    """

    path: Path
    kind: str = "NULL"
    content: Any = None
    attributes: dict[str, RValue] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.kind != "NULL"

    def slot(self, *names: str) -> RValue:
        """An S4 slot or an attribute, which are the same in a file. Several names go deeper."""
        found = self.attributes.get(names[0]) or RValue(self.path)
        return found.slot(*names[1:]) if names[1:] else found

    @property
    def r_class(self) -> str:
        return next(iter(self.slot("class").names()), "")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((self.slot("dim") or self.slot("Dim")).numbers(np.int64).tolist())

    def pairs(self) -> dict[str, RValue]:
        """The contents of a pairlist or an environment."""
        return dict(self.content) if self.kind in ("PAIRS", "ENV") else {}

    def elements(self) -> list[RValue]:
        if self.kind == "PAIRS":
            return [value for _, value in self.content]
        return self.content if self.kind == "VEC" else []

    def entries(self) -> dict[str, RValue]:
        """A list by name. An entry with no name gets its number, and a repeated name a suffix."""
        names = self.slot("names").names()
        entries: dict[str, RValue] = {}
        for at, element in enumerate(self.elements()):
            name = (names and names[at]) or str(at + 1)
            entries[f"{name}.{at + 1}" if name in entries else name] = element
        return entries

    def numbers(self, dtype: Any, stream: IO[bytes] | None = None) -> np.ndarray:
        """A vector of numbers. Pass an open stream to read several in the file's order."""
        if self.kind not in NUMBER_KINDS:
            return np.empty(0, dtype)
        if isinstance(self.content, range):
            return np.arange(self.content.start, self.content.stop, self.content.step).astype(dtype)
        if not isinstance(self.content, StoredVector):
            return _as_type(self.content, dtype)
        if stream is not None:
            return self.content.read(stream, dtype)
        with open_stream(self.path) as stream:
            return self.content.read(stream, dtype)

    def texts(self) -> list[str | None]:
        """A vector as text, with None for NA."""
        if self.kind == "STR":  # R may put off turning numbers into text
            return self.content.texts() if isinstance(self.content, RValue) else self.content
        return [None if math.isnan(one) else f"{one:.15g}" for one in self.numbers(np.float64).tolist()]

    def names(self) -> list[str]:
        """A vector as text, with '' for NA."""
        return [text or "" for text in self.texts()]

    def names_along(self, axis: int) -> list[str]:
        """The names of a matrix's rows (0) or columns (1), if it has any."""
        both = (self.slot("dimnames") or self.slot("Dimnames")).elements()
        return both[axis].names() if len(both) == 2 else []


def is_frame(value: RValue) -> bool:
    return bool(value.slot("nrows")) or "data.frame" in value.slot("class").names()


def row_names(frame: RValue) -> list[str]:
    """The names of the rows, or none where R only counts them."""
    names = frame.slot("rownames") or frame.slot("row.names")
    return [] if _is_count(names) else names.names()


def count_rows(frame: RValue) -> int:
    if frame.slot("nrows"):
        return int(frame.slot("nrows").numbers(np.int64)[0])
    names = frame.slot("row.names")
    return abs(int(names.numbers(np.int64)[1])) if _is_count(names) else len(names.texts())


def _is_count(names: RValue) -> bool:
    """R writes the row names 1 to n as c(NA, -n)."""
    return names.kind == "INT" and bool(np.isnan(names.numbers(np.float64)[:1]).any())


def as_table(frame: RValue) -> tuple[pd.DataFrame, list[str]]:
    """The table with numbered rows, and the names of the columns that hold no single value per row."""
    n_rows = count_rows(frame)
    columns = dict(_columns(frame, ""))
    kept = {name: values for name, values in columns.items() if values is not None and len(values) == n_rows}
    return pd.DataFrame(kept, index=pd.RangeIndex(n_rows)), [name for name in columns if name not in kept]


def _columns(frame: RValue, prefix: str) -> Iterator[tuple[str, Any]]:
    """Tables and matrices within a table become columns 'outer.inner', as in R's as.data.frame."""
    for name, column in (frame.slot("listData") or frame).entries().items():
        if is_frame(column):
            yield from _columns(column, f"{prefix}{name}.")
        elif len(shape := column.shape) == 2 and shape[1] > 1 and (values := as_column(column)) is not None:
            for at, inner in enumerate(column.names_along(1) or range(1, shape[1] + 1)):
                yield f"{prefix}{name}.{inner}", values[at * shape[0] : (at + 1) * shape[0]]
        else:
            yield prefix + name, as_column(column)


def as_column(vector: RValue) -> Any:
    """A vector in the type that pandas has for it, or None if there is none."""
    if vector.r_class == "Rle":
        runs = as_column(vector.slot("values"))
        lengths = vector.slot("lengths").numbers(np.int64)
        return None if runs is None else runs.take(np.repeat(np.arange(len(lengths)), lengths))
    if vector.kind == "STR":
        return np.array(vector.texts(), dtype=object)
    if vector.kind not in NUMBER_KINDS:
        return None
    if "factor" in vector.slot("class").names():
        return _categories(vector)
    numbers = vector.numbers(np.float64)
    if vector.r_class == "integer64":
        whole = numbers.view(np.int64)
        return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
    missing = np.isnan(numbers)
    numbers = np.where(missing, np.nan, numbers)  # arithmetic on R's own NA raises a warning
    if unit := _TIME_UNITS.get("Date" if vector.r_class == "IDate" else vector.r_class):
        # As text, since a date in a table of cells names a batch.
        missing = ~np.isfinite(numbers)
        times = np.datetime_as_string(np.where(missing, 0, numbers).astype(f"datetime64[{unit}]"))
        return np.where(missing, np.array(None), times.astype(object))
    if vector.kind == "REAL":
        return numbers
    if missing.any():
        return pd.array(numbers, dtype="boolean" if vector.kind == "LGL" else "Int64")
    return numbers.astype(bool if vector.kind == "LGL" else np.int64)


def _categories(factor: RValue) -> pd.Categorical:
    """R allows NA and repeats among the levels, and pandas neither."""
    of_level, levels = pd.factorize(np.array(factor.slot("levels").texts(), dtype=object))
    codes = np.append(-1, of_level)[factor.numbers(np.int64).clip(0)]
    return pd.Categorical.from_codes(codes, levels, ordered="ordered" in factor.slot("class").names())
