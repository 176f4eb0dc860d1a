"""One pass over the cells: each group's summed counts, and what gives their sampling variance."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from genewinnow.core.arrays import Floats, Ints, kernel
from genewinnow.core.counts import Block, Counts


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
        inside = self.group >= 0
        size = len(self.counts)
        total = np.bincount(self.group[inside], self.depth[inside], size)[groups, None]
        squared = np.bincount(self.group[inside], self.depth[inside] ** 2, size)[groups, None]
        counts = self.counts[groups]
        rate = counts / total
        residual = self.squares[groups] - 2 * rate * self.by_depth[groups] + rate**2 * squared
        expected = (counts * (1 - squared / total**2)).sum(axis=0)
        return np.maximum(residual.sum(axis=0) / np.maximum(expected, 1e-6), 1)

    def fingerprint(self) -> str:
        """A digest of the counts that does not depend on how they are stored or read."""
        digest = hashlib.sha256()
        for part in (self.group.astype(np.int64), self.depth, self.counts.astype(np.float32)):
            digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()


def sum_groups(counts: Counts, group: Ints) -> GroupSums:
    """Sum the cells by group. Cells of group −1 are left out."""
    n_genes = len(counts.genes)

    def summarise(block: Block) -> tuple[Ints, Floats, Ints, Floats]:
        held, local = np.unique(group[block.cells], return_inverse=True)
        sums, depth = np.zeros((len(held), n_genes, 3)), np.zeros(len(local))
        _add_cells(block.counts.data, block.counts.indices, block.counts.indptr, local, sums, depth)
        return held, sums, block.cells, depth

    totals, depth = np.zeros((group.max() + 1, n_genes, 3)), np.zeros(len(group))
    for held, sums, cells, block_depth in counts.map_blocks(summarise, np.flatnonzero(group >= 0)):
        for index, row in zip(held, sums, strict=True):
            totals[index] += row
        depth[cells] = block_depth
    return GroupSums(totals[..., 0], totals[..., 1], totals[..., 2], depth, group)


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
