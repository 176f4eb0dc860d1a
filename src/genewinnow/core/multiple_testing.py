"""False discovery rates."""

from __future__ import annotations

import numpy as np

from genewinnow.core.arrays import Floats


def benjamini_hochberg(pvalues: Floats) -> Floats:
    """Adjust p-values for the false discovery rate. Missing ones stay missing and do not count."""
    # scipy.stats has this too, but importing it takes longer than a pseudobulk analysis.
    present = np.flatnonzero(~np.isnan(pvalues))
    order = present[np.argsort(pvalues[present])[::-1]]
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum.accumulate(pvalues[order] * len(order) / np.arange(len(order), 0, -1))
    return adjusted
