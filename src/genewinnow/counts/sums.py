"""One pass over the cells: each group's summed counts, and what gives their sampling variance."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.errors import InputError, option
from genewinnow.running.threads import parallel_map, spans

MOST_SUMS = 400_000_000  # groups × genes; each takes 12 bytes while the cells are read, or 24 if it is exact
_MOST_EXACT_SUMS = 30_000_000  # more are held as precisely as the counts themselves
_SUMS_PER_CHUNK = 400_000

_Summary = tuple[Ints, Floats, Ints, Floats]  # groups and their sums, cells and their depths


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

    @cached_property
    def depth_moments(self) -> Floats:
        """Each group's Σd and Σd²."""
        inside = self.group >= 0
        group = self.group[inside]
        depth = self.depth[inside]
        size = len(self.counts)
        return np.array([np.bincount(group, depth**power, size) for power in (1, 2)])

    def totals(self, groups: Ints, label: Ints | None = None) -> Floats:
        """The counts of some groups as one row, or as a row for each of their labels."""
        return _add_rows(self.counts, groups, label)

    def pooled(self, groups: Ints) -> GroupSums:
        """The sums of some groups as one."""
        parts = (self.counts, self.squares, self.by_depth)
        counts, squares, by_depth = (_add_rows(part, groups) for part in parts)
        return GroupSums(counts, squares, by_depth, self.depth, np.isin(self.group, groups) - 1)

    def within(self, group: Ints) -> GroupSums | None:
        """These sums for the cells of `group`, still numbered as here; None unless its groups are ours."""
        inside = group >= 0
        pairs = np.unique(self.group[inside].astype(np.int64) * (group.max() + 1) + group[inside])
        ours, theirs = np.divmod(pairs, group.max() + 1)
        is_one_to_one = len(pairs) == len(np.unique(ours)) == len(np.unique(theirs))
        if not is_one_to_one or ours[0] < 0 or np.isin(self.group[~inside], ours).any():
            return None
        return replace(self, depth=self.depth * inside, group=np.where(inside, self.group, -1))

    def _spread(self, groups: Ints) -> Floats:
        """Squared residuals from each group's rate, their mean under Poisson, and the squared means."""

        def on_some(span: slice) -> Floats:
            members = groups[span]
            counts = self.counts[members].astype(float, copy=False)
            total, squared = self.depth_moments[:, members]
            shared = squared / total**2
            squared_counts = counts**2
            crossed = (2 / total) @ (counts * self.by_depth[members])
            residual = self.squares[members].sum(axis=0, dtype=float) - crossed + shared @ squared_counts
            return np.array([residual, (1 - shared) @ counts, (shared * (1 - shared)) @ squared_counts])

        chunks = spans(len(groups), _SUMS_PER_CHUNK // self.counts.shape[1] + 1)
        return sum(parallel_map(on_some, chunks), np.zeros(1))

    def fingerprint(self) -> str:
        """A digest of the counts that does not depend on how they are stored or read."""
        digest = hashlib.sha256(self.group.astype(np.int64).data)
        digest.update(self.depth.data)
        for row in self.counts:
            digest.update(row.astype(np.float32).data)
        return digest.hexdigest()


def _add_rows(table: Floats, rows: Ints, label: Ints | None = None) -> Floats:
    """A row at a time, since a copy of the rows could be as large as the table."""
    label = np.zeros(len(rows), int) if label is None else label
    totals = np.zeros((label.max(initial=0) + 1, table.shape[1]))
    for row, target in zip(rows, label, strict=True):
        totals[target] += table[row]
    return totals


def require_few_sums(n_groups: int, n_genes: int) -> None:
    """Refuse a table of sums that would not fit in memory."""
    if n_groups * n_genes > MOST_SUMS:
        raise InputError(
            f"{n_groups:,} combinations of donor and group × {n_genes:,} genes pass the limit of "
            f"{MOST_SUMS:,} sums. Check {option('donor')} and {option('cell_type')}, "
            f"or run some types with {option('where')}."
        )


def sum_groups(counts: Counts, group: Ints) -> GroupSums:
    """Sum the cells by group. Cells of group −1 are left out."""
    summaries = counts.map_blocks(partial(_summarise, group), np.flatnonzero(group >= 0))
    return sum_blocks(summaries, group, len(counts.genes), counts.precision)


def sum_blocks(
    summaries: Iterable[_Summary | Block], group: Ints, n_genes: int, precision: type = float
) -> GroupSums:
    """Add up blocks that have been read, or their summaries."""
    shape = (group.max() + 1, n_genes)
    # Apart, so that the counts can outlive the others.
    totals = [np.zeros(shape, float if np.prod(shape) <= _MOST_EXACT_SUMS else precision) for _ in range(3)]
    depth = np.zeros(len(group))
    for summary in summaries:
        if isinstance(summary, Block):
            depth[summary.cells] = _add_block(summary, group[summary.cells], totals)
            continue
        held, sums, cells, depth_of_cells = summary
        for total, part in zip(totals, sums, strict=True):
            for index, row in zip(held, part, strict=True):
                total[index] += row
        depth[cells] = depth_of_cells
    return GroupSums(totals[0], totals[1], totals[2], depth, group)


def _summarise(group: Ints, block: Block) -> _Summary | Block:
    """The sums of the groups that a block holds; or, if they are so many that it is smaller, the block."""
    held, local = np.unique(group[block.cells], return_inverse=True)
    shape = (3, len(held), block.counts.shape[1])
    if np.prod(shape) > block.counts.nnz:  # a sum and a stored count both take 8 bytes
        return block
    sums = np.zeros(shape)
    return held, sums, block.cells, _add_block(block, local, sums)


def _add_block(block: Block, group: Ints, sums: Iterable[Floats]) -> Floats:
    """Add each cell to its group's sums, and give its depth."""
    matrix = block.counts
    depth = np.zeros(len(group))
    order = np.argsort(group, kind="stable")  # one group's sums fit in cache
    counts, squares, by_depth = sums
    _add_cells(
        matrix.data,
        matrix.indices,
        matrix.indptr,
        group.astype(np.int64),
        order,
        counts,
        squares,
        by_depth,
        depth,
    )
    return depth


@kernel
def _add_cells(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    group: Ints,
    order: Ints,
    counts: Floats,
    squares: Floats,
    by_depth: Floats,
    depth: Floats,
) -> None:
    for cell in order:
        start, stop = np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])
        total = 0.0
        for at in range(start, stop):
            total += data[at]
        depth[cell] = total
        row = np.uint64(group[cell])
        for at in range(start, stop):
            gene = np.uint32(indices[at])
            value = np.float64(data[at])
            counts[row, gene] += value
            squares[row, gene] += value * value
            by_depth[row, gene] += value * total
