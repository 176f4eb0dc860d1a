"""The stages that need no cells: testing a prepared cell type, and gathering the tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.counts import why_barred
from genewinnow.de.checks.calls import ambient_sources, calls_by_chance, detectable_change, reliance_on_donors
from genewinnow.de.checks.donors import place_rows
from genewinnow.de.checks.gene_sets import enrichment
from genewinnow.de.cohort import Cohort
from genewinnow.de.donor_test import DonorTest, Pseudobulk, direction_numbers, fit_pseudobulk
from genewinnow.de.outcome import GeneTest, adjust
from genewinnow.de.result import CellType, PseudobulkTable, Tables
from genewinnow.de.schema import conform, stack
from genewinnow.de.settings import METHODS, Settings
from genewinnow.design.contrasts import Contrast
from genewinnow.design.subsets import why_untestable
from genewinnow.running.progress import step
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.donor_spread import Effect
from genewinnow.stats.donor_model.estimates import shrink
from genewinnow.status import TESTED, USED

_Parts = dict[str, list[pd.DataFrame]]


def test_cell_type(
    census: PseudobulkTable,
    entry: CellType,
    contrasts: Sequence[Contrast],
    gene_sets: Mapping[str, Ints],
    settings: Settings,
) -> Tables:
    """Test each contrast and run the checks. What cannot be tested gets rows with the reason."""
    cohort = entry.cohort
    reasons = {
        contrast.name: entry.reason if cohort is None else why_untestable(cohort, census.columns, contrast)
        for contrast in contrasts
    }
    testable = [contrast for contrast in contrasts if not reasons[contrast.name]]
    rows = census.rows[census.rows["cell_type"] == entry.name]
    used = rows[rows["status"] == USED] if cohort is not None else rows
    n_cells = used["n_cells"].sum() if rows["n_cells"].notna().all() else None  # summed rows may not say
    totals = census.counts[used.index].sum(axis=0, dtype=float)
    genes = pd.DataFrame({"gene": census.genes, "gene_index": range(len(totals))})
    genes["mean_count"] = totals / max(len(used) if n_cells is None else n_cells, 1)
    size = {"n_donors": used["donor"].nunique(), "n_samples": len(used), "n_cells": n_cells}
    parts: _Parts = {field.name: [] for field in fields(Tables)}

    analysis = _analyse(census, entry, cohort, testable, settings) if cohort and testable else None
    for contrast in contrasts:
        if analysis is None or reasons[contrast.name]:
            status = reasons[contrast.name]
            tables = {"genes": genes.assign(status=status), "summary": pd.DataFrame([{"status": status}])}
        else:
            tables = analysis.tables(contrast, genes, gene_sets)
        tables["summary"] = tables["summary"].assign(**size)
        for name, table in tables.items():
            parts[name].append(table.assign(cell_type=entry.name, contrast=contrast.name))
    if analysis is None:
        parts["donors"].append(rows.assign(status=rows["status"].replace(USED, "cell type not tested")))
    else:
        parts["donors"].append(rows.join(analysis.describe_rows()))
    return Tables(**{name: conform(name, tables) for name, tables in parts.items()})


def gather(by_cell_type: Sequence[Tables], settings: Settings) -> Tables:
    """Join the cell types' tables, and add the FDR across all of them."""
    names = [field.name for field in fields(Tables)]
    joined = {name: stack([getattr(tables, name) for tables in by_cell_type]) for name in names}
    genes = joined["genes"]
    donors = joined["donors"]
    weighted = genes["pvalue_weighted"].to_numpy()
    pvalue = genes["pvalue"].to_numpy()
    short_list = 0 if settings.as_published else calibration.SHORT_LIST
    padj_all = np.full(len(genes), np.nan)
    for rows in genes.groupby("contrast").indices.values():
        padj_all[rows] = adjust(weighted[rows], pvalue[rows], short_list)
    genes["padj_all"] = padj_all
    labels = donors[["cell_type", "donor", "condition", "sample"]].to_numpy()
    ids = pd.Series(["|".join(filter(None, row)) for row in labels])
    repeat = ids.groupby(ids).cumcount()
    donors["id"] = ids.where(repeat == 0, ids + "|" + (repeat + 1).astype(str))
    return Tables(**joined)


def _analyse(
    census: PseudobulkTable,
    entry: CellType,
    cohort: Cohort,
    contrasts: Sequence[Contrast],
    settings: Settings,
) -> _Analysis:
    """Fit the pseudobulk counts, test the genes, and test them again under shuffled labels."""
    pseudobulk = fit_pseudobulk(census.counts, cohort, census.columns.is_condition, contrasts)
    test = resolve_name(METHODS[settings.method].function)(pseudobulk, entry, settings)
    with step("Shuffling labels"):
        shuffles = calls_by_chance(test, cohort.shuffles, settings.fdr)
    return _Analysis(census, entry, pseudobulk, test, shuffles, settings)


