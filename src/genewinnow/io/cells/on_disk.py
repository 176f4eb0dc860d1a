"""Opening files and the matrices in them, with one message for any that is not whole."""

from __future__ import annotations

import csv
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib

from genewinnow.errors import InputError
from genewinnow.io.cells.stored import StoredMatrix, open_store

_DAMAGE: Any = (
    OSError,
    EOFError,
    LookupError,
    ValueError,
    RuntimeError,
    OverflowError,
    csv.Error,
    zlib.error,
    isal_zlib.error,
)
_ZARR_METADATA = frozenset({"zarr.json", ".zarray", ".zattrs"})


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Turn what libraries raise on a damaged file into one message."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"'{source}' cannot be read ({cause}). It may be cut off or of another kind. "
            "Copy or save it again."
        ) from error


def open_bytes(path: Path) -> IO[bytes]:
    """A file's bytes, unpacked if it is named .gz."""
    is_packed = path.suffix.lower() == ".gz"
    return io.BufferedReader(igzip.IGzipFile(path), 2**20) if is_packed else path.open("rb")  # type: ignore[no-untyped-call]


def open_matrix(path: Path, key: str, shape: Any) -> StoredMatrix:
    """A dense array or a compressed matrix, whose rows number `shape[0]`."""
    n_rows, n_columns = map(int, shape)
    with open_store(path) as root:
        node = root[key]
        if not hasattr(node, "shape"):
            indptr, sizes = (
                node["indptr"][:].astype(np.int64),
                {node[n].shape[0] for n in ("data", "indices")},
            )
            is_whole = len(indptr) == n_rows + 1 and indptr[0] == 0 and (np.diff(indptr) >= 0).all()
            if not (is_whole and indptr[-1] <= min(sizes)):
                raise ValueError(f"the parts of '{key}' do not fit together")
            if path.is_dir() and any(_lacks_chunks(node[n], path / key / n) for n in ("data", "indices")):
                raise ValueError(f"chunks of '{key}' are missing")
    return StoredMatrix(path.resolve(), key, (n_rows, n_columns))


def _lacks_chunks(array: Any, folder: Path) -> bool:
    """Zarr reads a lost chunk as zeros. It omits chunks of zeros too, but a sparse matrix has none."""
    length = (getattr(array, "shards", None) or array.chunks)[0]
    n_files = sum(file.name not in _ZARR_METADATA and file.is_file() for file in folder.rglob("*"))
    return bool(n_files < math.ceil(array.shape[0] / length))
