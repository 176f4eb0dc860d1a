"""The cells that a model is fitted on, in tiles of so few cells that their factors stay in the fastest cache.

Within a tile the counts lie gene by gene, so every pass reads them in order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, aligned_zeros, kernel
from genewinnow.cached import cached_property
from genewinnow.counts.counts import Counts
from genewinnow.running.threads import parallel_map, spans

Summary = TypeVar("Summary")

MOST_CELLS = 320  # of a tile: no power of two, at which rows would compete for the same cache lines
_WHOLE_VECTORS = 64
_GENES_PER_SPAN = 1024


@dataclass(frozen=True)
class CountTiles:
    """Counts, cells × genes. `rows` gives each tile's cells.

    A gene's counts in a tile are `values[starts[tile, gene] : starts[tile, gene + 1]]`, and `cells` are their
    places in the tile. The counts of all genes that were not chosen lie after those of the last gene.
    """

    values: Floats
    cells: Ints
    starts: Ints
    rows: tuple[slice, ...]
    cell_totals: Floats

    @classmethod
    def of(cls, counts: sparse.csr_matrix) -> CountTiles:
        """Cut one matrix into tiles."""
        return _tiled([counts.astype(np.float32, copy=False)], np.arange(counts.shape[1]))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows[-1].stop, self.starts.shape[1] - 2

    @cached_property
    def gene_totals(self) -> Floats:
        return self.gene_powers(1)

    @property
    def largest(self) -> float:
        return max(float(self.values[starts[0] : starts[-2]].max(initial=0)) for starts in self.starts)

    def map(self, function: Callable[[Ints, slice], Summary]) -> Iterator[Summary]:
        """Yield the function's result for each tile's starts and rows, in order."""
        return parallel_map(lambda pair: function(*pair), zip(self.starts, self.rows, strict=True))

    def gene_powers(self, power: int) -> Floats:
        """Each gene's sum of a power of its values."""

        def of_tile(starts: Ints, _: slice) -> Floats:
            sums = np.zeros(len(starts) - 1)
            held = np.flatnonzero(np.diff(starts))
            values = self.values[starts[0] : starts[-1]] ** power
            sums[held] = np.add.reduceat(values, starts[held] - starts[0])
            return sums[:-1]

        return sum(self.map(of_tile), np.zeros(1))

    def at(self, cells: Ints, genes: Ints) -> Floats:
        """The counts of some pairs of cell and gene."""
        tile, place = np.divmod(cells, self.rows[0].stop)
        low = self.starts[tile, genes]
        end = self.starts[tile, genes + 1]
        for step in 2 ** np.arange(MOST_CELLS.bit_length())[::-1]:
            low += step * ((low + step < end) & (self.cells.take(low + step, mode="clip") <= place))
        is_held = (low < end) & (self.cells.take(low, mode="clip") == place)
        return self.values.take(low, mode="clip") * is_held

    def cell_sums(self, by_gene: Floats) -> Floats:
        """counts × by_gene, in float32."""
        dense = _in_vectors(by_gene)
        sums = aligned_zeros(self.shape[0], dense.shape[1])
        list(self.map(lambda starts, rows: _scatter(self.values, self.cells, starts, dense, sums[rows])))
        return sums[:, : by_gene.shape[1]]

    def gene_sums(self, by_cell: Floats) -> Floats:
        """countsᵀ × by_cell, in float32."""
        dense = _in_vectors(by_cell)
        sums = aligned_zeros(self.shape[1], dense.shape[1])

        def add(genes: slice) -> None:
            size = self.rows[0].stop
            _gather(self.values, self.cells, self.starts, size, genes.start, dense, sums[genes])

        list(parallel_map(add, spans(len(sums), _GENES_PER_SPAN)))
        return sums[:, : by_cell.shape[1]]


def row_product(counts: sparse.csr_matrix, by_gene: Floats) -> Floats:
    """counts × by_gene in float32, for cells that are not worth sorting. SciPy uses no wide vectors."""
    dense = _in_vectors(by_gene)
    sums = aligned_zeros(counts.shape[0], dense.shape[1])
    _gather(counts.data, counts.indices, counts.indptr[None], 0, 0, dense, sums)
    return sums[:, : by_gene.shape[1]]


def column_product(counts: sparse.csr_matrix, by_cell: Floats) -> Floats:
    """countsᵀ × by_cell, in the same way."""
    dense = _in_vectors(by_cell)
    sums = aligned_zeros(counts.shape[1], dense.shape[1])
    _scatter(counts.data, counts.indices, counts.indptr, dense, sums)
    return sums[:, : by_cell.shape[1]]


