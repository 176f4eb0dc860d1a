"""Covariates that vary among the cells of a row, such as cell-cycle phase or mitochondrial share.

Their effects are measured within rows, on thousands of cells, and so cost the donors nothing.
"""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.design.subsets import row_means

_FACTOR_RANGE = (0.2, 5.0)


def row_factors(
    counts: Counts, cells: Ints, values: Floats, row: Ints, depth: Floats, sums: Floats
) -> Floats:
    """How much each row's make-up raises each gene over the cohort's, rows × genes.

    A gene's rate is linear in the covariates, which is exact for a label and first-order for a number.
    `sums` are the rows' counts.
    """
    means = row_means(values, row, depth)
    centred = values - means[row]

    def summarise(block: Block) -> Floats:
        return block.counts.T @ centred[np.searchsorted(cells, block.cells)]

    scores = sum(counts.map_blocks(summarise, cells, "Adjusting for covariates of cells"), np.zeros(1))
    information = centred.T @ (centred * depth[:, None]) / depth.sum()
    slopes = scores / np.maximum(sums.sum(axis=0), 1)[:, None] @ np.linalg.pinv(information, hermitian=True)
    return np.clip(1 + (means - depth @ values / depth.sum()) @ slopes.T, *_FACTOR_RANGE).astype(np.float32)
