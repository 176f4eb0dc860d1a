"""One pass over the cells: each group's summed counts, and what gives their sampling variance."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.cached import cached_property
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.errors import InputError, option
from genewinnow.running.threads import parallel_map, spans

MOST_SUMS = 400_000_000  # groups × genes; each takes up to 12 bytes, or 24 if it is exact
_MOST_EXACT_SUMS = 30_000_000  # more are held as precisely as the counts themselves
_SUMS_PER_CHUNK = 400_000

_Summary = tuple[Ints, Floats, Ints, Floats]  # groups and their sums, cells and their depths


@dataclass(frozen=True)
class GroupSums:
    """With A a cell's count and d its depth: ΣA, ΣA² and ΣAd for each group × gene.

    If each group has a `pool`, ΣA² has a row for each of those, and only whole pools have a variance.
    """

    counts: Floats
    squares: Floats
    by_depth: Floats
    depth: Floats  # of every input cell; zero for those in no group
    group: Ints
    pool: Ints | None = None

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

    def table(self, groups: Ints, genes: Ints) -> Floats:
        """Some groups' counts of some genes, in double precision."""
        table = np.empty((len(groups), len(genes)))
        for row, group in zip(table, groups, strict=True):  # several times quicker than indexing both ways
            row[:] = self.counts[group].take(genes)
        return table

    def pooled(self, groups: Ints) -> GroupSums:
        """The sums of some groups as one."""
        counts, by_depth = (_add_rows(part, groups) for part in (self.counts, self.by_depth))
        squares = _add_rows(self.squares, groups if self.pool is None else np.unique(self.pool[groups]))
        return GroupSums(counts, squares, by_depth, self.depth, np.isin(self.group, groups) - 1)

    def within(self, group: Ints) -> GroupSums | None:
        """These sums for the cells of `group`, still numbered as here; None unless its groups are ours."""
        if self.pool is not None:
            return None
        inside = group >= 0
        pairs = np.unique(self.group[inside].astype(np.int64) * (group.max() + 1) + group[inside])
        ours, theirs = np.divmod(pairs, group.max() + 1)
        is_one_to_one = len(pairs) == len(np.unique(ours)) == len(np.unique(theirs))
        if not is_one_to_one or ours[0] < 0 or np.isin(self.group[~inside], ours).any():
            return None
        return replace(self, depth=self.depth * inside, group=np.where(inside, self.group, -1))

    def _spread(self, groups: Ints) -> Floats:
        """Squared residuals from each group's rate, their mean under Poisson, and the squared means."""
        if self.pool is not None:
            return self._spread_of_pools[np.unique(self.pool[groups])].sum(axis=0)
        spread = self._spread_but_squares(groups)
        spread[0] += _add_rows(self.squares, groups)[0]
        return spread

    @cached_property
    def _spread_of_pools(self) -> Floats:
        has_counts = self.depth_moments[0] > 0
        members = (np.flatnonzero(has_counts & (self.pool == pool)) for pool in range(len(self.squares)))
        spread = np.array(list(parallel_map(self._spread_but_squares, members)))
        spread[:, 0] += self.squares
        return spread

    def _spread_but_squares(self, groups: Ints) -> Floats:
        def on_some(span: slice) -> Floats:
            members = groups[span]
            counts = self.counts[members].astype(float, copy=False)
            total, squared = self.depth_moments[:, members]
            shared = squared / total**2
            crossed = (2 / total) @ (counts * self.by_depth[members])
            poisson = (1 - shared) @ counts
            fitted, squared_means = np.array([shared, shared * (1 - shared)]) @ np.square(counts, out=counts)
            return np.array([fitted - crossed, poisson, squared_means])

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


def sum_groups(counts: Counts, group: Ints, pool: Ints | None = None) -> GroupSums:
    """Sum the cells by group. Cells of group −1 are left out. Pools save a third of the memory."""
    summaries = counts.map_blocks(partial(_summarise, group), np.flatnonzero(group >= 0))
    return sum_blocks(summaries, group, len(counts.genes), counts.precision, pool)


def sum_blocks(
    summaries: Iterable[_Summary | Block],
    group: Ints,
    n_genes: int,
    precision: type = float,
    pool: Ints | None = None,
) -> GroupSums:
    """Add up blocks that have been read, or their summaries."""
    rows = np.arange(group.max() + 1) if pool is None else pool
    kind: type = float if len(rows) * n_genes <= _MOST_EXACT_SUMS else precision
    # Apart, so that the counts can outlive the others.
    counts: Floats = np.zeros((len(rows), n_genes), kind)
    by_depth: Floats = np.zeros(counts.shape, kind)
    squares = np.zeros((rows.max(initial=-1) + 1, n_genes), kind if pool is None else float)
    depth = np.zeros(len(group))
    for summary in summaries:
        if isinstance(summary, Block):
            own = group[summary.cells]
            depth[summary.cells] = _add_block(summary, own, rows[own], (counts, squares, by_depth))
            continue
        held, sums, cells, depth_of_cells = summary
        for total, places, part in zip(
            (counts, squares, by_depth), (held, rows[held], held), sums, strict=True
        ):
            for place, row in zip(places, part, strict=True):
                total[place] += row
        depth[cells] = depth_of_cells
    return GroupSums(counts, squares, by_depth, depth, group, pool)


def _summarise(group: Ints, block: Block) -> _Summary | Block:
    """The sums of the groups that a block holds; or, if they are so many that it is smaller, the block."""
    held, local = np.unique(group[block.cells], return_inverse=True)
    shape = (3, len(held), block.counts.shape[1])
    if np.prod(shape) > block.counts.nnz:  # a sum and a stored count both take 8 bytes
        return block
    sums = np.zeros(shape)
    return held, sums, block.cells, _add_block(block, local, local, sums)


def _add_block(block: Block, group: Ints, pool: Ints, sums: Iterable[Floats]) -> Floats:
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
        pool.astype(np.int64),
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
    pool: Ints,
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
        row, pooled = np.uint64(group[cell]), np.uint64(pool[cell])
        for at in range(start, stop):
            gene = np.uint32(indices[at])
            value = np.float64(data[at])
            counts[row, gene] += value
            squares[pooled, gene] += value * value
            by_depth[row, gene] += value * total
