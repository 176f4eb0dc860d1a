"""Frozen dataclasses to and from one .npz file. Nothing is pickled, so loading runs no code."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import types
import typing
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from genewinnow.errors import InputError
from genewinnow.status import Note

Value = TypeVar("Value")
Outline = dict[str, Any]


class StoredOutline(dict[str, Any]):
    """The outline of a whole file, with the arrays that it points to."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        super().__init__(json.loads(arrays["outline"].tobytes()))
        self.arrays: Any = ChainMap({}, cast(Any, arrays))

    def table(self, name: str) -> pd.DataFrame:
        return _unpack(pd.DataFrame, self[name], self.arrays)

    def set_table(self, name: str, table: pd.DataFrame) -> None:
        self[name] = _pack(table, self.arrays)


Migration = Callable[[StoredOutline], None]


def write_archive(value: object, path: Path) -> None:
    """Store arrays as they are, and everything else in a JSON outline that points to them."""
    arrays: dict[str, Any] = {}
    outline = json.dumps(_pack(value, arrays))
    with path.open("wb") as file:
        np.savez(file, outline=np.frombuffer(outline.encode(), np.uint8), **arrays)


def read_archive(
    kind: type[Value], path: Path, sha256: str | None = None, migrations: Iterable[Migration] = ()
) -> Value:
    """Rebuild a value. The classes come from `kind`'s annotations, never from the file.

    The file is checked against its `sha256`, or else against its own checksums. Each of the `migrations`
    then changes the outline in place.
    """
    try:
        if sha256 is not None and digest(path) != sha256:
            raise ValueError("it is not the file that run.json records")
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            # NumPy believes a header before any checksum.
            if sha256 is None and (part := arrays.zip.testzip()) is not None:
                raise ValueError(f"{part} fails its checksum")
            outline = StoredOutline(arrays)
            for migrate in migrations:
                migrate(outline)
            return _unpack(kind, outline, outline.arrays)
    except MemoryError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and json each fail in several ways of their own
        why = str(error).partition(". ")[0]
        raise InputError(f"'{path}' is missing or damaged ({why}). Copy it again, or rerun.") from error


def digest(path: Path) -> str:
    """A file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, str):
        return {"text": value, "kind": value.kind} if isinstance(value, Note) else value
    if dataclasses.is_dataclass(value):
        return {field.name: _pack(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return _pack_column(pd.Series(value), arrays)
    if isinstance(value, np.ndarray):
        arrays[key := f"array{len(arrays)}"] = value
        return key
    if isinstance(value, pd.DataFrame):
        return {name: _pack_column(column, arrays) for name, column in value.items()}
    if isinstance(value, dict):
        return {key: _pack(item, arrays) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_pack(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _pack_column(column: pd.Series, arrays: dict[str, Any]) -> dict[str, Any]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return {"values": _pack(column.to_numpy(), arrays)}
    codes, distinct = pd.factorize(column)
    kind = str(column.dtype) if column.dtype in ("boolean", "Int64") else "str"
    return {"codes": _pack(codes.astype(np.int32), arrays), "distinct": distinct.tolist(), "kind": kind}


def _unpack(kind: Any, packed: Any, arrays: Mapping[str, Any]) -> Any:
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if packed is None or origin is typing.Literal:
        return packed
    if origin in (types.UnionType, typing.Union, typing.Annotated):
        return _unpack(arguments[0], packed, arrays)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{name: _unpack(hints[name], item, arrays) for name, item in packed.items()})
    if kind is pd.DataFrame:
        return pd.DataFrame({name: _unpack_column(column, arrays) for name, column in packed.items()})
    if origin is dict:
        return {key: _unpack(arguments[1], item, arrays) for key, item in packed.items()}
    if origin is tuple and arguments[0] is str:
        return tuple(Note(**text) if isinstance(text, dict) else text for text in packed)
    if origin is tuple:
        return tuple(_unpack(arguments[0], item, arrays) for item in packed)
    if kind is np.ndarray and isinstance(packed, dict):
        return _unpack_column(packed, arrays).to_numpy(object)
    return packed if kind in (str, int, float, bool) else arrays[packed]


def _unpack_column(packed: dict[str, Any], arrays: Mapping[str, Any]) -> Any:
    if "values" in packed:
        return arrays[packed["values"]]
    kind = packed["kind"] if packed["kind"] in ("boolean", "Int64") else "str"
    distinct = np.array([*packed["distinct"], None], dtype=object)  # a missing value's code is −1
    return pd.Series(distinct[arrays[packed["codes"]]]).astype(kind)
