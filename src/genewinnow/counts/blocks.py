"""Reading some cells of any matrix as one kind of block."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask, kernel
from genewinnow.errors import InputError

_DENSE_ROWS = 1024
_PROBES = 4
ROWS_PER_PROBE = 50
_EXACT_BELOW = 2**24  # in float32
_SCATTERED_SHARE = 0.25  # of a stretch of cells; for more, reading all of it is quicker
_DAMAGED = "The count matrix is damaged: it names genes or values that do not exist. Save it again."


@dataclass(frozen=True)
class Block:
    """Some cells' counts (CSR of floats, sorted, no stored zeros), and their rows in the input.

    The counts may share memory with the input, and must not be changed.
    """

    counts: sparse.csr_matrix
    cells: Ints

    def dense(self, column: Ints, width: int, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Cells × columns, with each gene added to its `column` or to none (−1); and the cells' totals."""
        matrix = self.counts
        genes = np.flatnonzero(column >= 0)
        values = np.zeros((len(self.cells), width), np.float32)
        gather(matrix, np.arange(len(self.cells)), genes, column[genes], values)
        totals = np.zeros(len(self.cells))
        weights = np.ones(len(column)) if weights is None else weights.astype(float)
        _weigh(matrix.data, matrix.indices, matrix.indptr, weights, totals)
        return values, totals


def gather(matrix: sparse.csr_matrix, rows: Ints, genes: Ints, columns: Ints, out: Floats) -> None:
    """Add some rows of a block's counts to the rows of `out`, each of the `genes` to its column."""
    places = rows.astype(np.int64), genes.astype(np.uint32), columns.astype(np.uint32)
    whole = np.zeros(matrix.shape[1], np.float32)
    _gather(matrix.data, matrix.indices, matrix.indptr, *places, whole, out)


class BadValueError(Exception):
    """The cell, gene and value of what is not a count. Only `Counts` knows their names."""


def read_block(matrix: Any, is_gene: Mask, cells: Ints, precision: type = np.float32) -> Block:
    """Read and check some cells (sorted). Features that are not genes read as zero."""
    start = int(cells[0])
    stop = int(cells[-1]) + 1
    rows = None
    if hasattr(matrix, "scattered_rows") and len(cells) < _SCATTERED_SHARE * (stop - start):
        with _reading():
            rows = matrix.scattered_rows(cells)
    if rows is None:
        rows = rows_as_stored(matrix, start, stop)
    if rows.shape[0] > len(cells):
        rows = rows[cells - cells[0]]
    rows.data = rows.data.astype(precision, copy=False)
    if is_gene.all() and _is_tidy(rows.data, rows.indices, rows.indptr, len(is_gene)):
        return Block(rows, cells)
    rows = _canonical(rows, precision)
    rows.data[~is_gene[rows.indices]] = 0
    is_count = np.isfinite(rows.data) & (rows.data >= 0)
    if not is_count.all():
        at = int(np.argmin(is_count))
        cell = cells[np.searchsorted(rows.indptr, at, side="right") - 1]
        raise BadValueError(int(cell), int(rows.indices[at]), float(rows.data[at]))
    rows.eliminate_zeros()
    return Block(rows, cells)


def read_rows(matrix: Any, start: int, stop: int, precision: type = np.float32) -> sparse.csr_matrix:
    """Copy consecutive rows of a dense, sparse, on-disk or lazy matrix into canonical CSR."""
    return _canonical(rows_as_stored(matrix, start, stop), precision)


def read_dense(matrix: Any, start: int, stop: int) -> Floats:
    """Consecutive rows of any matrix as an array, which may share the input's memory."""
    if isinstance(matrix, np.ndarray):
        return as_floats(matrix[start:stop])
    rows = rows_as_stored(matrix, start, stop)
    _require_known_genes(rows)
    return rows.toarray()


def probe_rows(matrix: Any) -> sparse.csr_matrix:
    """A few runs of rows from all over a matrix, each row once."""
    n_rows = matrix.shape[0]
    if n_rows <= _PROBES * ROWS_PER_PROBE:
        return read_runs(matrix, np.zeros(1, int), n_rows)
    return read_runs(matrix, np.linspace(0, n_rows - ROWS_PER_PROBE, _PROBES).astype(int), ROWS_PER_PROBE)


def read_runs(matrix: Any, starts: Ints, size: int) -> sparse.csr_matrix:
    """Runs of `size` rows, to look at. Values that are not finite read as zero."""
    with _reading():
        if _is_csr(matrix):
            parts = matrix.data, matrix.indices, matrix.indptr
            rows = cut_runs(parts, matrix.shape[1], starts, size, _stretches)
        elif hasattr(matrix, "runs"):
            rows = matrix.runs(starts, size)
        else:
            rows = sparse.vstack(
                [rows_as_stored(matrix, start, start + size) for start in starts], format="csr"
            )
    rows = _canonical(rows)
    rows.data[~np.isfinite(rows.data)] = 0  # reported by cell and gene when the block is read
    rows.eliminate_zeros()
    return rows


