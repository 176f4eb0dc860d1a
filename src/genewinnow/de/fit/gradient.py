"""The Poisson loss of a tile of cells and its gradients, in one pass that stays in the fastest cache.

At the ranks of a fit, BLAS would spend its time moving the cells × genes means through memory. The loops
take four cells or four columns at a time, so that each value loaded is used four times.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, kernel

_GENES_PER_RUN = (
    448  # whole vectors, but no power of two, at which rows would compete for the same cache lines
)
_ETA_RANGE = (np.float32(-45), np.float32(88))  # clear of subnormal numbers, and of overflow
_LN2 = np.float32(np.log(2))
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(8))


def in_runs(genes: Floats) -> Floats:
    """Genes × columns as runs × columns × genes of a run, padded with zeros."""
    padded = np.pad(genes, ((0, -len(genes) % _GENES_PER_RUN), (0, -genes.shape[1] % 4)))
    runs = _aligned_zeros(len(padded) // _GENES_PER_RUN, padded.shape[1], _GENES_PER_RUN)
    runs[:] = padded.reshape(len(runs), _GENES_PER_RUN, -1).mT
    return runs


def _aligned_zeros(*shape: int) -> Floats:
    """float32 from the start of a cache line. Vectors that straddle two lines take half as long again."""
    size = math.prod(shape)
    spare = np.zeros(size + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(shape)


def from_runs(runs: Floats, shape: tuple[int, ...]) -> Floats:
    """The inverse of `in_runs`."""
    return runs.mT.reshape(-1, runs.shape[1])[: shape[0], : shape[1]]


def loss_and_gradients(
    counts: sparse.csr_matrix, cells: Floats, runs: Floats
) -> tuple[float, Floats, Floats]:
    """Σ(exp η − Aη) for η = cells × genesᵀ and counts A; its gradient by cell, and by gene in runs."""
    n_cells, n_columns = cells.shape
    padded = np.zeros((n_cells + -n_cells % 4, runs.shape[1]), np.float32)
    padded[:n_cells, :n_columns] = cells
    by_cell = np.zeros((len(padded), n_columns), np.float32)
    by_gene = _aligned_zeros(*runs.shape)
    work = _aligned_zeros(4, _GENES_PER_RUN)
    cursor = counts.indptr[:-1].astype(np.uint64)
    ends = counts.indptr[1:].astype(np.uint64)
    loss = _one_pass(
        counts.data, counts.indices, cursor, ends, padded, runs, counts.shape[1], work, by_cell, by_gene
    )
    return loss, by_cell[:n_cells], by_gene


@kernel
def _one_pass(
    data: Floats,
    indices: Ints,
    cursor: Ints,
    ends: Ints,
    cells: Floats,
    runs: Floats,
    n_genes: int,
    work: Floats,
    by_cell: Floats,
    by_gene: Floats,
) -> float:
    loss = 0.0
    size = work.shape[1]
    for run in range(len(runs)):
        genes = runs[run]
        begin = run * size
        width = min(size, n_genes - begin)
        for first in range(0, len(cells), 4):
            for place in range(4):
                cell = first + place
                row = work[place]
                for g in range(size):
                    row[g] = 0
                if cell >= len(ends):
                    continue
                for k in range(0, len(genes), 4):
                    a, b, c, d = cells[cell, k], cells[cell, k + 1], cells[cell, k + 2], cells[cell, k + 3]
                    for g in range(size):
                        row[g] += (
                            a * genes[k, g] + b * genes[k + 1, g] + c * genes[k + 2, g] + d * genes[k + 3, g]
                        )
                start = stop = cursor[cell]
                while stop < ends[cell] and indices[stop] < begin + width:
                    loss -= data[stop] * row[np.uint32(indices[stop] - begin)]
                    stop += np.uint64(1)
                cursor[cell] = stop
                total = np.float32(0)
                for g in range(width):
                    # The library's exp takes one value at a time. This is 2ⁿ times a series in the rest.
                    eta = min(max(row[g], _ETA_RANGE[0]), _ETA_RANGE[1])
                    whole = np.rint(eta * (np.float32(1) / _LN2))
                    rest = eta - whole * _LN2
                    mean = _SERIES[4] + rest * (_SERIES[5] + rest * (_SERIES[6] + rest * _SERIES[7]))
                    mean = _SERIES[0] + rest * (
                        _SERIES[1] + rest * (_SERIES[2] + rest * (_SERIES[3] + rest * mean))
                    )
                    mean *= np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)
                    row[g] = mean
                    total += mean
                loss += np.float64(total)
                for at in range(start, stop):
                    row[np.uint32(indices[at] - begin)] -= data[at]
            for k in range(by_cell.shape[1]):
                a, b, c, d = cells[first, k], cells[first + 1, k], cells[first + 2, k], cells[first + 3, k]
                of_a = of_b = of_c = of_d = np.float32(0)
                for g in range(size):
                    of_a += work[0, g] * genes[k, g]
                    of_b += work[1, g] * genes[k, g]
                    of_c += work[2, g] * genes[k, g]
                    of_d += work[3, g] * genes[k, g]
                    by_gene[run, k, g] += a * work[0, g] + b * work[1, g] + c * work[2, g] + d * work[3, g]
                by_cell[first, k] += of_a
                by_cell[first + 1, k] += of_b
                by_cell[first + 2, k] += of_c
                by_cell[first + 3, k] += of_d
    return loss
