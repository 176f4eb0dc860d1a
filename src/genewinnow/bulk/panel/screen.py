"""Tier (ii): one test for each gene of whether the types differ, and how much they do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.panel import refits
from genewinnow.bulk.panel.anova import Anova, Tested, deviance_pvalue
from genewinnow.bulk.panel.residuals import CellDesign, DepthModel
from genewinnow.bulk.reference.cells import CellSample
from genewinnow.bulk.settings import DONOR_TEST, F_TEST, TEST_METHODS, GeneTest, PanelSettings
from genewinnow.counts.sums import GroupSums
from genewinnow.errors import InputError, listing, option
from genewinnow.running.threads import parallel_map
from genewinnow.stats.donor_model.joint import joint_test
from genewinnow.stats.donor_model.model import fit_counts
from genewinnow.stats.donor_model.response import SummedCounts
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.stats.matrices import Design

_MOST_SUMS_AT_ONCE = 20_000_000  # the test of donors holds 24 bytes for each
_SUMS_PER_PART = 10_000_000
_FEWEST_DONORS = 3
_FEWEST_GENES = 10


@dataclass(frozen=True)
class Pseudobulks:
    """The groups of `sums` that hold cells, each of one donor and type, sorted by donor."""

    sums: GroupSums
    groups: Ints
    donor: Ints
    cell_type: Ints

    def can_test(self, n_genes: int) -> bool:
        """Whether donors and genes are enough, and variation is left once donors and types are fitted."""
        n_donors = len(np.unique(self.donor))
        n_types = self.cell_type.max() + 1
        spare = len(self.groups) - n_types - (n_donors - 1 if n_donors < len(self.groups) else 0)
        return bool(n_donors >= _FEWEST_DONORS and spare >= 2 and n_genes >= _FEWEST_GENES)


@dataclass(frozen=True)
class Evidence:
    """What the tests work from."""

    rows: Pseudobulks
    anova: Anova
    model: DepthModel
    design: CellDesign
    sample: CellSample
    settings: PanelSettings


def choose_test(name: str, can_use_donors: bool, has_adjustments: bool) -> GeneTest:
    """Resolve 'auto', and refuse a test that this reference cannot support."""
    test = TEST_METHODS.get(name, DONOR_TEST if can_use_donors else F_TEST)
    if "donors" in test.needs and not can_use_donors:
        raise InputError(
            f"{option('test', name)} needs {option('donor')}, with {_FEWEST_DONORS} or more donors who share "
            f"cell types, and {_FEWEST_GENES} genes that pass the filters."
        )
    if "covariates" in test.refuses and has_adjustments:
        others = [other.name for other in TEST_METHODS.values() if "covariates" not in other.refuses]
        raise InputError(f"{option('test', name)} takes no batch or covariate. Use one of {listing(others)}.")
    return test


def donor_test(rows: Pseudobulks, genes: Ints) -> Tested:
    """The joint test of the types, with donors as the replicates."""
    n_types = rows.cell_type.max() + 1
    # The test is scaled by its first contrast: make that two types of middling depth, not of early names.
    depth = np.bincount(rows.cell_type, rows.sums.counts.sum(axis=1)[rows.groups])
    place = (np.argsort(np.argsort(depth, kind="stable")) - (n_types - 1) // 2) % n_types
    matrix = np.column_stack([np.ones(len(rows.groups)), np.eye(n_types)[place[rows.cell_type], 1:]])
    design = Design(matrix, np.unique(rows.donor, return_inverse=True)[1])
    overdispersion = rows.sums.overdispersion(rows.groups)

    def summed(own: Ints, sizes: Floats | None = None) -> SummedCounts:
        return SummedCounts(rows.sums.table(rows.groups, own), overdispersion[own], known_sizes=sizes)

    def test(counts: SummedCounts) -> Tested:
        return joint_test(fit_counts(counts, design, np.eye(n_types)[1:]))

    n_sums = len(rows.groups) * len(genes)
    if n_sums <= _MOST_SUMS_AT_ONCE:
        return test(summed(genes))
    # Each part gets genes of every abundance, for its trend of variances. The most abundant set the sizes.
    n_parts = -(-n_sums // _SUMS_PER_PART)
    order = np.argsort(-rows.sums.totals(rows.groups)[0, genes], kind="stable")
    sizes = summed(genes[order[: len(genes) // n_parts]]).sizes
    statistic, pvalue = np.empty((2, len(genes)))
    for first in range(n_parts):
        part = order[first::n_parts]
        statistic[part], pvalue[part] = test(summed(genes[part], sizes))
    return statistic, pvalue


def screen_genes(test: GeneTest, genes: Ints, evidence: Evidence) -> pd.DataFrame:
    """Test the genes that passed tier (i). The table's index is their position."""
    rows = evidence.rows
    statistic, nominal = resolve_name(test.function)(evidence, genes) if len(genes) else np.empty((2, 0))
    pvalue = nominal
    if test.is_backed:
        totals = rows.sums.totals(rows.groups, rows.cell_type)
        overdispersion = rows.sums.pooled(rows.groups).overdispersion(np.zeros(1, dtype=int))
        pvalue = np.maximum(nominal, deviance_pvalue(totals, overdispersion)[genes])
    if "donors" in test.needs and evidence.design.n_columns > evidence.design.n_types:
        # The donors' sums cannot be adjusted for what differs between cells, so the adjusted F must agree.
        pvalue = np.maximum(pvalue, by_f(evidence, genes)[1])
    between, within = evidence.anova.equal_type_squares()
    columns = {
        "effect_size": between / within,
        "f_statistic": evidence.anova.f_statistic,
        "ss_between": evidence.anova.between,
        "ss_within": evidence.anova.within,
        "ms_between_equal": between,
        "ms_within_equal": within,
        "dispersion": evidence.model.dispersion,
    }
    tests = {"statistic": statistic, "nominal_pvalue": nominal, "pvalue": pvalue}
    tests["padj"] = benjamini_hochberg(pvalue)
    return pd.DataFrame({name: values[genes] for name, values in columns.items()} | tests, index=genes)


