"""Bulks of the reference's own donors, and what they show of the two platforms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.mixture.fit import as_counts, require_enough_genes
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.reference.moments import Reference
from genewinnow.errors import InputError, listing, option
from genewinnow.io.bulk import Bulk
from genewinnow.stats.compare import compare
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.status import TESTED

_FEWEST_MATCHED = 3


@dataclass(frozen=True)
class Matched:
    """Real bulks (genes × samples) of the reference's donors, given by their positions."""

    values: Floats
    donor: Ints
    present: Mask


def match_donors(table: Bulk, donors: Sequence[str], reference: Reference, units: str | None) -> Matched:
    """The samples that have counts and are named after a donor."""
    values = as_counts(table.values, table.present, reference, units)[0]
    donor = pd.Index(donors).get_indexer(list(table.samples))
    used = (donor >= 0) & values.any(axis=0)
    if used.sum() < _FEWEST_MATCHED:
        raise InputError(
            f"{option('matched')} needs bulks of {_FEWEST_MATCHED} of the reference's donors, named as they "
            f"are. Its samples are {listing(table.samples, 3)}, and the donors {listing(donors, 3)}; "
            f"see {option('donor')}."
        )
    return Matched(values[:, used], donor[used], table.present)


def measure_ratios(panel: Panel, matched: Matched) -> pd.DataFrame:
    """Each gene's platform ratio and its test, indexed by the gene's position."""
    present = panel.chosen[matched.present[panel.chosen]]
    require_enough_genes(panel, present, f"are in the {option('matched')} table")
    is_wanted = (panel.genes["status"] == TESTED) | panel.genes["selected"]
    genes = np.flatnonzero(matched.present & is_wanted.to_numpy() & (panel.reference.totals > 0))
    pseudobulk = panel.donor_counts[np.ix_(matched.donor, genes)].T.astype(float)
    return paired_test(matched.values[genes], pseudobulk).set_axis(genes)


def log_differences(bulk: Floats, pseudobulk: Floats) -> Floats:
    """Log bulk less log summed cells, genes × samples, with each sample's median at zero."""
    sizes = bulk.sum(axis=0) / pseudobulk.sum(axis=0)
    differences = np.log((bulk / sizes + 0.5) / (pseudobulk + 0.5))
    return differences - np.median(differences, axis=0)


def paired_test(bulk: Floats, pseudobulk: Floats) -> pd.DataFrame:
    """The paired t-test of log bulk against the same donors' log summed cells; both are genes × donors.

    `log_ratio` is the mean difference, shrunk by its error, for use as a measured platform ratio.
    """
    differences = log_differences(bulk, pseudobulk)
    n_donors = differences.shape[1]
    is_bulk, donor = np.divmod(np.arange(2 * n_donors), n_donors)
    design = np.column_stack([np.ones(len(donor)), is_bulk])
    test = compare(differences.T[donor] * is_bulk[:, None], design, donor, np.array([0, 1]))
    mean = differences.mean(axis=1)
    variance = differences.var(axis=1, ddof=1) / n_donors + 1e-12
    signal = max(float(np.mean(mean**2 - variance)), 0)
    shrunk = mean * signal / (signal + variance)
    return pd.DataFrame({"log_ratio": shrunk, "padj": benjamini_hochberg(test.pvalue)})