def cut_runs(
    parts: Sequence[Any], width: int, starts: Ints, size: int, read: Callable[[Any, Ints], np.ndarray]
) -> sparse.csr_matrix:
    """Runs of rows from `data`, `indices` and `indptr`. `read` joins a vector's stretches between edges."""
    data, indices, indptr = parts
    first = int(starts.min())
    pointers = indptr[first : int(starts.max()) + size + 1][starts[:, None] - first + np.arange(size + 1)]
    pointers = pointers.astype(np.int64)
    if (np.diff(pointers) < 0).any():
        raise InputError(_DAMAGED)
    edges = pointers[:, [0, -1]]
    arrays = as_floats(read(data, edges)), read(indices, edges), np.append(0, np.cumsum(np.diff(pointers)))
    return sparse.csr_matrix(arrays, (len(starts) * size, width))


def _stretches(values: np.ndarray, edges: Ints) -> np.ndarray:
    return np.concatenate([values[start:stop] for start, stop in edges.tolist()])


def _is_csr(matrix: Any) -> bool:
    return bool(sparse.issparse(matrix) and matrix.format == "csr")


def as_floats(values: Any) -> Floats:
    """float32, unless that would round a count, as it does the largest of a deep bulk library."""
    values = np.asarray(values)
    narrow = values.astype(np.float32, copy=False)
    is_exact = narrow is values or not narrow.max(initial=0) >= _EXACT_BELOW
    return narrow if is_exact else values.astype(np.float64, copy=False)


def compress(dense: Any, start: int, stop: int) -> sparse.csr_matrix:
    """Consecutive rows of a dense array, in memory or on disk, as CSR. Few are held dense at a time."""
    parts = []
    for first in range(start, stop, _DENSE_ROWS):
        values = as_floats(dense[first : min(first + _DENSE_ROWS, stop)])
        at = np.flatnonzero(values != 0)
        data = values.ravel().take(at)
        edges = np.arange(len(values) + 1) * values.shape[1]
        indptr = np.searchsorted(at, edges)
        at -= np.repeat(edges[:-1], np.diff(indptr))
        parts.append(sparse.csr_matrix((data, at, indptr), values.shape))
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")


def rows_as_stored(matrix: Any, start: int, stop: int) -> sparse.csr_matrix:
    """Consecutive rows as a new CSR object, whose arrays may be the input's and are not yet checked."""
    with _reading():
        if _is_csr(matrix):
            first, last = matrix.indptr[start], matrix.indptr[stop]
            parts = (
                _own_view(as_floats(matrix.data[first:last])),
                _own_view(matrix.indices[first:last]),
                matrix.indptr[start : stop + 1] - first,
            )
            rows = sparse.csr_matrix(parts, (stop - start, matrix.shape[1]))
        elif isinstance(matrix, np.ndarray):
            rows = compress(matrix, start, stop)
        else:
            rows = matrix[start:stop]
            rows = rows.compute() if hasattr(rows, "compute") else rows
            rows = sparse.csr_matrix(rows) if sparse.issparse(rows) else compress(rows, 0, stop - start)
    if (np.diff(rows.indptr) < 0).any():
        raise InputError(_DAMAGED)
    return rows


def _own_view(part: np.ndarray) -> np.ndarray:
    """The same memory as an array of its own. SciPy copies what it sees to be a small part of another."""
    return np.asarray(np.ascontiguousarray(part).data)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"The counts cannot be read ({error}). Copy or save the file again.") from error


def _require_known_genes(rows: sparse.csr_matrix) -> None:
    """Kernels, and SciPy's own, index by these without bounds checks."""
    if rows.nnz and not (rows.indices.min() >= 0 and rows.indices.max() < rows.shape[1]):
        raise InputError(_DAMAGED)


def _canonical(rows: sparse.csr_matrix, precision: type = np.float32) -> sparse.csr_matrix:
    """A copy with sorted genes, each once."""
    _require_known_genes(rows)
    rows = sparse.csr_matrix(
        (rows.data.astype(precision), rows.indices.copy(), rows.indptr.copy()), rows.shape
    )
    if not rows.has_sorted_indices:
        rows = rows.tocsc().tocsr()  # sorts in linear time
    rows.sum_duplicates()
    return rows


@kernel
def _is_tidy(data: Floats, indices: Ints, indptr: Ints, n_genes: int) -> bool:
    """Whether all values are positive and finite, and each cell's genes exist and rise."""
    faults = 0
    for at in range(len(data)):
        faults += not (0 < data[at] < np.inf)
    for cell in range(len(indptr) - 1):
        genes = indices[indptr[cell] : indptr[cell + 1]]
        if len(genes):
            faults += genes[0] < 0 or genes[-1] >= n_genes
            later = genes[1:]
            for at in range(len(later)):
                faults += later[at] <= genes[at]
    return faults == 0


@kernel
def _gather(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    rows: Ints,
    genes: Ints,
    columns: Ints,
    whole: Floats,
    out: Floats,
) -> None:
    """By way of the `whole` row, as asking of each value whether it is wanted takes three times as long."""
    for row in range(len(rows)):
        start, stop = np.uint64(indptr[rows[row]]), np.uint64(indptr[rows[row] + 1])
        for at in range(start, stop):
            whole[np.uint32(indices[at])] = data[at]
        for at in range(len(genes)):
            out[row, columns[at]] += whole[genes[at]]
        for at in range(len(whole)):
            whole[at] = 0


@kernel
def _weigh(data: Floats, indices: Ints, indptr: Ints, weights: Floats, totals: Floats) -> None:
    for cell in range(len(totals)):
        total = 0.0
        for at in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            total += data[at] * weights[np.uint32(indices[at])]
        totals[cell] = total
