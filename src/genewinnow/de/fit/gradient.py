"""The Poisson loss of a tile of cells and its gradients, in one pass that stays in the fastest cache.

At the ranks of a fit, BLAS would spend its time moving the cells × genes means through memory. The loops
take four genes at a time, so that each value loaded is used four times.
"""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats, Ints, aligned_zeros, kernel
from genewinnow.de.fit.tiles import MOST_CELLS, CountTiles
from genewinnow.elementary import exp32


def loss_and_gradients(tiles: CountTiles, cells: Floats, genes: Floats) -> tuple[float, Floats, Floats]:
    """Σ(exp η − Aη) for η = cells × genesᵀ and counts A; its gradient by cell, and by gene."""
    n_genes, n_columns = genes.shape
    padded = np.zeros((n_genes + -n_genes % 4, n_columns + -n_columns % 3), np.float32)
    padded[:n_genes, :n_columns] = genes
    by_cell = np.empty(cells.shape, np.float32)

    def of_tile(starts: Ints, rows: slice) -> tuple[float, Floats]:
        size = rows.stop - rows.start
        own, of_cells = aligned_zeros(2, padded.shape[1], MOST_CELLS)
        own[:n_columns, :size] = cells[rows].T
        of_genes = np.empty((len(padded), n_columns), np.float32)
        work = aligned_zeros(5, MOST_CELLS)
        loss = _one_pass(tiles.values, tiles.cells, starts, size, own, padded, work, of_cells, of_genes)
        by_cell[rows] = of_cells[:n_columns, :size].T
        return loss, of_genes

    loss = 0.0
    by_gene = np.zeros(genes.shape, np.float32)
    for part, of_genes in tiles.map(of_tile):
        loss += part
        by_gene += of_genes[:n_genes]
    return loss, by_cell, by_gene


@kernel
def _one_pass(
    values: Floats,
    places: Ints,
    starts: Ints,
    size: int,
    cells: Floats,
    genes: Floats,
    work: Floats,
    by_cell: Floats,
    by_gene: Floats,
) -> float:
    """Four rows of `work` hold four genes' η and then their residuals. The fifth holds one gene's counts."""
    loss = 0.0
    for first in range(0, len(genes), 4):
        for row in range(4):
            gene = first + row
            for i in range(size):
                work[row, i] = 0
            if gene >= len(starts) - 2:
                continue
            for at in range(np.uint64(starts[gene]), np.uint64(starts[gene + 1])):
                work[4, places[at]] = values[at]
            for k in range(0, len(cells), 3):
                a, b, c = genes[gene, k], genes[gene, k + 1], genes[gene, k + 2]
                for i in range(size):
                    work[row, i] += a * cells[k, i] + b * cells[k + 1, i] + c * cells[k + 2, i]
            total = np.float32(0)
            for i in range(size):
                mean = exp32(work[row, i])
                total += mean - work[4, i] * work[row, i]
                work[row, i] = mean - work[4, i]
                work[4, i] = 0
            loss += np.float64(total)
        for k in range(by_gene.shape[1]):
            a, b, c, d = genes[first, k], genes[first + 1, k], genes[first + 2, k], genes[first + 3, k]
            of_a = of_b = of_c = of_d = np.float32(0)
            for i in range(size):
                of_a += work[0, i] * cells[k, i]
                of_b += work[1, i] * cells[k, i]
                of_c += work[2, i] * cells[k, i]
                of_d += work[3, i] * cells[k, i]
                by_cell[k, i] += a * work[0, i] + b * work[1, i] + c * work[2, i] + d * work[3, i]
            by_gene[first, k] = of_a
            by_gene[first + 1, k] = of_b
            by_gene[first + 2, k] = of_c
            by_gene[first + 3, k] = of_d
    return loss
