"""The one view of the cells that every analysis uses: validated CSR blocks of raw counts."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.core.arrays import Ints, Mask
from genewinnow.core.errors import InputError
from genewinnow.core.parallel import parallel_map, spans
from genewinnow.core.progress import step

Summary = TypeVar("Summary")


@dataclass(frozen=True)
class Block:
    """Some cells' counts (float32 CSR, sorted, no stored zeros), and their rows in the input."""

    counts: sparse.csr_matrix
    cells: Ints


@dataclass(frozen=True)
class Counts:
    """Raw counts, cells × genes, in memory or on disk.

    `matrix` is anything that slices by rows. Features where `is_gene` is false keep their column
    and read as zero. `name` is 'X', 'raw' or the layer that the counts were found in.
    """

    matrix: Any
    obs: pd.DataFrame
    genes: pd.Index
    is_gene: Mask
    name: str = "X"
    notes: tuple[str, ...] = ()
    var: pd.DataFrame = field(default_factory=pd.DataFrame)
    block_size: int = 1024

    def map_blocks(
        self, function: Callable[[Block], Summary], cells: Ints | None = None, label: str = "Reading cells"
    ) -> Iterator[Summary]:
        """Yield the function's result for each block that holds any of `cells` (sorted), in order."""
        chosen = np.arange(len(self.obs)) if cells is None else cells
        pieces = [
            chosen[np.searchsorted(chosen, span.start) : np.searchsorted(chosen, span.stop)]
            for span in spans(len(self.obs), self.block_size)
        ]
        pieces = [piece for piece in pieces if len(piece)]
        with step(label, len(pieces)) as advance:
            for summary in parallel_map(lambda piece: function(self._read(piece)), pieces):
                advance()
                yield summary

    def _read(self, cells: Ints) -> Block:
        block = read_rows(self.matrix, int(cells[0]), int(cells[-1]) + 1)
        if block.shape[0] > len(cells):
            block = block[cells - cells[0]]
        if not self.is_gene.all():
            block.data[~self.is_gene[block.indices]] = 0
        if block.nnz:
            lowest = block.data.min()
            if not (lowest >= 0 and np.isfinite(block.data.max())):
                raise self._bad_value(block, cells)
            if lowest == 0:
                block.eliminate_zeros()
        return Block(block, cells)

    def _bad_value(self, block: sparse.csr_matrix, cells: Ints) -> InputError:
        at = int(np.argmin(np.isfinite(block.data) & (block.data >= 0)))
        value = block.data[at]
        kind = "missing" if np.isnan(value) else "infinite" if np.isinf(value) else f"negative ({value:g})"
        cell = self.obs.index[cells[np.searchsorted(block.indptr, at, side="right") - 1]]
        return InputError(
            f"The count of gene '{self.genes[block.indices[at]]}' in cell '{cell}' is {kind}. "
            "Counts must be finite and not negative: correct it, or name the raw counts with --layer."
        )


def digest_names(names: pd.Index) -> str:
    """A short stand-in for the cells' names and their order."""
    return hashlib.sha256("\n".join(map(str, names.tolist())).encode()).hexdigest()


def read_rows(matrix: Any, start: int, stop: int) -> sparse.csr_matrix:
    """Copy consecutive rows of a dense, sparse, on-disk or lazy matrix into canonical float32 CSR."""
    if sparse.issparse(matrix) and matrix.format == "csr":
        first, last = matrix.indptr[start], matrix.indptr[stop]
        parts = (
            matrix.data[first:last].astype(np.float32),
            matrix.indices[first:last].copy(),
            matrix.indptr[start : stop + 1] - first,
        )
        block = sparse.csr_matrix(parts, (stop - start, matrix.shape[1]))
    else:
        try:
            rows = matrix[start:stop]
            rows = rows.compute() if hasattr(rows, "compute") else rows
        except OSError as error:
            raise InputError(f"The counts cannot be read ({error}). Copy or save the file again.") from error
        if sparse.issparse(rows):
            rows = rows.tocsr()
            parts = (rows.data.astype(np.float32), rows.indices.copy(), rows.indptr.copy())
            block = sparse.csr_matrix(parts, rows.shape)
        else:
            block = sparse.csr_matrix(np.asarray(rows, dtype=np.float32))
    # Kernels index by these without bounds checks.
    if block.nnz and not (block.indices.min() >= 0 and block.indices.max() < block.shape[1]):
        raise InputError("The count matrix is damaged: it names genes that do not exist. Save it again.")
    block.sum_duplicates()
    return block
