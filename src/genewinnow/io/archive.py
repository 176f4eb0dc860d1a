"""Frozen dataclasses to and from one .npz file. Nothing is pickled, so loading runs no code."""

from __future__ import annotations

import dataclasses
import json
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from genewinnow.errors import InputError

Value = TypeVar("Value")


def write_archive(value: object, path: Path) -> None:
    """Store arrays as they are, and everything else in a JSON outline that points to them."""
    arrays: dict[str, Any] = {}
    outline = json.dumps(_pack(value, arrays))
    with path.open("wb") as file:
        np.savez(file, outline=np.frombuffer(outline.encode(), np.uint8), **arrays)


def read_archive(kind: type[Value], path: Path) -> Value:
    """Rebuild a value. The classes come from `kind`'s annotations, never from the file."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if (part := arrays.zip.testzip()) is not None:  # NumPy believes a header before any checksum
                raise ValueError(f"{part} fails its checksum")
            return _unpack(kind, json.loads(arrays["outline"].tobytes()), arrays)
    except MemoryError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and json each fail in several ways of their own
        raise damaged(path, str(error).partition(". ")[0]) from error


def damaged(path: Path, why: str) -> InputError:
    """The error for a stored file that cannot be trusted."""
    return InputError(f"'{path}' is missing or damaged ({why}). Copy it again, or rerun.")


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _pack(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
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
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if packed is None or origin is typing.Literal:
        return packed
    if origin is typing.Annotated:
        return _unpack(arguments[0], packed, arrays)
    if origin in (types.UnionType, typing.Union):
        return _unpack(arguments[0], packed, arrays)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{name: _unpack(hints[name], item, arrays) for name, item in packed.items()})
    if kind is pd.DataFrame:
        return pd.DataFrame({name: _unpack_column(column, arrays) for name, column in packed.items()})
    if origin is dict:
        return {key: _unpack(arguments[1], item, arrays) for key, item in packed.items()}
    if origin is tuple:
        return (
            tuple(packed) if arguments[0] is str else tuple(_unpack(arguments[0], x, arrays) for x in packed)
        )
    return packed if kind in (str, int, float, bool) else arrays[packed]


def _unpack_column(packed: dict[str, Any], arrays: Mapping[str, Any]) -> Any:
    if "values" in packed:
        return arrays[packed["values"]]
    kind = packed["kind"] if packed["kind"] in ("boolean", "Int64") else "str"
    return pd.Series(np.array([*packed["distinct"], None], dtype=object)[arrays[packed["codes"]]]).astype(
        kind
    )
