"""Tier (ii): one test for each gene of whether the types differ, and how much they do."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.panel import refits
from genewinnow.bulk.panel.anova import Anova, Test, deviance_pvalue
from genewinnow.bulk.panel.residuals import CellDesign, DepthModel
from genewinnow.bulk.reference.sample import CellSample
from genewinnow.bulk.settings import PanelSettings
from genewinnow.counts.sums import GroupSums
from genewinnow.errors import InputError
from genewinnow.running.threads import parallel_map, spans
from genewinnow.stats.donor_model.joint import joint_test
from genewinnow.stats.donor_model.model import fit_counts
from genewinnow.stats.donor_model.response import SummedCounts
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.stats.matrices import Design

_VALUES_PER_CHUNK = 300_000
_FEWEST_DONORS, _FEWEST_GENES = 3, 10


@dataclass(frozen=True)
class Rows:
    """The groups of `sums` that hold cells, each of one donor and type, sorted by donor."""

    sums: GroupSums
    groups: Ints
    donor: Ints
    cell_type: Ints

    def can_test(self, n_genes: int) -> bool:
        """Whether donors and genes are enough, and variation is left once donors and types are fitted."""
        n_donors, n_types = len(np.unique(self.donor)), self.cell_type.max() + 1
        spare = len(self.groups) - n_types - (n_donors - 1 if n_donors < len(self.groups) else 0)
        return bool(n_donors >= _FEWEST_DONORS and spare >= 2 and n_genes >= _FEWEST_GENES)


@dataclass(frozen=True)
class CellEvidence:
    """What the tests on single cells work from."""

    anova: Anova
    model: DepthModel
    design: CellDesign
    sample: CellSample


def choose_test(
    settings: PanelSettings, rows: Rows, n_genes: int, has_donors: bool, has_adjustments: bool
) -> str:
    """Settle 'auto', and refuse a test that this reference cannot support."""
    can_use_donors = has_donors and rows.can_test(n_genes)
    if settings.test == "donors" and not can_use_donors:
        raise InputError(
            f"--test donors needs --donor, with {_FEWEST_DONORS} or more donors who share cell types, "
            f"and {_FEWEST_GENES} genes that pass the filters."
        )
    if settings.test in ("likelihood-ratio", "location-scale") and has_adjustments:
        raise InputError(f"--test {settings.test} takes no batch or covariate. Use f, welch or permutation.")
    return settings.test if settings.test != "auto" else "donors" if can_use_donors else "f"


def donor_test(rows: Rows, genes: Ints) -> Test:
    """The joint test of the types, with donors as the replicates."""
    n_types = rows.cell_type.max() + 1
    # The test is scaled by its first contrast: make that two types of middling depth, not of early names.
    depth = np.bincount(rows.cell_type, rows.sums.counts.sum(axis=1)[rows.groups])
    place = (np.argsort(np.argsort(depth, kind="stable")) - (n_types - 1) // 2) % n_types
    matrix = np.column_stack([np.ones(len(rows.groups)), np.eye(n_types)[place[rows.cell_type], 1:]])
    summed = SummedCounts(
        rows.sums.counts[np.ix_(rows.groups, genes)], rows.sums.overdispersion(rows.groups)[genes]
    )
    design = Design(matrix, np.unique(rows.donor, return_inverse=True)[1])
    return joint_test(fit_counts(summed, design, np.eye(n_types)[1:]))


def screen_genes(
    test: str, genes: Ints, rows: Rows, cells: CellEvidence, settings: PanelSettings
) -> pd.DataFrame:
    """Test the genes that passed tier (i). The table's index is their position."""
    statistic, nominal = _run_test(test, genes, rows, cells, settings) if len(genes) else (np.empty(0),) * 2
    pvalue = nominal
    if test in ("donors", "f", "welch", "likelihood-ratio"):
        totals = rows.sums.totals(rows.groups, rows.cell_type)
        backing = deviance_pvalue(
            totals, rows.sums.pooled(rows.groups).overdispersion(np.zeros(1, dtype=int))
        )
        pvalue = np.maximum(nominal, backing[genes])
    if test == "donors" and cells.design.n_columns > cells.design.n_types:
        # The donors' sums cannot be adjusted for what differs between cells, so the adjusted F must agree.
        pvalue = np.maximum(pvalue, cells.anova.f_test()[1][genes])
    between, within = cells.anova.equal_type_squares()
    columns = {
        "effect_size": between / within,
        "f_statistic": cells.anova.f_test()[0],
        "ss_between": cells.anova.between,
        "ss_within": cells.anova.within,
        "ms_between_equal": between,
        "ms_within_equal": within,
        "dispersion": cells.model.dispersion,
    }
    table = pd.DataFrame({name: values[genes] for name, values in columns.items()}, index=genes)
    return table.assign(
        statistic=statistic, nominal_pvalue=nominal, pvalue=pvalue, padj=benjamini_hochberg(pvalue)
    )


def _run_test(test: str, genes: Ints, rows: Rows, cells: CellEvidence, settings: PanelSettings) -> Test:
    if test == "donors":
        return donor_test(rows, genes)
    if test in ("f", "welch"):
        statistic, pvalue = cells.anova.f_test() if test == "f" else cells.anova.welch_test()
        return statistic[genes], pvalue[genes]
    sample, design = cells.sample, cells.design.dense(cells.sample.chosen)
    n_orders = settings.permutations if test == "permutation" else 0
    orders = np.random.default_rng(settings.seed).permuted(
        np.tile(np.arange(len(design)), (n_orders, 1)), axis=1
    )

    def on_chunk(span: slice) -> Floats:
        chunk = genes[span]
        counts = sample.dense(chunk)
        if test == "permutation":
            residuals = cells.model.residuals(counts, sample.depth, chunk)
            return np.array(refits.permutation_test(residuals, design, cells.design.n_types, orders))
        if test == "location-scale":
            return np.array(refits.location_scale_test(counts, sample.depth, sample.cell_type))
        return np.array(
            refits.likelihood_ratio_test(
                counts, sample.depth, sample.cell_type, cells.model.dispersion[chunk]
            )
        )

    statistic, pvalue = np.hstack(
        list(parallel_map(on_chunk, spans(len(genes), _VALUES_PER_CHUNK // len(design) + 1)))
    )
    return statistic, pvalue
