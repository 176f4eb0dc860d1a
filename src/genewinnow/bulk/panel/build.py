"""From a labelled reference to a panel, stage by stage."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk.panel import choose, refits
from genewinnow.bulk.panel.anova import Anova, specificity
from genewinnow.bulk.panel.residuals import cell_design, fit_depth_model, sum_residuals
from genewinnow.bulk.panel.result import Panel
from genewinnow.bulk.panel.screen import CellEvidence, Rows, choose_test, donor_test, screen_genes
from genewinnow.bulk.reference.cells import ReferenceCells, read_cells
from genewinnow.bulk.reference.covariance import Covariances, estimate_covariances, selection_effect
from genewinnow.bulk.reference.moments import Reference, reference_moments
from genewinnow.bulk.reference.quality import filter_cells, filter_genes, gene_classes
from genewinnow.bulk.reference.sample import CellSample, draw_sample
from genewinnow.bulk.settings import MOST_PANEL_GENES, PanelSettings, ReferenceColumns
from genewinnow.counts.counts import Counts, why_barred
from genewinnow.counts.outliers import find_outlier_cells, why_outliers
from genewinnow.counts.sums import GroupSums, require_few_sums, sum_groups
from genewinnow.design.limits import require_shared_donors
from genewinnow.errors import InputError, listing, option, plural
from genewinnow.genes import GeneNames, locate, names_of
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.status import TESTED, USED

_COMPARED_GENES = 300
_NUMBERS = (
    "statistic padj effect_size pvalue nominal_pvalue f_statistic ss_between ss_within "
    "ms_between_equal ms_within_equal dispersion"
)


@dataclass(frozen=True)
class Screened:
    """A reference after tiers (i) and (ii). `table` has a row for each gene that reached the second."""

    cells: ReferenceCells
    rows: Rows
    reference: Reference
    sample: CellSample
    names: GeneNames
    stopped: np.ndarray
    test: str
    table: pd.DataFrame
    candidates: Ints
    is_sorted: bool
    background: Mask  # the genes that are not barred by their kind

    def covariances(self, genes: Ints) -> Covariances:
        """The covariances within and between donors of some genes."""
        sums = self.rows.sums
        groups = self.rows.groups
        sample = self.sample
        shares = sums.counts[np.ix_(groups, genes)] / sums.depth_moments[0][groups, None]
        n_cells = np.bincount(sums.group[sums.depth > 0])[groups].astype(float)
        cells = sample.dense(genes), sample.donor, sample.cell_type
        return estimate_covariances(self.reference, genes, cells, (shares, n_cells, self.rows.cell_type))


def screen_reference(
    counts: Counts,
    columns: ReferenceColumns,
    settings: PanelSettings,
    is_sorted: bool = False,
    held_out: Ints | None = None,
    known: GroupSums | None = None,
) -> Screened:
    """Filter cells and genes, take the types' moments, and test every gene that is left.

    `held_out` are positions of cells in the input that take no part. The `known` sums of all cells
    save a pass if whole donors are held out.
    """
    names = names_of(counts)
    quality = settings.quality
    classes = gene_classes(names, counts.var)
    cells = read_cells(counts.obs, columns)
    if held_out is not None:
        cells = cells.without(np.isin(cells.cells, held_out), "held out for validation")
    if not is_sorted:
        require_shared_donors(len(cells.donor.categories), len(cells.cells), columns.donor)
        cells = filter_cells(counts, cells, classes["mitochondrial"], quality)
    cells, rows = _sum_rows(counts, cells, 1 if is_sorted else quality.min_cells_per_type, known)
    types = tuple(cells.cell_type.categories)
    depth = rows.sums.depth[cells.cells]
    reference = reference_moments(rows.sums, rows.groups, rows.donor, rows.cell_type, types, is_sorted)
    model = fit_depth_model(rows.sums, rows.groups)
    design = cell_design(cells)
    chosen = draw_sample(cells, settings.cells_per_type, settings.seed)
    sums, sampled = sum_residuals(counts, cells.cells, depth, design, model, chosen)
    sample = CellSample.of(sampled, chosen, cells, depth)
    if is_sorted:  # two profiles of one donor do not show how cells vary
        sample = replace(sample, donor=np.arange(len(sample.donor)))
    barred = why_barred(counts.is_gene, counts.unlisted)
    stopped = filter_genes(barred, classes, reference.totals, sums.detected.T / reference.n_cells, quality)
    genes = np.flatnonzero(stopped == "")
    if is_sorted:
        test, table = _screen_profiles(rows, reference, genes)
    else:
        test = choose_test(settings, rows, len(genes), columns.donor is not None, bool(cells.adjustments))
        table = screen_genes(test, genes, rows, CellEvidence(Anova(sums), model, design, sample), settings)
    candidates = genes[~(table["padj"] > settings.fdr).to_numpy()]
    background = (barred == "") & ~np.isin(stopped, list(classes))
    return Screened(
        cells, rows, reference, sample, names, stopped, test, table, candidates, is_sorted, background
    )


def _sum_rows(
    counts: Counts, cells: ReferenceCells, fewest: int, known: GroupSums | None
) -> tuple[ReferenceCells, Rows]:
    cells = cells.without_rare_types(fewest)
    row, donor, _ = cells.rows()
    require_few_sums(len(donor), len(counts.genes))
    group = np.full(len(counts.obs), -1, dtype=np.int32)
    group[cells.cells] = row
    sums = (known.within(group) if known else None) or sum_groups(counts, group)
    if len(outliers := find_outlier_cells(sums.depth, group)):
        cells = cells.without(np.isin(cells.cells, outliers), why_outliers(counts.obs.index[outliers]))
        group[outliers] = -1
        del sums  # an atlas has no room for two
        sums = sum_groups(counts, group)
    cells = cells.without(sums.depth[cells.cells] == 0, "with no counts").without_rare_types(fewest)
    return cells, Rows(sums, np.unique(sums.group[cells.cells]), *cells.rows()[1:])


def _screen_profiles(rows: Rows, reference: Reference, genes: Ints) -> tuple[str, pd.DataFrame]:
    """Sorted populations have no cells to test on, only their replicates."""
    can_test = rows.can_test(len(genes))
    statistic, pvalue = donor_test(rows, genes) if can_test else np.full((2, len(genes)), np.nan)
    spread = (reference.between + reference.sampling)[genes].mean(axis=1)
    columns = {"statistic": statistic, "pvalue": pvalue, "padj": benjamini_hochberg(pvalue)}
    columns["effect_size"] = np.log(reference.profile[genes]).var(axis=1) / spread
    return "donors" if can_test else "none", pd.DataFrame(columns, index=genes)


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


def describe_panel(
    counts: Counts,
    screened: Screened,
    chosen: Ints,
    columns: ReferenceColumns,
    settings: PanelSettings,
    covariances: Covariances,
) -> Panel:
    """Gather the tables, and the moments that deconvolution needs."""
    reference = screened.reference
    sample = screened.sample
    rows = screened.rows
    is_sorted = screened.is_sorted
    others = np.random.default_rng(settings.seed).permutation(screened.table.index)[:_COMPARED_GENES]
    groups = {"panel": chosen[:_COMPARED_GENES], "tier (i)": others}
    compared = {name: (genes, sample.dense(genes)) for name, genes in groups.items()}
    notes = [*counts.notes, *screened.cells.notes, *_size_notes(len(chosen), len(reference.types), settings)]
    if is_sorted:
        notes.append("Sorted profiles do not show how much RNA a cell holds, so fractions are shares of RNA.")
    genes = _gene_table(screened, chosen)
    if len(chosen) and not is_sorted:
        genes = genes.join(_influence(counts, screened, chosen)).fillna({"influential_cell": ""})
    return Panel(
        genes=genes,
        cell_types=_type_table(screened, genes),
        pairs=choose.distinct_genes(reference, screened.table.index.to_numpy()),
        selection_effect=selection_effect(reference, compared, sample.donor, sample.cell_type),
        columns=columns,
        settings=settings,
        test=screened.test,
        is_sorted=is_sorted,
        names=screened.names,
        reference=reference,
        chosen=chosen,
        covariances=covariances,
        background=screened.background,
        donors=tuple(screened.cells.donor.categories),
        donor_counts=rows.sums.totals(rows.groups, rows.donor).astype(np.float32),
        fingerprint=rows.sums.fingerprint(),
        notes=tuple(notes),
    )


def _size_notes(n_chosen: int, n_types: int, settings: PanelSettings) -> Iterator[str]:
    """Why a panel is smaller than was asked, and whether it is too small to use."""
    if not n_chosen:
        yield "No gene passed the filters and the gate, so `deconvolve` cannot use this panel."
        return
    chosen = plural(n_chosen, "gene")
    if settings.size and n_chosen < settings.size:
        if settings.strategy == "condition-number":
            yield f"Of the lists of up to {settings.size} markers, that of {chosen} is the best conditioned."
        else:
            yield (
                f"Only {chosen} could be chosen, short of the {settings.size} asked for. "
                "In genes.tsv, `reason` says what stopped the others."
            )
    if n_chosen < n_types:
        yield f"`deconvolve` cannot use a panel of {chosen}: {n_types} cell types need at least {n_types}."


def _gene_table(screened: Screened, chosen: Ints) -> pd.DataFrame:
    reference = screened.reference
    stopped = screened.stopped
    positions = np.arange(len(stopped))
    selected = np.isin(positions, chosen)
    passed = np.isin(positions, screened.candidates)
    numbers = screened.table.reindex(index=positions, columns=_NUMBERS.split())
    cases = [selected, stopped != "", ~passed]
    entropy, gini = specificity(reference.mean)
    has_counts = reference.totals > 0
    has_donors = reference.n_donors.max() > 1
    highest = np.array(reference.types, dtype=object)[reference.profile.argmax(axis=1)]
    table = pd.DataFrame(
        {
            "gene": screened.names.names,
            "selected": selected,
            "status": np.where(stopped == "", TESTED, stopped),
            **numbers[["statistic", "padj", "effect_size"]],
            "rank": numbers["effect_size"]
            .where(passed)
            .rank(method="first", ascending=False)
            .astype("Int64"),
            "order": pd.Series(np.arange(1, len(chosen) + 1), chosen).reindex(positions).astype("Int64"),
            "tier": np.select(cases, ["", "quality", "consistency"], "selection").astype(object),
            "reason": np.select(
                cases, ["", stopped, "does not differ between types"], "others were chosen first"
            ),
            "highest_in": np.where(has_counts, highest, ""),
            "entropy": np.where(has_counts, entropy, np.nan),
            "gini": np.where(has_counts, gini, np.nan),
            "between_donor_variance": np.where(has_counts & has_donors, reference.between.mean(1), np.nan),
            "mean_count": reference.totals / reference.n_cells.sum(),
        }
    )
    return table.join(numbers.drop(columns=["statistic", "padj", "effect_size"])).assign(gene_index=positions)


def _influence(counts: Counts, screened: Screened, chosen: Ints) -> pd.DataFrame:
    """For each panel gene, its most influential sampled cell."""
    sample = screened.sample
    dispersion: Floats = screened.table["dispersion"].reindex(chosen).fillna(1).to_numpy()
    leverage, cook = refits.influence(sample.dense(chosen), sample.depth, sample.cell_type, dispersion)
    cell = cook.argmax(axis=0)
    gene = np.arange(len(chosen))
    names = counts.obs.index[screened.cells.cells[sample.chosen[cell]]].astype(str)
    columns = {
        "cooks_distance": cook[cell, gene],
        "leverage": leverage[cell, gene],
        "influential_cell": names,
    }
    return pd.DataFrame(columns, index=chosen)


def _type_table(screened: Screened, genes: pd.DataFrame) -> pd.DataFrame:
    reference = screened.reference
    columns = {
        "status": USED,
        "n_cells": reference.n_cells,
        "n_donors": reference.n_donors,
        "n_markers": genes["highest_in"][genes["selected"]]
        .value_counts()
        .reindex(reference.types, fill_value=0),
        "rna_content": reference.rna_content,
    }
    table = pd.DataFrame(columns, index=list(reference.types)).reindex(list(screened.cells.all_types))
    table = table.astype(dict.fromkeys(("n_cells", "n_donors", "n_markers"), "Int64"))
    return table.fillna({"status": "too few cells"}).rename_axis("cell_type").reset_index()
