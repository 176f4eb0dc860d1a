"""Weights on p-values, which spend the error rate where genes can be found."""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.moderation import nearness_to_knots

_MOST_KNOTS = 8


def kinds_of_gene(abundance: Floats, cell_axes: Floats) -> list[Floats]:
    """Groupings of the genes that know nothing of the condition, each as knots × genes.

    One is by abundance. The other is by how far a gene follows the states of one donor's cells,
    as a disease often changes which states are common.
    """
    by_abundance = nearness_to_knots(abundance, _MOST_KNOTS).astype(float)
    if not cell_axes.size:
        return [by_abundance]

    def usual(values: Floats) -> Floats:
        return (by_abundance @ values / by_abundance.sum(axis=1)) @ by_abundance

    loading = np.log((cell_axes**2).sum(axis=1) + 1e-9)
    excess = loading - usual(loading)
    return [
        by_abundance,
        nearness_to_knots(excess / (usual(np.abs(excess)) + 1e-9), _MOST_KNOTS).astype(float),
    ]


def gene_weights(pvalues: Floats, kinds: list[Floats]) -> Floats:
    """Weights of mean one, by how often other genes of each gene's kind change."""
    weights = np.prod([_found_share(pvalues, nearness) for nearness in kinds], axis=0)
    return calibration.EVEN_WEIGHT + (1 - calibration.EVEN_WEIGHT) * weights / weights.mean()


def weigh(pvalues: Floats, kinds: list[Floats], unchanged: float) -> Floats:
    """Divide p-values by their genes' weights. `unchanged` is the nulls' share."""
    scale = min(unchanged / (1 - calibration.CHANGED_BY_CHANCE), 1)
    return np.minimum(pvalues * scale / gene_weights(pvalues, kinds), 1)


def _found_share(pvalues: Floats, nearness: Floats) -> Floats:
    n_genes = nearness.sum(axis=1)
    by_chance = calibration.SMALL_PVALUE * n_genes
    is_small = pvalues < calibration.SMALL_PVALUE
    small = nearness[:, is_small].T
    excess = small.sum(axis=0) - by_chance

    def share(excess: Floats) -> Floats:
        # Two standard deviations of the chance count keep the weights nearly equal where nothing changes.
        return (np.maximum(excess, 0) + 2 * np.sqrt(by_chance)) / n_genes

    found = share(excess) @ nearness
    found[is_small] = np.vecdot(share(excess - small), small)  # no gene raises its own weight
    return found
