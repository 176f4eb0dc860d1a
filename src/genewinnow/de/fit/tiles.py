"""The cells that a model is fitted on, held as CSR tiles small enough to expand in cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.running.threads import parallel_map, spans

Summary = TypeVar("Summary")

_VALUES_PER_TILE = 1_500_000


@dataclass(frozen=True)
class CountTiles:
    """Counts, cells × genes, cut by rows. `rows` gives each tile's place."""

    tiles: tuple[sparse.csr_matrix, ...]
    rows: tuple[slice, ...]

    @classmethod
    def of(cls, counts: sparse.csr_matrix) -> CountTiles:
        """Cut one matrix into tiles."""
        rows = _tile_rows(*counts.shape)
        return cls(tuple(counts[span].astype(np.float32, copy=False) for span in rows), tuple(rows))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows[-1].stop, self.tiles[0].shape[1]

    @cached_property
    def cell_totals(self) -> Floats:
        return np.concatenate([tile @ np.ones(self.shape[1], np.float32) for tile in self.tiles]).astype(
            float
        )

    @cached_property
    def gene_totals(self) -> Floats:
        totals = np.zeros(self.shape[1])
        for tile in self.tiles:
            totals += np.ones(tile.shape[0], np.float32) @ tile
        return totals

    def map(self, function: Callable[[sparse.csr_matrix, slice], Summary]) -> Iterator[Summary]:
        """Yield the function's result for each tile and its rows, in order."""
        return parallel_map(lambda pair: function(*pair), zip(self.tiles, self.rows, strict=True))

    def columns(self, genes: slice) -> Floats:
        """Some neighbouring genes' counts as a dense array, genes × cells."""
        dense = np.zeros((genes.stop - genes.start, self.shape[0]), np.float32)
        for tile, rows in zip(self.tiles, self.rows, strict=True):
            _copy_columns(tile.data, tile.indices, tile.indptr, genes.start, rows.start, dense)
        return dense


def _tile_rows(n_cells: int, n_genes: int) -> list[slice]:
    # A small cohort still gets several tiles, so that threads can share it.
    return spans(n_cells, max(min(_VALUES_PER_TILE // n_genes, -(-n_cells // 8)), 96))


def select_genes(block: Block, genes: Ints) -> sparse.csr_matrix:
    """A block's counts of the given genes (sorted)."""
    return block.counts if len(genes) == block.counts.shape[1] else block.counts[:, genes]


def read_tiles(counts: Counts, cells: Ints, genes: Ints) -> CountTiles:
    """Read some cells and genes. The tiles do not depend on the blocks that they arrive in."""
    rows = _tile_rows(len(cells), len(genes))
    tiles: list[sparse.csr_matrix] = []
    pending: list[sparse.csr_matrix] = []
    seen = 0
    for piece in counts.map_blocks(lambda block: select_genes(block, genes), cells, "Loading cells to fit"):
        first = seen
        while seen < first + piece.shape[0]:
            stop = min(rows[len(tiles)].stop, first + piece.shape[0])
            pending.append(piece[seen - first : stop - first])
            seen = stop
            if seen == rows[len(tiles)].stop:
                tiles.append(pending[0] if len(pending) == 1 else sparse.vstack(pending, format="csr"))
                pending = []
    return CountTiles(tuple(tiles), tuple(rows))


def cell_sums(tile: sparse.csr_matrix, by_gene: Floats) -> Floats:
    """tile × by_gene in float32. SciPy's product uses no wide vectors."""
    return _product(tile, by_gene, False)


def gene_sums(tile: sparse.csr_matrix, by_cell: Floats) -> Floats:
    """tileᵀ × by_cell, in the same way."""
    return _product(tile, by_cell, True)


def _product(tile: sparse.csr_matrix, dense: Floats, is_by_gene: bool) -> Floats:
    sums = np.zeros((tile.shape[is_by_gene], dense.shape[1]), np.float32)
    _multiply(tile.data, tile.indices, tile.indptr, np.ascontiguousarray(dense, np.float32), is_by_gene, sums)
    return sums


@kernel
def _multiply(
    data: Floats, indices: Ints, indptr: Ints, dense: Floats, is_by_gene: bool, sums: Floats
) -> None:
    for cell in range(np.uint64(len(indptr) - 1)):
        for at in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            value = data[at]
            gene = np.uint64(indices[at])
            target = gene if is_by_gene else cell
            source = cell if is_by_gene else gene
            for column in range(sums.shape[1]):
                sums[target, column] += value * dense[source, column]


@kernel
def _copy_columns(data: Floats, indices: Ints, indptr: Ints, gene: int, cell: int, out: Floats) -> None:
    for row in range(len(indptr) - 1):
        at = indptr[row]
        stop = indptr[row + 1]
        high = stop
        while at < high:
            middle = (at + high) // 2
            if indices[middle] < gene:
                at = middle + 1
            else:
                high = middle
        while at < stop and indices[at] < gene + out.shape[0]:
            out[indices[at] - gene, cell + row] = data[at]
            at += 1
