"""A bounded sample of each type's cells, for all that needs single cells more than once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.reference.cells import ReferenceCells
from genewinnow.counts.sampling import draw_evenly


@dataclass(frozen=True)
class CellSample:
    """Counts of all genes. `chosen` are positions among the reference's cells."""

    counts: sparse.csc_matrix
    chosen: Ints
    cell_type: Ints
    donor: Ints
    depth: Floats

    @classmethod
    def of(cls, counts: sparse.csr_matrix, chosen: Ints, cells: ReferenceCells, depth: Floats) -> CellSample:
        """The sample whose `counts` were read. `depth` is given for all of the reference's cells."""
        kinds, donors = (labels.codes[chosen].astype(int) for labels in (cells.cell_type, cells.donor))
        return cls(counts.tocsc(), chosen, kinds, donors, depth[chosen])

    def dense(self, genes: Ints) -> Floats:
        """Some genes' counts, cells × genes."""
        return self.counts[:, genes].toarray().astype(float)


def draw_sample(cells: ReferenceCells, most: int, seed: int) -> Ints:
    """The positions of at most `most` cells of each type, drawn evenly from its donors."""
    rng, kinds, donors = np.random.default_rng(seed), cells.cell_type.codes, cells.donor.codes
    of_type = [np.flatnonzero(kinds == index) for index in range(kinds.max() + 1)]
    return np.sort(np.concatenate([own[draw_evenly(donors[own], most, rng)] for own in of_type]))
