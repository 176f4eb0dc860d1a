"""A view of a parsed R value that converts only the parts asked for."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from genewinnow.io.cells.r_objects.stream import StoredVector, as_type, open_stream

if TYPE_CHECKING:
    from rdata.parser import RObject

NUMBER_KINDS = ("INT", "REAL", "LGL")
_NULL_SLOT = "\x01NULL\x01"
_EXPANDED_KINDS = {"compact_intseq": "INT", "compact_realseq": "REAL", "deferred_string": "STR"}


class RValue:
    """An R value. One that is absent or NULL is false, and has no slots, entries or elements."""

    def __init__(self, node: RObject | None, path: Path) -> None:
        self.path = path
        self.kind = node.info.type.name if node else "NILVALUE"
        self._value: Any = node.value if node else None
        self._attributes = node.attributes if node else None
        self._compact = ""
        if self.kind == "SYM" and self._value == _NULL_SLOT:
            self.kind = "NILVALUE"
        if self.kind == "ALTREP":
            self._unwrap()

    def _unwrap(self) -> None:
        """R saves 1:n, as.character(numbers) and some copies of vectors as recipes."""
        about, state, self._attributes = self._value
        recipe = about.value[0][1].value
        if recipe.startswith("wrap_"):
            inner = RValue(state, self.path).elements()[0]
            self.kind, self._value, self._compact = inner.kind, inner._value, inner._compact
        elif recipe in _EXPANDED_KINDS:
            self.kind, self._value, self._compact = _EXPANDED_KINDS[recipe], RValue(state, self.path), recipe

    def __bool__(self) -> bool:
        return self.kind != "NILVALUE"

    @cached_property
    def _slots(self) -> dict[str, RValue]:
        return RValue(self._attributes, self.path).pairs()

    def slot(self, *names: str) -> RValue:
        """An S4 slot or an attribute, which are the same in a file. Several names go deeper."""
        found = self._slots.get(names[0]) or RValue(None, self.path)
        return found.slot(*names[1:]) if names[1:] else found

    @property
    def r_class(self) -> str:
        return next(iter(self.slot("class").names()), "")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((self.slot("dim") or self.slot("Dim")).numbers(np.int64).tolist())

    def pairs(self) -> dict[str, RValue]:
        """The contents of a pairlist or an environment."""
        if self.kind == "ENV":
            chains = [
                RValue(self._value.frame, self.path),
                *RValue(self._value.hash_table, self.path).elements(),
            ]
            return {name: value for chain in chains for name, value in chain.pairs().items()}
        return {name: RValue(node, self.path) for name, node in self._value} if self.kind == "LIST" else {}

    def elements(self) -> list[RValue]:
        if self.kind == "LIST":
            return [RValue(node, self.path) for _, node in self._value]
        return [RValue(node, self.path) for node in self._value] if self.kind == "VEC" else []

    def entries(self) -> dict[str, RValue]:
        """A list by name. An entry with no name gets its number, and a repeated name a suffix."""
        names = self.slot("names").names()
        entries: dict[str, RValue] = {}
        for at, element in enumerate(self.elements()):
            name = (names and names[at]) or str(at + 1)
            entries[f"{name}.{at + 1}" if name in entries else name] = element
        return entries

    def numbers(self, dtype: Any, stream: BinaryIO | None = None) -> np.ndarray:
        """A vector of numbers. Pass an open stream to read several in the file's order."""
        if self.kind not in NUMBER_KINDS:
            return np.empty(0, dtype)
        if self._compact:
            length, first, step = self._value.numbers(np.float64, stream)
            return (first + step * np.arange(int(length))).astype(dtype)
        if not isinstance(self._value, StoredVector):
            return as_type(self._value, dtype)
        if stream is not None:
            return self._value.read(stream, dtype)
        with open_stream(self.path) as stream:
            return self._value.read(stream, dtype)

    def texts(self) -> list[str | None]:
        """A vector as text, with None for NA."""
        if self.kind == "STR" and not self._compact:
            return self._value
        source = self._value.elements()[0] if self.kind == "STR" else self
        return [_as_r_prints(number) for number in source.numbers(np.float64).tolist()]

    def names(self) -> list[str]:
        """A vector as text, with '' for NA."""
        return [text or "" for text in self.texts()]

    def names_along(self, axis: int) -> list[str]:
        """The names of a matrix's rows (0) or columns (1), if it has any."""
        both = (self.slot("dimnames") or self.slot("Dimnames")).elements()
        return both[axis].names() if len(both) == 2 else []


def _as_r_prints(number: float) -> str | None:
    return None if number != number else f"{number:.15g}"