def _in_vectors(values: Floats) -> Floats:
    """An aligned copy, with columns of zeros that fill the last vector of each row."""
    n_rows, n_columns = values.shape
    copy = aligned_zeros(n_rows, n_columns + -n_columns % 8)
    copy[:, :n_columns] = values
    return copy


def read_tiles(counts: Counts, cells: Ints, genes: Ints) -> CountTiles:
    """Read some cells and genes. The tiles do not depend on the blocks that they arrive in."""
    return _tiled(list(counts.map_blocks(lambda block: block.counts, cells, "Loading cells to fit")), genes)


def _tile_rows(n_cells: int) -> list[slice]:
    # A small cohort still gets several tiles, so that threads can share it.
    n_tiles = 2 * math.ceil(n_cells / (2 * MOST_CELLS))
    size = _WHOLE_VECTORS * math.ceil(n_cells / (n_tiles * _WHOLE_VECTORS))
    return [slice(first, min(first + size, n_cells)) for first in range(0, n_cells, size)]


def _tiled(pieces: Sequence[sparse.csr_matrix], genes: Ints) -> CountTiles:
    """Sort each tile's counts by gene. The pieces are consecutive cells."""
    firsts = np.cumsum([0, *(piece.shape[0] for piece in pieces)])
    before = np.append(0, np.cumsum(np.concatenate([np.diff(piece.indptr) for piece in pieces])))
    rows = _tile_rows(int(firsts[-1]))
    place = np.full(pieces[0].shape[1], len(genes), np.uint32)
    place[genes] = np.arange(len(genes))
    values = np.empty(before[-1], np.float32)
    cells = np.empty(before[-1], np.uint16)
    totals = np.zeros(firsts[-1])

    def fill(tile: slice) -> Ints:
        ends = np.zeros(len(genes) + 2, np.int64)
        for is_counted in (False, True):
            for number in np.flatnonzero((firsts[:-1] < tile.stop) & (firsts[1:] > tile.start)).tolist():
                piece = pieces[number]
                first = max(tile.start, firsts[number])
                indptr = piece.indptr[first - firsts[number] : tile.stop - firsts[number] + 1]
                source = piece.data, piece.indices, indptr, place
                _sort(*source, is_counted, first - tile.start, ends, values, cells, totals[tile])
            if not is_counted:
                ends = np.append(0, np.cumsum(ends[:-1])) + before[tile.start]
        return np.append(before[tile.start], ends[:-1])

    return CountTiles(values, cells, np.array(list(parallel_map(fill, rows))), tuple(rows), totals)


@kernel
def _sort(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    place: Ints,
    is_counted: bool,
    first: int,
    ends: Ints,
    values: Floats,
    cells: Ints,
    totals: Floats,
) -> None:
    """Half of a counting sort. Each value moves its gene's end on, and in the second half is stored there."""
    for row in range(len(indptr) - 1):
        total = 0.0
        for at in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = place[np.uint32(indices[at])]
            end = ends[gene]
            ends[gene] = end + 1
            if is_counted:
                values[np.uint64(end)] = data[at]
                cells[np.uint64(end)] = first + row
                total += data[at] * (gene < len(ends) - 2)
        totals[first + row] = total


@kernel
def _scatter(values: Floats, places: Ints, starts: Ints, dense: Floats, sums: Floats) -> None:
    """Add each row of `dense`, times each value of that row, to the sums at the value's place."""
    for row in range(len(dense)):
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            value = values[at]
            place = np.uint32(places[at])
            for column in range(sums.shape[1]):
                sums[place, column] += value * dense[row, column]


@kernel
def _gather(
    values: Floats, places: Ints, starts: Ints, tile_size: int, first: int, dense: Floats, sums: Floats
) -> None:
    """Add to each row of `sums` its values times `dense` at their places, for the rows from `first` on.

    It takes four values at a time, as each addition must wait for the one before.
    """
    for tile in range(len(starts)):
        base = np.uint32(tile * tile_size)
        for row in range(len(sums)):
            end = starts[tile, first + row + 1]
            for at in range(starts[tile, first + row], end, 4):
                i = np.uint64(at)
                j = np.uint64(min(at + 1, end - 1))
                k = np.uint64(min(at + 2, end - 1))
                m = np.uint64(min(at + 3, end - 1))
                a = values[i]
                b = values[j] * np.float32(j > i)
                c = values[k] * np.float32(k > j)
                d = values[m] * np.float32(m > k)
                p, q = base + np.uint32(places[i]), base + np.uint32(places[j])
                r, s = base + np.uint32(places[k]), base + np.uint32(places[m])
                for column in range(sums.shape[1]):
                    sums[row, column] += (
                        a * dense[p, column]
                        + b * dense[q, column]
                        + c * dense[r, column]
                        + d * dense[s, column]
                    )
