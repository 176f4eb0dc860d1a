"""Matrices that stay in their HDF5 file or Zarr store, and that any process can read rows of."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import h5py
import numpy as np
from isal import isal_zlib
from scipy import sparse

from genewinnow.core.blocks import compress
from genewinnow.core.cluster import on_cluster
from genewinnow.core.errors import InputError

MOST_VALUES_IN_MEMORY = 20_000_000


def stays_on_disk(n_values: int) -> bool:
    """Reading a small matrix once beats decompressing it for every pass, unless workers are to read it."""
    return n_values > MOST_VALUES_IN_MEMORY or on_cluster()


@contextmanager
def open_store(path: Path) -> Iterator[Any]:
    """The root group of an HDF5 file, or of a Zarr store if the path is a folder."""
    if path.is_dir():
        import zarr

        try:
            root = zarr.open_group(path, mode="r")
        except (OSError, ValueError) as error:
            raise InputError(
                f"'{path}' cannot be opened as a Zarr store: it is incomplete or of another format. "
                "Copy it again, or save the data with AnnData's write_zarr."
            ) from error
        yield root
        return
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise InputError(
            f"'{path}' cannot be opened as .h5ad or HDF5: it is cut off, empty, in use or of another format. "
            "Copy it again, or save the data with AnnData's write_h5ad."
        ) from error
    with file:
        yield file


@dataclass(frozen=True)
class StoredMatrix:
    """A dense array, or a group of `data`, `indices` and `indptr` that is compressed by cells.

    No file stays open between reads, so each read checks that the file is still the one first seen.
    """

    path: Path
    key: str
    shape: tuple[int, int]
    _first_seen: tuple[int, int] = field(init=False)
    is_stored: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "_first_seen", self._stamp())

    def _stamp(self) -> tuple[int, int]:
        try:
            status = (self.path / self.key if self.path.is_dir() else self.path).stat()
        except OSError as error:
            raise InputError(
                f"'{self.path}' cannot be reached ({error.strerror}). It must stay in place during the run, "
                "and the workers of a cluster must see it at that path."
            ) from error
        return status.st_size, status.st_mtime_ns

    def __getitem__(self, rows: slice) -> Any:
        if self._stamp() != self._first_seen:
            raise InputError(
                f"'{self.path}' has changed since the run began, or a worker sees another file at that path. "
                "Run again when nothing writes to it."
            )
        with open_store(self.path) as root:
            node = root[self.key]
            if hasattr(node, "shape"):
                return compress(node, *rows.indices(self.shape[0])[:2])
            indptr = node["indptr"][rows.start : rows.stop + 1]
            first, last = int(indptr[0]), int(indptr[-1])
            data, indices = (_read_values(node[name], first, last) for name in ("data", "indices"))
        parts = data.astype(np.float32, copy=False), indices, indptr - indptr[0]
        return sparse.csr_matrix(parts, (len(indptr) - 1, self.shape[1]))


def _read_values(array: Any, start: int, stop: int) -> np.ndarray:
    """A stretch of a vector. HDF5 inflates gzip slowly and on one thread at a time, so ISA-L does that."""
    is_gzip = isinstance(array, h5py.Dataset) and array.compression == "gzip"
    if not is_gzip or array.id.get_create_plist().get_nfilters() != 1 + array.shuffle or stop > len(array):
        return array[start:stop]
    [size], dtype, is_shuffled = array.chunks, array.dtype, array.shuffle
    values = np.empty(stop - start, dtype)
    for first in range(start - start % size, stop, size):
        try:
            skipped_filters, packed = array.id.read_direct_chunk((first,))
            if skipped_filters:
                return array[start:stop]
            chunk = np.frombuffer(isal_zlib.decompress(packed, bufsize=size * dtype.itemsize), np.uint8)
        except (RuntimeError, isal_zlib.error) as error:  # type: ignore[misc]
            raise OSError(error) from error
        if is_shuffled:
            chunk = chunk.reshape(dtype.itemsize, size).T.ravel()
        low, high = max(start, first), min(stop, first + size)
        values[low - start : high - start] = chunk.view(dtype)[low - first : high - first]
    return values
