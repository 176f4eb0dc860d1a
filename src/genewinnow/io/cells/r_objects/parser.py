"""rdata's parser, fitted to single-cell files: it streams, and passes over what only R could use.

Nothing is evaluated. Functions, promises and byte code are only walked through, to find what follows them.
"""

from __future__ import annotations

import codecs
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from rdata.parser import CharFlags, RObject, RObjectType
from rdata.parser._parser import Parser, RExtraInfo, RVersions, parse_r_object_info

from genewinnow.errors import InputError
from genewinnow.io.cells.r_objects.stream import StoredVector, open_stream, read_exactly
from genewinnow.io.cells.r_objects.values import RValue

_INTEGER, _TWO_INTEGERS = struct.Struct(">i"), struct.Struct(">ii")
_SPARSE_SLOTS = ("i", "j", "x")
_MOST_VALUES_HELD = 1 << 22  # more than any column of labels, or any map of the cells
_PAIRLIST, _NULL = RObjectType.LIST.value, RObjectType.NILVALUE.value
_HAS_ATTRIBUTES, _HAS_TAG = 1 << 9, 1 << 10
_LATIN1, _UTF8 = int(CharFlags.LATIN1) << 12, int(CharFlags.UTF8) << 12
# Types that R writes and rdata does not know.
_WEAK_REFERENCE, _RAW, _PACKAGE, _BASE_NAMESPACE, _UNBOUND = 23, 24, 248, 250, 252
_CALLS = {RObjectType[name].value for name in ("LANG", "LIST")}
_CALLS_WITH_ATTRIBUTES = {RObjectType[name].value for name in ("ATTRLANG", "ATTRLIST")}


def parse(path: Path) -> dict[str, RValue]:
    """A file's objects by name. The one object of an .rds file has the name ''."""
    with open_stream(path) as stream:
        is_workspace = stream.read(5) in (b"RDX2\n", b"RDX3\n")
        stream.seek(5 if is_workspace else 0)
        if (start := stream.read(2)) != b"X\n":
            raise InputError(
                f"'{path}' is {'not in the format that R saves by default' if start else 'empty'}. "
                "Save the object in R with saveRDS(object, 'cells.rds')."
            )
        try:
            top = RValue(_StreamParser(stream).parse_all().object, path)
        except (AssertionError, LookupError, MemoryError, RuntimeError, ValueError) as error:
            raise InputError(
                f"'{path}' is damaged, or holds something that only R can read ({error!r}). "
                "Save the object alone, with saveRDS(object, 'cells.rds')."
            ) from error
        stream.read(1)  # the checksum is tested at the end
    return top.pairs() if is_workspace else {"": top}


def _node(kind: int, value: Any = None) -> RObject:
    return RObject(parse_r_object_info(kind), value, None)


