"""Whether single genes are measured alike in the bulk and in the reference."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.reference.moments import Reference
from genewinnow.stats.fdr import benjamini_hochberg


def chernoff_rate(value: Floats, mean: Floats, size: Floats) -> Floats:
    """I(a), with P(the mean of n negative binomial cells is as far from `mean` as a) ≤ exp(−n I(a))."""
    return special.xlogy(value, value * (mean + size) / (mean * (value + size))) + size * np.log(
        (mean + size) / (value + size)
    )


def range_bound(reference: Reference, genes: Ints, per_cell: Floats) -> Floats:
    """A bound on the chance that the types' sampled means all fall so far to one side of the bulk.

    A mixture lies between its lowest and highest type. The bulk has so many cells that its own term
    vanishes. Inside the range the bound is one.
    """
    means, value = reference.mean[genes], per_cell[:, None]
    size = value / np.maximum(reference.overdispersion[genes] - 1, 1e-3) + 1e-12
    tails = np.exp(-reference.n_cells * chernoff_rate(means, value + 1e-12, size)).sum(axis=1)
    outside = (per_cell < means.min(axis=1)) | (per_cell > means.max(axis=1))
    return np.where(outside, np.minimum(tails, 1), 1)


def paired_test(bulk: Floats, pseudobulk: Floats) -> pd.DataFrame:
    """The paired t-test of log bulk against the same donors' log summed cells; both are genes × donors.

    `log_ratio` is the mean difference, shrunk by its error, for use as a measured platform ratio.
    """
    sizes = bulk.sum(axis=0) / pseudobulk.sum(axis=0)
    differences = np.log((bulk / sizes + 0.5) / (pseudobulk + 0.5))
    differences -= np.median(differences, axis=0)
    count, mean = differences.shape[1], differences.mean(axis=1)
    variance = differences.var(axis=1, ddof=1) / count + 1e-12
    pvalue = 2 * special.stdtr(count - 1, -np.abs(mean) / np.sqrt(variance))
    signal = max(float(np.mean(mean**2 - variance)), 0)
    return pd.DataFrame(
        {"log_ratio": mean * signal / (signal + variance), "padj": benjamini_hochberg(pvalue)}
    )
