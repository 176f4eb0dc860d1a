"""Several matrices read as one, and which of them are kept in memory."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np
from scipy import sparse

from genewinnow.arrays import Ints
from genewinnow.cached import cached_property
from genewinnow.counts.blocks import read_rows, rows_as_stored
from genewinnow.errors import InputError
from genewinnow.io.cells import stored
from genewinnow.io.cells.stored import StoredMatrix, open_store, stays_on_disk
from genewinnow.io.sources import reading


@dataclass(frozen=True)
class Part:
    """Some `rows` of a matrix, and the place of each of its `columns`, or −1. None means all, as they are."""

    matrix: Any
    rows: Ints | None = None
    columns: Ints | None = None

    def __len__(self) -> int:
        return int(self.matrix.shape[0]) if self.rows is None else len(self.rows)

    def read(self, start: int, stop: int, width: int) -> sparse.csr_matrix:
        # A copy is needed only to renumber the genes.
        read = rows_as_stored if self.columns is None else read_rows
        if self.rows is None:
            block = read(self.matrix, start, stop)
        else:
            rows = self.rows[start:stop]
            block = read(self.matrix, int(rows[0]), int(rows[-1]) + 1)[rows - rows[0]]
        indices = block.indices
        if self.columns is not None:
            indices = self.columns[indices]
            block.data[indices < 0] = 0
            indices = np.maximum(indices, 0)
        return sparse.csr_matrix((block.data, indices, block.indptr), (stop - start, width))


@dataclass(frozen=True)
class StackedMatrix:
    """The cells of several parts, one below the other."""

    parts: tuple[Part, ...]
    shape: tuple[int, int]

    @property
    def is_stored(self) -> bool:
        """Whether another process can read every part from its file."""
        return all(_is_stored(part.matrix) for part in self.parts)

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *map(len, self.parts)])

    def __getitem__(self, rows: slice) -> sparse.csr_matrix:
        start, stop, _ = rows.indices(self.shape[0])
        edges = np.clip(self._starts, start, max(start, stop))
        first, last = edges[:-1] - self._starts[:-1], edges[1:] - self._starts[:-1]
        blocks = [
            self.parts[at].read(int(first[at]), int(last[at]), self.shape[1])
            for at in np.flatnonzero(np.diff(edges))
        ]
        if len(blocks) == 1:
            return blocks[0]
        return sparse.vstack([sparse.csr_matrix((0, self.shape[1]), dtype=np.float32), *blocks], format="csr")


def _is_stored(matrix: Any) -> bool:
    return bool(getattr(matrix, "is_stored", False))


class _Temporary(StoredMatrix):
    """In this machine's temporary folder, which a cluster's workers may not see."""

    is_stored = False


def take_rows(matrix: Any, rows: Ints) -> Any:
    """Some of a matrix's rows, in rising order. One on disk stays there."""
    if sparse.issparse(matrix) or isinstance(matrix, np.ndarray):
        return matrix[rows]
    return StackedMatrix((Part(matrix, rows),), (len(rows), matrix.shape[1]))


def genes_per_cell(matrix: Any) -> Ints:
    """How many values each row stores, which a sparse matrix knows without reading them."""
    if isinstance(matrix, StackedMatrix):
        sizes = [(genes_per_cell(part.matrix), part.rows) for part in matrix.parts]
        return np.concatenate([counts if rows is None else counts[rows] for counts, rows in sizes])
    if isinstance(matrix, StoredMatrix):
        with open_store(matrix.path) as root:
            if not hasattr(node := root[matrix.key], "shape"):
                return np.diff(node["indptr"][:].astype(np.int64))
    return np.diff(matrix.indptr) if sparse.issparse(matrix) else np.full(matrix.shape[0], matrix.shape[1])


def loaded(matrix: Any) -> Any:
    """A matrix on disk, read once and for all."""
    if isinstance(matrix, StoredMatrix):
        with reading(matrix.path):
            return matrix[0 : matrix.shape[0]]
    return matrix[:] if _is_stored(matrix) else matrix


@dataclass
class PartStore:
    """Collects parts. Once they are large together, those that were parsed into memory move to a folder."""

    parts: list[Part] = field(default_factory=list)
    n_values: int = 0
    _parsed: list[int] = field(default_factory=list)
    _folder: TemporaryDirectory[str] | None = None

    def add(self, part: Part, is_from_file: bool) -> None:
        if is_from_file and not _is_stored(part.matrix):
            self._parsed.append(len(self.parts))
        self.parts.append(part)
        self.n_values += int(genes_per_cell(part.matrix).sum())
        while self._parsed and self.n_values > stored.MOST_VALUES_IN_MEMORY:
            at = self._parsed.pop()
            self.parts[at] = replace(self.parts[at], matrix=self._store(self.parts[at].matrix, f"{at}.h5"))

    def _store(self, matrix: Any, name: str) -> StoredMatrix:
        values = sparse.csr_matrix(matrix)
        try:
            self._folder = self._folder or TemporaryDirectory(prefix="genewinnow-")
            path = Path(self._folder.name) / name
            with h5py.File(path, "w") as file:
                for key in ("data", "indices", "indptr"):
                    file[f"X/{key}"] = getattr(values, key)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"The counts cannot be put in a temporary folder ({error}). Set TMPDIR to one with room."
            ) from error
        return _Temporary(path, "X", values.shape)

    def stack(self, n_genes: int) -> StackedMatrix:
        parts = self.parts
        if not stays_on_disk(self.n_values):
            parts = [replace(part, matrix=loaded(part.matrix)) for part in parts]
        return StackedMatrix(tuple(parts), (sum(map(len, parts)), n_genes))

    def close(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()
