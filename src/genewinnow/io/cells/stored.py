"""Matrices that stay in their HDF5 file or Zarr store, and that any process can read rows of."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import h5py
import numpy as np
from scipy import sparse

from genewinnow.arrays import Ints
from genewinnow.cached import cached_property
from genewinnow.counts.blocks import as_floats, compress, cut_runs
from genewinnow.errors import InputError
from genewinnow.io.cells.chunks import absent_chunks, matrix_lost_chunks
from genewinnow.io.deflate import isal_zlib
from genewinnow.running.cluster import on_cluster

MOST_VALUES_IN_MEMORY = 20_000_000
_PARTS = ("data", "indices", "indptr")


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
    import hdf5plugin  # noqa: F401  # gives HDF5 the filters zstd and Blosc

    try:
        file = h5py.File(path, "r", rdcc_nbytes=0)  # no chunk is read twice, so a cache only adds a copy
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

    def __getitem__(self, rows: slice) -> sparse.csr_matrix:
        start, stop, _ = rows.indices(self.shape[0])
        return self.runs(np.array([start]), stop - start)

    def runs(self, starts: Ints, size: int) -> sparse.csr_matrix:
        """Runs of `size` rows, one below the other, for which the file is opened once."""
        with self._open() as node:
            if hasattr(node, "shape"):
                parts = [compress(node, start, start + size) for start in starts.tolist()]
                return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
            return cut_runs([node[name] for name in _PARTS], self.shape[1], starts, size, _read_stretches)

    def scattered_rows(self, rows: Ints) -> sparse.csr_matrix | None:
        """Only these rows (sorted); or None where they cannot be read apart, as in a compressed file."""
        with self._open() as node:
            if not isinstance(node, h5py.Group) or _n_filters(node["data"]) or _n_filters(node["indices"]):
                return None
            indptr = node["indptr"][rows[0] : rows[-1] + 2].astype(np.int64)
            starts = indptr[rows - rows[0]]
            lengths = np.diff(indptr)[rows - rows[0]]
            if (np.diff(indptr, prepend=0, append=len(node["data"])) < 0).any() or not lengths.any():
                return None
            chosen = node["data"].id.get_space()
            chosen.select_none()
            for start, length in zip(
                starts[lengths > 0].tolist(), lengths[lengths > 0].tolist(), strict=True
            ):
                chosen.select_hyperslab((start,), (1,), block=(length,), op=h5py.h5s.SELECT_OR)
            data, indices = (np.empty(lengths.sum(), node[name].dtype) for name in ("data", "indices"))
            for name, values in (("data", data), ("indices", indices)):
                node[name].id.read(h5py.h5s.create_simple(values.shape), chosen, values)
        parts = as_floats(data), indices, np.append(0, np.cumsum(lengths))
        return sparse.csr_matrix(parts, (len(rows), self.shape[1]))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        if self._stamp() != self._first_seen:
            raise InputError(
                f"'{self.path}' has changed since the run began, or a worker sees another file at that path. "
                "Run again when nothing writes to it."
            )
        if self.path.is_dir():
            yield self._zarr_node
            return
        with open_store(self.path) as root:
            yield root[self.key]

    @cached_property
    def _zarr_node(self) -> Any:
        """Zarr holds no file open, and is slow to look its arrays up."""
        with open_store(self.path) as root:
            node = root[self.key]
        return node if hasattr(node, "shape") else {name: node[name] for name in _PARTS}


def _n_filters(array: h5py.Dataset) -> int:
    return array.id.get_create_plist().get_nfilters()


def _read_stretches(array: Any, edges: Ints) -> np.ndarray:
    """The stretches of a vector between pairs of edges, joined."""
    if not isinstance(array, h5py.Dataset):
        if len(edges) == 1:
            return array[int(edges[0, 0]) : int(edges[0, 1])]
        # In one request, so that Zarr unpacks each chunk once.
        return array.get_coordinate_selection(np.concatenate([np.arange(*pair) for pair in edges]))
    is_gzip = array.compression == "gzip" and _n_filters(array) == 1 + array.shuffle
    is_inflated = is_gzip and edges.max() <= len(array)
    parts = [_inflate(array, *pair) if is_inflated else array[slice(*pair)] for pair in edges.tolist()]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _inflate(array: h5py.Dataset, start: int, stop: int) -> np.ndarray:
    """A stretch of a vector. HDF5 inflates gzip slowly and on one thread at a time, so ISA-L does that."""
    [size] = array.chunks
    dtype = array.dtype
    is_shuffled = array.shuffle
    values = np.empty(stop - start, dtype)
    for first in range(start - start % size, stop, size):
        try:
            skipped_filters, packed = array.id.read_direct_chunk((first,))
            if skipped_filters:
                return array[start:stop]
            chunk = np.frombuffer(isal_zlib.decompress(packed, bufsize=size * dtype.itemsize), np.uint8)
        except (RuntimeError, isal_zlib.error) as error:
            raise OSError(error) from error
        if is_shuffled:
            chunk = chunk.reshape(dtype.itemsize, size).T.ravel()
        low, high = max(start, first), min(stop, first + size)
        values[low - start : high - start] = chunk.view(dtype)[low - first : high - first]
    return values


def open_matrix(path: Path, key: str, shape: Any) -> StoredMatrix:
    """A dense array or a compressed matrix, whose rows number `shape[0]`."""
    n_rows, n_columns = map(int, shape)
    with open_store(path) as root:
        node = root[key]
        if not hasattr(node, "shape"):
            indptr = node["indptr"][:].astype(np.int64)
            sizes = {node[n].shape[0] for n in ("data", "indices")}
            is_whole = len(indptr) == n_rows + 1 and indptr[0] == 0 and (np.diff(indptr) >= 0).all()
            if not (is_whole and indptr[-1] <= min(sizes)):
                raise ValueError(f"the parts of '{key}' do not fit together")
        if path.is_dir() and _lacks_chunks(node, path / key):
            raise ValueError(f"chunks of '{key}' are missing")
    return StoredMatrix(path.resolve(), key, (n_rows, n_columns))


def _lacks_chunks(node: Any, folder: Path) -> bool:
    if hasattr(node, "shape"):
        return matrix_lost_chunks(node, folder)
    # A sparse matrix has no chunk of zeros to omit.
    return any(absent_chunks(node[name], folder / name).any() for name in ("data", "indices"))