def by_donors(evidence: Evidence, genes: Ints) -> Tested:
    return donor_test(evidence.rows, genes)


def by_f(evidence: Evidence, genes: Ints) -> Tested:
    statistic, pvalue = evidence.anova.f_test()
    return statistic[genes], pvalue[genes]


def by_welch(evidence: Evidence, genes: Ints) -> Tested:
    statistic, pvalue = evidence.anova.welch_test()
    return statistic[genes], pvalue[genes]


def by_likelihood_ratio(evidence: Evidence, genes: Ints) -> Tested:
    sample = evidence.sample

    def test(chunk: Ints) -> Tested:
        dispersion = evidence.model.dispersion[chunk]
        return refits.likelihood_ratio_test(sample.dense(chunk), sample.depth, sample.cell_type, dispersion)

    return _in_chunks(test, genes, sample)


def by_location_and_scale(evidence: Evidence, genes: Ints) -> Tested:
    sample = evidence.sample

    def test(chunk: Ints) -> Tested:
        return refits.location_scale_test(sample.dense(chunk), sample.depth, sample.cell_type)

    return _in_chunks(test, genes, sample)


def by_permutation(evidence: Evidence, genes: Ints) -> Tested:
    sample = evidence.sample
    design = evidence.design.dense(sample.chosen)
    in_order = np.tile(np.arange(len(design)), (evidence.settings.permutations, 1))
    orders = np.random.default_rng(evidence.settings.seed).permuted(in_order, axis=1)

    def test(chunk: Ints) -> Tested:
        residuals = evidence.model.residuals(sample.dense(chunk), sample.depth, chunk)
        return refits.permutation_test(residuals, design, evidence.design.n_types, orders)

    return _in_chunks(test, genes, sample)


def _in_chunks(test: Callable[[Ints], Tested], genes: Ints, sample: CellSample) -> Tested:
    chunks = [genes[span] for span in sample.chunks(len(genes))]
    sample.dense(genes[:1])  # the slow first call, which every thread would otherwise make
    statistic, pvalue = np.hstack(list(parallel_map(test, chunks)))
    return statistic, pvalue
