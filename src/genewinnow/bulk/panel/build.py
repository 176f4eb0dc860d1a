"""Screening a labelled reference: the filters of tier (i), the moments, and the gate of tier (ii)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask
from genewinnow.bulk.panel.anova import Anova
from genewinnow.bulk.panel.order import stop_unsuited
from genewinnow.bulk.panel.residuals import cell_design, fit_depth_model, sum_residuals
from genewinnow.bulk.panel.screen import Evidence, Pseudobulks, choose_test, donor_test, screen_genes
from genewinnow.bulk.reference.cells import CellSample, ReferenceCells, draw_by_type, read_reference
from genewinnow.bulk.reference.covariance import Covariances, estimate_covariances
from genewinnow.bulk.reference.moments import Reference, reference_moments
from genewinnow.bulk.reference.quality import filter_cells, filter_genes, gene_classes, require_chromosomes
from genewinnow.bulk.reference.sizes import lacks_umis, measure_sizes
from genewinnow.bulk.settings import DONOR_TEST, MOST_PANEL_GENES, GeneTest, PanelSettings, ReferenceColumns
from genewinnow.counts.counts import Counts, why_barred
from genewinnow.counts.outliers import find_outlier_cells, why_outliers
from genewinnow.counts.sums import GroupSums, require_few_sums, sum_groups
from genewinnow.design.limits import require_shared_donors
from genewinnow.errors import InputError, listing, option
from genewinnow.genes import GeneNames, locate, names_of
from genewinnow.stats.fdr import benjamini_hochberg


@dataclass(frozen=True)
class Screened:
    """A reference after tiers (i) and (ii). `table` has a row for each gene that reached the second."""

    cells: ReferenceCells
    rows: Pseudobulks
    reference: Reference
    sample: CellSample
    names: GeneNames
    stopped: np.ndarray
    test: GeneTest | None
    table: pd.DataFrame
    candidates: Ints
    is_sorted: bool
    background: Mask  # the genes that are not barred by their kind

    def covariances(self, genes: Ints) -> Covariances:
        """The covariances within and between donors of some genes."""
        sums = self.rows.sums
        groups = self.rows.groups
        shares = sums.table(groups, genes) / sums.depth_moments[0][groups, None]
        n_cells = np.bincount(sums.group[sums.depth > 0])[groups].astype(float)
        rows = shares, n_cells, self.rows.cell_type
        return estimate_covariances(self.reference, genes, self.sample, rows)


def screen_reference(
    counts: Counts,
    columns: ReferenceColumns,
    settings: PanelSettings,
    is_sorted: bool = False,
    held_out: Ints | None = None,
    known: GroupSums | None = None,
    will_hold_out: bool = False,
) -> Screened:
    """Filter cells and genes, take the types' moments, and test every gene that is left.

    `held_out` are positions of cells in the input that take no part. The `known` sums of all cells
    save a pass if whole donors are held out, and if they were made with `will_hold_out`.
    """
    names = names_of(counts)
    quality = settings.quality
    classes = gene_classes(names, counts.var)
    require_chromosomes(classes, quality)
    cells = read_reference(counts.obs, columns)
    if held_out is not None:
        cells = cells.without(np.isin(cells.cells, held_out), "held out for validation")
    if not is_sorted:
        require_shared_donors(len(cells.donor.categories), len(cells.cells), columns.donor)
        cells = filter_cells(counts, cells, classes["mitochondrial"], quality)
    cells, rows = _sum_rows(
        counts, cells, 1 if is_sorted else quality.min_cells_per_type, known, will_hold_out
    )
    types = tuple(cells.cell_type.categories)
    depth = rows.sums.depth[cells.cells]
    reference = reference_moments(rows.sums, rows.groups, rows.donor, rows.cell_type, types, is_sorted)
    model = fit_depth_model(rows.sums, rows.groups)
    design = cell_design(cells)
    rng = np.random.default_rng(settings.seed)
    chosen = np.sort(draw_by_type(cells.cell_type.codes, cells.donor.codes, settings.cells_per_type, rng))
    sums, sampled = sum_residuals(counts, cells.cells, depth, design, model, chosen)
    sample = CellSample.of(sampled, chosen, cells, depth)
    if is_sorted:  # two profiles of one donor do not show how cells vary
        sample = replace(sample, donor=np.arange(len(sample.donor)))
    barred = why_barred(counts.is_gene, counts.unlisted)
    detection = sums.detected.T / reference.n_cells
    stopped = filter_genes(barred, classes, reference.totals, detection, quality)
    stopped = stop_unsuited(stopped, counts.var, reference.profile, quality.protein_coding, quality.max_cpm)
    genes = np.flatnonzero(stopped == "")
    if is_sorted:
        test, table = _screen_profiles(rows, reference, genes)
    else:
        libraries = cells.libraries(counts.obs, columns.batches)
        sizes = measure_sizes(
            reference, depth, cells.cell_type.codes, libraries, lacks_umis(reference, detection)
        )
        reference = replace(reference, sizes=sizes)
        can_use_donors = columns.donor is not None and rows.can_test(len(genes))
        test = choose_test(settings.test, can_use_donors, bool(cells.adjustments))
        table = screen_genes(test, genes, Evidence(rows, Anova(sums), model, design, sample, settings))
    candidates = genes[~(table["padj"] > settings.fdr).to_numpy()]
    background = (barred == "") & ~np.isin(stopped, list(classes))
    return Screened(
        cells, rows, reference, sample, names, stopped, test, table, candidates, is_sorted, background
    )


def _sum_rows(
    counts: Counts, cells: ReferenceCells, fewest: int, known: GroupSums | None, will_hold_out: bool
) -> tuple[ReferenceCells, Pseudobulks]:
    cells = cells.without_rare_types(fewest)
    row, donor, cell_type = cells.rows()
    pool = None if will_hold_out else cell_type
    require_few_sums(len(donor), len(counts.genes))
    group = np.full(len(counts.obs), -1, dtype=np.int32)
    group[cells.cells] = row
    sums = (known.within(group) if known else None) or sum_groups(counts, group, pool)
    if len(outliers := find_outlier_cells(sums.depth, group)):
        cells = cells.without(np.isin(cells.cells, outliers), why_outliers(counts.obs.index[outliers]))
        group[outliers] = -1
        del sums  # an atlas has no room for two
        sums = sum_groups(counts, group, pool)
    cells = cells.without(sums.depth[cells.cells] == 0, "with no counts").without_rare_types(fewest)
    return cells, Pseudobulks(sums, np.unique(sums.group[cells.cells]), *cells.rows()[1:])


def _screen_profiles(
    rows: Pseudobulks, reference: Reference, genes: Ints
) -> tuple[GeneTest | None, pd.DataFrame]:
    """Sorted populations have no cells to test on, only their replicates."""
    can_test = rows.can_test(len(genes))
    statistic, pvalue = donor_test(rows, genes) if can_test else np.full((2, len(genes)), np.nan)
    spread = (reference.between + reference.sampling)[genes].mean(axis=1)
    columns = {"statistic": statistic, "pvalue": pvalue, "padj": benjamini_hochberg(pvalue)}
    columns["effect_size"] = np.log(reference.profile[genes]).var(axis=1) / spread
    return DONOR_TEST if can_test else None, pd.DataFrame(columns, index=genes)


def find_genes(screened: Screened, given: Sequence[str], source: str) -> Ints:
    """The positions of the user's genes, each once. `source` names their list in a message."""
    found = locate(given, screened.names) if len(given) else np.empty(0, dtype=int)
    if (found < 0).any():
        raise InputError(
            f"The reference has no gene {listing(np.array(given, dtype=object)[found < 0])}; its genes are "
            f"named like {listing(screened.names.names[:3])}. Correct {source}, or leave those out."
        )
    return pd.unique(found)


def given_panel(screened: Screened, given: Sequence[str]) -> Ints:
    """Exactly the user's genes, whatever the filters and the gate made of them."""
    found = find_genes(screened, given, option("genes"))
    if not 2 <= len(found) <= MOST_PANEL_GENES:
        raise InputError(
            f"{option('genes')} must name between 2 and {MOST_PANEL_GENES:,} genes, not {len(found):,}."
        )
    return found


@dataclass(frozen=True)
class BarePanel:
    """A `SolverPanel` without the tables that take time to make."""

    reference: Reference
    chosen: Ints
    background: Mask
    covariances: Covariances


def bare_panel(screened: Screened, chosen: Ints, covariances: Covariances | None = None) -> BarePanel:
    """A panel for `fit_mixture` alone. The default solver needs no covariances."""
    return BarePanel(screened.reference, chosen, screened.background, covariances or Covariances((), ()))