class _StreamParser(Parser):
    """Differs from rdata's in what nodes hold: text is `str`, and a pairlist is a list of (name, node)."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(expand_altrep=False)
        self._stream = stream
        self._put_back: int | None = None
        self._slot = ""
        self._first_matrix = {"i", "x"}
        self._encoding = "utf-8"

    def parse_extra_info(self, versions: RVersions) -> RExtraInfo:
        extra = super().parse_extra_info(versions)
        # Under the C locale, R passes on UTF-8 text unmarked.
        if extra.encoding and extra.encoding != "unknown" and codecs.lookup(extra.encoding).name != "ascii":
            self._encoding = extra.encoding
        return extra

    def parse_int(self) -> int:
        value, self._put_back = self._put_back, None
        return _INTEGER.unpack(read_exactly(self._stream, 4))[0] if value is None else value

    def parse_string(self, length: int) -> bytes:
        return read_exactly(self._stream, length)

    def _parse_length(self) -> int:
        length = self.parse_int()
        return self.parse_int() << 32 | self.parse_int() & 0xFFFFFFFF if length == -1 else length

    def _parse_array(self, dtype: Any) -> Any:
        return self._parse_array_values(dtype, self._parse_length())

    def _parse_array_values(self, dtype: Any, length: int) -> Any:
        stored = StoredVector(self._stream.tell(), length, np.dtype(dtype).newbyteorder(">"))
        if length <= _MOST_VALUES_HELD and self._slot not in _SPARSE_SLOTS:
            return stored.read(self._stream, dtype)
        if self._slot in self._first_matrix and length > 1:  # not a workspace's loop variable
            # The first sparse matrix is nearly always the counts. Keeping it saves unpacking it twice.
            self._first_matrix.remove(self._slot)
            return stored.read(self._stream, np.float32 if dtype is np.float64 else dtype)
        self._stream.seek(stored.start + length * stored.stored_as.itemsize)
        return stored

    def parse_nullable_int_array(self, **_: Any) -> Any:
        return self._parse_array(np.int32)

    def parse_nullable_bool_array(self, **_: Any) -> Any:
        return self._parse_array(np.int32)

    def _parse_texts(self, count: int) -> list[str | None]:
        """Names are most of a file's items, so they get no node each."""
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

    def parse_R_object(self, reference_list: list[RObject] | None = None, *_: Any, **__: Any) -> RObject:
        known = [] if reference_list is None else reference_list
        flags = self.parse_int()
        kind = flags & 0xFF
        if kind == _PAIRLIST:
            return self._parse_pairlist(flags, known)
        if kind == RObjectType.SYM.value:
            known.append(_node(kind, self._parse_texts(1)[0]))
            return known[-1]
        if kind == RObjectType.STR.value:
            node = _node(kind, self._parse_texts(self._parse_length()))
        elif kind in (_WEAK_REFERENCE, _RAW, _PACKAGE, _BASE_NAMESPACE, _UNBOUND):
            node = self._pass_over(kind, known)
        else:
            self._put_back = flags
            node = super().parse_R_object(known)
            return node.referenced_object or node
        if flags & _HAS_ATTRIBUTES:
            node.attributes = self.parse_R_object(known)
        return node

    def _parse_pairlist(self, flags: int, known: list[RObject]) -> RObject:
        """In a loop, since a workspace can hold more objects than Python can recurse through."""
        pairs = []
        while flags & 0xFF == _PAIRLIST:
            if flags & _HAS_ATTRIBUTES:
                self.parse_R_object(known)
            self._slot = name = self.parse_R_object(known).value if flags & _HAS_TAG else ""
            pairs.append((name, self.parse_R_object(known)))
            self._slot = ""
            flags = self.parse_int()
        self._put_back = flags
        end = self.parse_R_object(known)
        return _node(_PAIRLIST, pairs if end.info.type.value == _NULL else [*pairs, ("", end)])

    def _pass_over(self, kind: int, known: list[RObject]) -> RObject:
        node = _node(RObjectType.ANY.value)
        if kind == _RAW:
            self._parse_array(np.uint8)
        if kind == _PACKAGE:
            self.parse_int()
            self._parse_texts(self.parse_int())
        if kind in (_PACKAGE, _WEAK_REFERENCE):
            known.append(node)
        return node

    def _parse_bytecode(self, reference_list: Any, *_: Any, **__: Any) -> Any:
        """rdata loses its place in byte code that holds functions, or lists with attributes."""
        self.parse_int()
        self._pass_code(reference_list)

    def _pass_code(self, known: list[RObject]) -> None:
        self.parse_R_object(known)
        for _ in range(self.parse_int()):
            if (kind := self.parse_int()) == RObjectType.BCODE.value:
                self._pass_code(known)
            else:
                self._pass_constant(kind, known)

    def _pass_constant(self, kind: int, known: list[RObject]) -> None:
        while kind != RObjectType.BCREPREF.value:
            if kind == RObjectType.BCREPDEF.value:
                self.parse_int()
                kind = self.parse_int()
            if kind in _CALLS_WITH_ATTRIBUTES:
                self.parse_R_object(known)
            self.parse_R_object(known)  # a call's tag, or else the whole constant
            if kind not in _CALLS | _CALLS_WITH_ATTRIBUTES:
                return
            self._pass_constant(self.parse_int(), known)
            kind = self.parse_int()
        self.parse_int()
