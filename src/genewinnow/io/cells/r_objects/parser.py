"""R's serialisation format, as the manual "R Internals" describes it, read as a stream.

Nothing is evaluated. Functions, promises and byte code are only walked through, to find what follows them.
"""

from __future__ import annotations

import codecs
import struct
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from genewinnow.errors import InputError
from genewinnow.io.cells.r_objects.values import RValue, StoredVector, open_stream, read_exactly

_INTEGER = struct.Struct(">i")
_TWO_INTEGERS = struct.Struct(">ii")
_SPARSE_SLOTS = ("i", "j", "x")
_MOST_VALUES_HELD = 1 << 22  # more than any column of labels, or any map of the cells
_NULL_SLOT = "\x01NULL\x01"  # the symbol that stands for NULL in an S4 slot

# Each item starts with an integer: its type in the lowest byte, and these flags above it.
_HAS_ATTRIBUTES = 1 << 9
_HAS_TAG = 1 << 10
_LATIN1 = 1 << 14
_UTF8 = 1 << 15
_TYPES = {
    1: "SYMBOL",
    4: "ENV",
    16: "STR",
    19: "VEC",
    20: "EXPRESSION",
    21: "BYTECODE",
    22: "POINTER",
    23: "WEAK_REFERENCE",
    25: "S4",
    238: "ALTREP",
    254: "NULL",
    255: "REFERENCE",
}
_NUMBERS = {
    10: ("LGL", "i4"),
    13: ("INT", "i4"),
    14: ("REAL", "f8"),
    15: ("COMPLEX", "c16"),
    24: ("RAW", "u1"),
}
_CHAINS = {2: "PAIRS", 3: "FUNCTION", 5: "PROMISE", 6: "CALL", 17: "DOTS"}
_BUILT_IN_FUNCTIONS = (7, 8)
_NAMED_ENVIRONMENTS = (247, 248, 249)  # such as a package's
_CONSTANTS = (241, 242, 250, 251, 252, 253)  # such as the global environment
# Within byte code:
_CALLS = (2, 6)
_CALLS_WITH_ATTRIBUTES = (239, 240)
_REPEAT = 243
_FIRST_OF_REPEATS = 244


def parse(path: Path) -> dict[str, RValue]:
    """A file's objects by name. The one object of an .rds file has the name ''."""
    with open_stream(path) as stream:
        start = stream.read(2)
        is_workspace = start == b"RD" and stream.read(3) in (b"X2\n", b"X3\n")
        if (stream.read(2) if is_workspace else start) != b"X\n":
            raise InputError(
                f"'{path}' is {'not in the format that R saves by default' if start else 'empty'}. "
                "Save the object in R with saveRDS(object, 'cells.rds')."
            )
        try:
            top = _Parser(stream, path).item()
        except (AttributeError, LookupError, MemoryError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"'{path}' is damaged, or holds something that only R can read ({error!r}). "
                "Save the object alone, with saveRDS(object, 'cells.rds')."
            ) from error
        stream.read(1)  # the checksum is tested at the end
    return top.pairs() if is_workspace else {"": top}