@dataclass(frozen=True)
class _Analysis:
    """A tested cohort, and its tables."""

    census: PseudobulkTable
    entry: CellType
    pseudobulk: Pseudobulk
    test: GeneTest
    shuffles: pd.DataFrame
    settings: Settings

    def describe_rows(self) -> pd.DataFrame:
        sizes = self.pseudobulk.summed.sizes[:, 0]
        if isinstance(self.test, DonorTest):
            sizes = sizes * self.test.size_corrections
        table = (
            place_rows(self.pseudobulk.model)
            if self.settings.checks
            else pd.DataFrame(index=range(len(sizes)))
        )
        return table.assign(effective_count=sizes).set_axis(self.pseudobulk.cohort.rows)

    def tables(
        self, contrast: Contrast, genes: pd.DataFrame, gene_sets: Mapping[str, Ints]
    ) -> dict[str, Any]:
        outcome = self.test.outcomes[contrast.name]
        cohort = self.pseudobulk.cohort
        tested = self._gene_results(contrast)
        called = (tested["padj"] <= self.settings.fdr).to_numpy()
        summary = {"status": TESTED, "n_tested": len(tested), "n_called": called.sum()}
        summary |= {"n_up": (outcome.log2fc[called] > 0).sum(), "n_down": (outcome.log2fc[called] < 0).sum()}
        summary |= {"shared_axes": outcome.n_axes, "shift_removed": outcome.share_removed}
        summary["baseline"] = outcome.baseline_from
        summary["baseline_low"], summary["baseline_high"] = outcome.baseline
        if self.entry.embedding is not None:
            summary["rank"] = self.entry.embedding.factors.rank
        tables = {}
        if self.settings.checks:
            tested = tested.join(self._check_calls(contrast, called))
            shuffles = self.shuffles[self.shuffles["contrast"] == contrast.name]
            tables["shuffles"] = shuffles
            summary |= {"n_shuffles": len(shuffles), "shuffles_with_calls": (shuffles["n_called"] > 0).sum()}
            summary["calls_per_shuffle"] = shuffles["n_called"].mean()
            summary["n_fragile"] = tested["robust"].eq(False).sum()
            summary["n_ambient"] = tested["ambient_source"].dropna().ne("").sum()
            if not contrast.is_joint:
                mean_count = genes["mean_count"].to_numpy()[cohort.genes]
                tables["power"] = detectable_change(
                    outcome, mean_count, self.settings.fdr, self.settings.min_log2fc
                )
        if gene_sets:
            members = {name: np.flatnonzero(np.isin(cohort.genes, held)) for name, held in gene_sets.items()}
            directions = direction_numbers(self.pseudobulk.contrasts)[contrast.name]
            tables["enrichment"] = enrichment(
                self.pseudobulk.model, directions, members, called, self.settings.seed
            )
        status = np.select(
            [~self.census.is_gene, genes["mean_count"] == 0],
            [why_barred(self.census.is_gene, self.census.unlisted), "no counts"],
            "too few counts",
        ).astype(object)
        status[cohort.genes] = TESTED
        tables["genes"] = genes.assign(status=status).join(tested.set_axis(cohort.genes))
        return tables | {"summary": pd.DataFrame([summary])}

    def _gene_results(self, contrast: Contrast) -> pd.DataFrame:
        outcome = self.test.outcomes[contrast.name]
        names = ("log2fc", "log2fc_se", "statistic", "df", "pvalue", "pvalue_weighted", "padj")
        table = {name: getattr(outcome, name) for name in names}
        if not contrast.is_joint:
            low, high = outcome.baseline
            half_width = special.stdtrit(outcome.df, 0.975) * outcome.log2fc_se
            table |= {
                "ci_low": outcome.log2fc - high - half_width,
                "ci_high": outcome.log2fc - low + half_width,
            }
            beyond = outcome.log2fc - np.clip(outcome.log2fc, low, high)
            table["log2fc_shrunk"] = shrink(Effect(beyond, outcome.log2fc_se, outcome.df))
        if self.entry.embedding is not None:
            dispersion = self.entry.embedding.dispersion
            cap = self.settings.posterior.cap
            table["relative_rate"] = dispersion.rate(cap) / dispersion.median_library
            table |= {"dispersion_status": dispersion.status(cap), "zero_share": dispersion.zero_share}
        return pd.DataFrame(table)

    def _check_calls(self, contrast: Contrast, called: np.ndarray) -> pd.DataFrame:
        census = self.census
        cohort = self.pseudobulk.cohort
        fit = self.pseudobulk.model.fit
        donors = cohort.batches or census.rows["donor"].iloc[cohort.rows].unique()
        table = reliance_on_donors(self.test, contrast.name, called, list(donors), self.settings.fdr)
        sources = np.full(len(table), "", dtype=object)
        for direction in direction_numbers(self.pseudobulk.contrasts)[contrast.name]:
            mix = fit.mixes[direction]
            sides: Floats = fit.influence(mix).mean(axis=1)
            sides[np.abs(sides) < 0.1 * np.abs(sides).max()] = 0
            fitted = fit.effect(mix)[called] / np.log(2)
            found = ambient_sources(
                census.rows, census.counts, cohort.rows, sides, cohort.genes[called], fitted
            )
            sources = np.where(sources == "", found, sources)
        return table.assign(ambient_source=sources)
