"""The axes along which cells of one donor differ: what the fit gives to the default test."""

from __future__ import annotations

import numpy as np

from genewinnow.core.arrays import Floats, Ints
from genewinnow.core.design import membership
from genewinnow.core.donor_model.shared_axes import noise_edge
from genewinnow.de.fit.tiles import Tiles


def cell_axes(tiles: Tiles, scores: Floats, row: Ints, overdispersion: Floats) -> Floats:
    """Each gene's change in log expression per unit of cell state, genes × axes, strongest first.

    The fit's own loadings also follow single donors, and would explain those donors' noise away.
    So the counts are regressed on the scores within rows, and axes at the level of noise are left out.
    """
    depth = np.maximum(tiles.cell_totals, 1e-6)
    weighted = membership(row, depth)
    means = weighted @ scores / np.maximum(np.asarray(weighted.sum(axis=1)), 1e-6)
    within = scores - means[row]
    strength, vectors = np.linalg.eigh(within.T @ (within * depth[:, None]) / depth.sum())
    varying = strength > 1e-8 * max(strength[-1], 1e-12)
    standard = (within @ vectors[:, varying] / np.sqrt(strength[varying])).astype(np.float32)
    totals = np.maximum(tiles.gene_totals, 1)[:, None]
    slopes = np.sum(list(tiles.map(lambda tile, rows: tile.T @ standard[rows])), axis=0, dtype=float) / totals

    n_cells, n_genes = tiles.shape
    correlations = slopes * np.sqrt(totals / overdispersion[:, None])
    _, strength, turn = np.linalg.svd(correlations, full_matrices=False)
    return slopes @ turn[strength**2 > noise_edge(n_cells, n_genes)].T
