"""The axes along which cells of one donor differ: what the fit gives to the default test."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.stats.donor_model.shared_axes import noise_edge
from genewinnow.stats.matrices import membership


@dataclass(frozen=True)
class Scored:
    """Some cells' scores and total counts, and their counts times the scores, summed: genes × rank."""

    scores: Floats
    depth: Floats
    products: Floats

    @classmethod
    def of(cls, counts: sparse.csr_matrix, scores: Floats) -> Scored:
        wide = counts.astype(float)
        return cls(scores, wide @ np.ones(counts.shape[1]), wide.T @ scores.astype(float))

    @classmethod
    def joined(cls, parts: Iterable[Scored]) -> Scored:
        scores, depths, products = [], [], np.zeros(1)
        for part in parts:
            scores.append(part.scores)
            depths.append(part.depth)
            products = products + part.products
        return cls(np.vstack(scores), np.concatenate(depths), products)


def cell_axes(cells: Scored, row: Ints, row_counts: Floats, overdispersion: Floats) -> Floats:
    """Each gene's change in log expression per unit of cell state, genes × axes, strongest first.

    The fit's own loadings also follow single donors, and would explain those donors' noise away.
    So all cells' counts are regressed on the scores within rows, and axes at the level of noise are left out.
    """
    depth = np.maximum(cells.depth, 1e-6)
    weighted = membership(row, depth)
    means = weighted @ cells.scores / np.maximum(np.asarray(weighted.sum(axis=1)), 1e-6)
    within = cells.scores - means[row]
    strength, vectors = np.linalg.eigh(within.T @ (within * depth[:, None]) / depth.sum())
    varying = strength > 1e-8 * max(strength[-1], 1e-12)
    totals = np.maximum(row_counts.sum(axis=0), 1)[:, None]
    slopes = (
        (cells.products - row_counts.T @ means) @ vectors[:, varying] / np.sqrt(strength[varying]) / totals
    )

    correlations = slopes * np.sqrt(totals / overdispersion[:, None])
    _, strength, turn = np.linalg.svd(correlations, full_matrices=False)
    return slopes @ turn[strength**2 > noise_edge(len(row), len(totals))].T
