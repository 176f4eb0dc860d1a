"""False discovery rates."""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats, Mask


def benjamini_hochberg(pvalues: Floats, short_list: float = 0) -> Floats:
    """Adjust p-values for the false discovery rate. Missing ones stay missing and do not count.

    A list of k must meet k/(k + `short_list`) of the rate, which is stricter on short lists alone.
    """
    # scipy.stats has this too, but importing it takes longer than a pseudobulk analysis.
    present = np.flatnonzero(~np.isnan(pvalues))
    order = present[np.argsort(pvalues[present])[::-1]]
    ranks = np.arange(len(order), 0, -1)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum.accumulate(pvalues[order] * len(order) / ranks * (1 + short_list / ranks))
    return adjusted


def simes(pvalues: Floats) -> Floats:
    """The p-value that any of a column's tests is of a true change. Missing ones do not count."""
    ranks = np.arange(1, len(pvalues) + 1)[:, None]
    return np.fmin.reduce(np.sort(pvalues, axis=0) * np.isfinite(pvalues).sum(axis=0) / ranks, axis=0)


def unchanged_share(is_above_half: Mask) -> float:
    """Storey's estimate of the share of true nulls, from which p-values exceed one half."""
    return min(2 * (np.count_nonzero(is_above_half) + 1) / len(is_above_half), 1.0)
