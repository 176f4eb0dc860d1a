"""One pass over the cells: each group's summed counts, and what gives their sampling variance."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import partial

import numpy as np

from genewinnow.core.arrays import Floats, Ints, kernel
from genewinnow.core.blocks import Block
from genewinnow.core.counts import Counts
from genewinnow.core.errors import InputError

MOST_SUMS = 400_000_000  # groups × genes; each takes 28 bytes while the cells are read


@dataclass(frozen=True)
class GroupSums:
    """With A a cell's count and d its depth: ΣA, ΣA² and ΣAd for each group × gene."""

    counts: Floats
    squares: Floats
    by_depth: Floats
    depth: Floats  # of every input cell; zero for those in no group
    group: Ints

    def overdispersion(self, groups: Ints) -> Floats:
        """Each gene's variance between the cells of a group, over its Poisson variance; at least 1."""
        squares, poisson, _ = self._spread(groups)
        return np.maximum(squares / np.maximum(poisson, 1e-6), 1)

    def excess_variance(self, groups: Ints) -> tuple[Floats, Floats]:
        """The squares beyond Poisson, and the sum of squared means that a dispersion multiplies."""
        squares, poisson, squared_means = self._spread(groups)
        return squares - poisson, squared_means

    def pooled(self, groups: Ints) -> GroupSums:
        """The sums of some groups as one."""
        parts = (self.counts, self.squares, self.by_depth)
        counts, squares, by_depth = (part[groups].sum(axis=0, keepdims=True) for part in parts)
        return GroupSums(counts, squares, by_depth, self.depth, np.isin(self.group, groups) - 1)

    def _spread(self, groups: Ints) -> tuple[Floats, Floats, Floats]:
        """Squared residuals from each group's rate, their mean under Poisson, and the squared means."""
        inside = self.group >= 0
        size = len(self.counts)
        total = np.bincount(self.group[inside], self.depth[inside], size)[groups, None]
        squared = np.bincount(self.group[inside], self.depth[inside] ** 2, size)[groups, None]
        counts = self.counts[groups]
        rate = counts / total
        squared_means, kept = rate**2 * squared, 1 - squared[:, 0] / total[:, 0] ** 2
        residual = self.squares[groups] - 2 * rate * self.by_depth[groups] + squared_means
        return residual.sum(axis=0), kept @ counts, kept @ squared_means

    def fingerprint(self) -> str:
        """A digest of the counts that does not depend on how they are stored or read."""
        digest = hashlib.sha256()
        for part in (self.group.astype(np.int64), self.depth, self.counts.astype(np.float32)):
            digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()


def require_few_sums(n_groups: int, n_genes: int) -> None:
    """Refuse a table of sums that would not fit in memory."""
    if n_groups * n_genes > MOST_SUMS:
        raise InputError(
            f"{n_groups:,} combinations of donor and group × {n_genes:,} genes pass the limit of "
            f"{MOST_SUMS:,} sums. Check --donor and --cell-type, or run some types with --where."
        )


def sum_groups(counts: Counts, group: Ints) -> GroupSums:
    """Sum the cells by group. Cells of group −1 are left out."""
    totals, depth = np.zeros((group.max() + 1, len(counts.genes), 3)), np.zeros(len(group))
    for summary in counts.map_blocks(partial(_summarise, group), np.flatnonzero(group >= 0)):
        if isinstance(summary, Block):
            depth[summary.cells] = _add_block(summary, group[summary.cells], totals)
            continue
        held, sums, cells, depth_of_cells = summary
        for index, row in zip(held, sums, strict=True):
            totals[index] += row
        depth[cells] = depth_of_cells
    return GroupSums(totals[..., 0], totals[..., 1], totals[..., 2], depth, group)


def _summarise(group: Ints, block: Block) -> tuple[Ints, Floats, Ints, Floats] | Block:
    """The sums of the groups that a block holds; or, if they are so many that it is smaller, the block."""
    held, local = np.unique(group[block.cells], return_inverse=True)
    shape = (len(held), block.counts.shape[1], 3)
    if np.prod(shape) > block.counts.nnz:  # a sum and a stored count both take 8 bytes
        return block
    sums = np.zeros(shape)
    return held, sums, block.cells, _add_block(block, local, sums)


def _add_block(block: Block, group: Ints, sums: Floats) -> Floats:
    """Add each cell to its group's sums, and give its depth."""
    matrix, depth = block.counts, np.zeros(len(group))
    _add_cells(matrix.data, matrix.indices, matrix.indptr, group.astype(np.int64), sums, depth)
    return depth


@kernel
def _add_cells(data: Floats, indices: Ints, indptr: Ints, group: Ints, sums: Floats, depth: Floats) -> None:
    for cell in range(len(group)):
        start, stop = np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])
        total = 0.0
        for at in range(start, stop):
            total += data[at]
        depth[cell] = total
        row = sums[group[cell]]
        for at in range(start, stop):
            gene, value = np.uint32(indices[at]), np.float64(data[at])
            row[gene, 0] += value
            row[gene, 1] += value * value
            row[gene, 2] += value * total
