"""A bounded sample of each type's cells, for all that needs single cells more than once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from genewinnow.bulk.reference.cells import ReferenceCells
from genewinnow.core.arrays import Floats, Ints
from genewinnow.core.counts import Counts
from genewinnow.core.sampling import draw_evenly


@dataclass(frozen=True)
class CellSample:
    """Counts of all genes. `chosen` are positions among the reference's cells."""

    counts: sparse.csr_matrix
    chosen: Ints
    cell_type: Ints
    donor: Ints
    depth: Floats

    @cached_property
    def _by_gene(self) -> sparse.csc_matrix:
        return self.counts.tocsc()

    def dense(self, genes: Ints) -> Floats:
        """Some genes' counts, cells × genes."""
        return self._by_gene[:, genes].toarray().astype(float)


def sample_cells(counts: Counts, cells: ReferenceCells, depth: Floats, most: int, seed: int) -> CellSample:
    """Read at most `most` cells of each type, drawn evenly from its donors."""
    rng, kinds, donors = np.random.default_rng(seed), cells.cell_type.codes, cells.donor.codes
    of_type = [np.flatnonzero(kinds == index) for index in range(kinds.max() + 1)]
    chosen = np.sort(np.concatenate([own[draw_evenly(donors[own], most, rng)] for own in of_type]))
    blocks = counts.map_blocks(lambda block: block.counts, cells.cells[chosen], "Sampling cells")
    matrix = sparse.vstack(list(blocks), format="csr")
    return CellSample(matrix, chosen, kinds[chosen].astype(int), donors[chosen].astype(int), depth[chosen])