class _Parser:
    """Reads the header, and then one item at a time."""

    def __init__(self, stream: IO[bytes], path: Path) -> None:
        self._stream = stream
        self._path = path
        self._references: list[RValue] = []
        self._unread_slots = {"i", "x"}  # of the first sparse matrix
        self._encoding = "utf-8"
        version = self._integer()
        read_exactly(stream, 8)  # the versions of R that wrote it and that can read it
        if version == 3:
            native = read_exactly(stream, self._integer()).decode()
            # Under the C locale, R passes on UTF-8 text unmarked.
            if native not in ("", "unknown") and codecs.lookup(native).name != "ascii":
                self._encoding = native

    def item(self, slot: str = "") -> RValue:
        """The next value, which is stored under the name `slot`."""
        return self._item_with(self._integer(), slot)

    def _item_with(self, flags: int, slot: str = "") -> RValue:
        code = flags & 0xFF
        if code in _CHAINS:
            return self._chain(flags)
        value = RValue(self._path, _TYPES.get(code, "OTHER"))
        if value.kind == "REFERENCE":
            return self._references[(flags >> 8 or self._integer()) - 1]
        if value.kind == "ALTREP":
            return self._expand()
        if value.kind in ("SYMBOL", "ENV", "POINTER", "WEAK_REFERENCE") or code in _NAMED_ENVIRONMENTS:
            self._references.append(value)  # before its contents, which may refer to it
        self._fill(value, code, slot)
        if flags & _HAS_ATTRIBUTES or value.kind == "ENV":
            value.attributes = self.item().pairs()
        return value

    def _fill(self, value: RValue, code: int, slot: str) -> None:
        if code in _NUMBERS:
            value.kind, dtype = _NUMBERS[code]
            value.content = self._numbers(np.dtype(dtype), slot)
        elif value.kind == "STR":
            value.content = self._texts(self._length())
        elif value.kind in ("VEC", "EXPRESSION"):
            value.content = [self.item() for _ in range(self._length())]
        elif value.kind == "SYMBOL":
            [value.content] = self._texts(1)
            if value.content == _NULL_SLOT:
                value.kind = "NULL"
        elif value.kind == "ENV":
            value.content = []
            self._integer()  # whether it is locked
            self.item()  # the parent
            frame = self.item()
            hash_table = self.item()
            value.content = [
                pair for chain in (frame, *hash_table.elements()) for pair in chain.pairs().items()
            ]
        elif value.kind == "POINTER":
            self.item()
            self.item()
        elif value.kind == "BYTECODE":
            self._integer()
            self._pass_code()
        elif code in _NAMED_ENVIRONMENTS:
            self._integer()
            self._texts(self._integer())
        elif code in _BUILT_IN_FUNCTIONS:
            read_exactly(self._stream, self._integer())
        elif code not in _TYPES and code not in _CONSTANTS:
            raise ValueError(f"unknown type {code}")

    def _integer(self) -> int:
        return _INTEGER.unpack(read_exactly(self._stream, 4))[0]

    def _length(self) -> int:
        length = self._integer()
        if length < -1:
            raise ValueError("a negative length")
        return int.from_bytes(read_exactly(self._stream, 8)) if length == -1 else length

    def _numbers(self, dtype: np.dtype[Any], slot: str) -> np.ndarray | StoredVector:
        """Long vectors and sparse matrices stay in the file."""
        length = self._length()
        stored = StoredVector(self._stream.tell(), length, dtype.newbyteorder(">"))
        if length <= _MOST_VALUES_HELD and slot not in _SPARSE_SLOTS:
            return stored.read(self._stream, dtype)
        if slot in self._unread_slots and length > 1:  # not a workspace's loop variable
            # The first sparse matrix is nearly always the counts. Keeping it saves unpacking it twice.
            self._unread_slots.remove(slot)
            return stored.read(self._stream, np.float32 if dtype.kind == "f" else dtype)
        self._stream.seek(stored.start + length * dtype.itemsize)
        return stored

    def _texts(self, count: int) -> list[str | None]:
        texts: list[str | None] = []
        for _ in range(count):
            flags, length = _TWO_INTEGERS.unpack(read_exactly(self._stream, 8))
            if length < 0:
                texts.append(None)
                continue
            # R reads 'latin1' as Windows does.
            encoding = "cp1252" if flags & _LATIN1 else "utf-8" if flags & _UTF8 else self._encoding
            texts.append(read_exactly(self._stream, length).decode(encoding, "backslashreplace"))
        return texts

    def _chain(self, flags: int) -> RValue:
        """In a loop, since a workspace can hold more objects than Python can recurse through."""
        chain = RValue(self._path, _CHAINS[flags & 0xFF], [])
        while flags & 0xFF in _CHAINS:
            if flags & _HAS_ATTRIBUTES:
                self.item()
            tag = self.item().content if flags & _HAS_TAG else ""
            name = tag if isinstance(tag, str) else ""  # a function's tag is its environment
            chain.content.append((name, self.item(name)))
            flags = self._integer()
        if end := self._item_with(flags):
            chain.content.append(("", end))
        return chain

    def _expand(self) -> RValue:
        """R saves 1:n, as.character(numbers) and some copies of vectors as recipes."""
        recipe = self.item().elements()[0].content
        state = self.item()
        value = RValue(self._path, "OTHER")
        if recipe in ("compact_intseq", "compact_realseq"):
            length, first, step = state.numbers(np.int64).tolist()
            value.kind = "INT" if recipe == "compact_intseq" else "REAL"
            value.content = range(first, first + length * step, step)
        elif recipe == "deferred_string":
            value = RValue(self._path, "STR", state.elements()[0])
        elif recipe.startswith("wrap_"):
            value = state.elements()[0]
        return replace(value, attributes=self.item().pairs())

    def _pass_code(self) -> None:
        self.item()
        for _ in range(self._integer()):
            code = self._integer()
            if _TYPES.get(code) == "BYTECODE":
                self._pass_code()
            else:
                self._pass_constant(code)

    def _pass_constant(self, code: int) -> None:
        while code != _REPEAT:
            if code == _FIRST_OF_REPEATS:
                self._integer()
                code = self._integer()
            if code in _CALLS_WITH_ATTRIBUTES:
                self.item()
            self.item()  # a call's tag, or else the whole constant
            if code not in _CALLS + _CALLS_WITH_ATTRIBUTES:
                return
            self._pass_constant(self._integer())
            code = self._integer()
        self._integer()
