"""Matrices that stay in their HDF5 file or Zarr store, and that any process can read rows of."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
from scipy import sparse

from genewinnow.core.errors import InputError

# Reading a small matrix once beats decompressing it again for every pass.
MOST_VALUES_IN_MEMORY = 20_000_000


@contextmanager
def open_store(path: Path) -> Iterator[Any]:
    """The root group of an HDF5 file."""
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise InputError(
            f"'{path}' cannot be opened as .h5ad: it is cut off, empty, in use or of another format. "
            "Copy it again, or save the data with AnnData's write_h5ad."
        ) from error
    with file:
        yield file


@dataclass(frozen=True)
class StoredMatrix:
    """A dense array, or a group of `data`, `indices` and `indptr` that is compressed by cells."""

    path: Path
    key: str
    shape: tuple[int, int]

    def __getitem__(self, rows: slice) -> Any:
        with open_store(self.path) as root:
            node = root[self.key]
            if hasattr(node, "shape"):
                return node[rows]
            indptr = node["indptr"][rows.start : rows.stop + 1]
            values = slice(indptr[0], indptr[-1])
            parts = (node["data"][values], node["indices"][values], indptr - indptr[0])
        return sparse.csr_matrix(parts, (len(indptr) - 1, self.shape[1]))
