"""The stages that need no cells: testing a prepared cell type, and gathering the tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.counts.counts import why_barred
from genewinnow.de.across_types import TypeNoise, type_noise
from genewinnow.de.checks.calls import ambient_sources, calls_by_chance, detectable_change, reliance_on_donors
from genewinnow.de.checks.donors import place_rows
from genewinnow.de.cohort import Cohort
from genewinnow.de.donor_test import DonorTest, Pseudobulk, direction_numbers, fit_pseudobulk
from genewinnow.de.outcome import GeneTest, Outcome, adjust
from genewinnow.de.pathways import SetMatrix, enrichment, untested
from genewinnow.de.result import CellType, PseudobulkTable, Tables, TypeTables, pseudobulk_ids
from genewinnow.de.schema import conform, stack
from genewinnow.de.screen import AnyLevel, ScreenCohort, fit_screen_cohort
from genewinnow.de.settings import METHODS, Settings
from genewinnow.design.contrasts import Contrast, read_contrasts
from genewinnow.design.subsets import with_reasons
from genewinnow.running.progress import step
from genewinnow.running.threads import parallel_map
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.donor_spread import Effect
from genewinnow.stats.donor_model.estimates import shrink
from genewinnow.status import TESTED, USED

_Parts = dict[str, list[pd.DataFrame]]
_Found = dict[str, pd.DataFrame]
_OF_OUTCOME = ("log2fc", "log2fc_se", "statistic", "df", "pvalue", "log10pvalue", "pvalue_weighted", "padj")


def test_cell_type(
    census: PseudobulkTable,
    entry: CellType,
    contrasts: Sequence[Contrast],
    gene_sets: SetMatrix,
    settings: Settings,
) -> TypeTables:
    """Test each contrast and run the checks. What cannot be tested gets rows with the reason."""
    cohort = entry.cohort
    if cohort is None:
        reasoned: Sequence[tuple[Contrast, str | None]] = [(contrast, entry.reason) for contrast in contrasts]
    else:
        reasoned = with_reasons(cohort, census.columns, contrasts)
    testable = [contrast for contrast, reason in reasoned if not reason]
    rows = census.rows[census.rows["cell_type"] == entry.name]
    used = rows[rows["status"] == USED] if cohort is not None else rows
    size = _size(used, rows["n_cells"].notna().all())
    totals = census.counts[used.index].sum(axis=0, dtype=float)
    genes = pd.DataFrame({"gene": census.genes, "gene_index": range(len(totals))})
    genes["mean_count"] = totals / max(len(used) if size["n_cells"] is None else size["n_cells"], 1)

    runs = _Runs(len(contrasts))
    place = {contrast.name: number for number, contrast in enumerate(contrasts)}

    def finished(contrast: Contrast, tables: _Found) -> _Found:
        summary = tables["summary"]
        tables["summary"] = summary.assign(**{name: size[name] for name in size if name not in summary})
        tables = {
            name: conform(name, [table.assign(cell_type=entry.name, contrast=contrast.name)])
            for name, table in tables.items()
        }
        runs.put(place[contrast.name], tables.pop("genes"))
        return tables

    found: dict[str, _Found] = {}
    noise: dict[str, TypeNoise] = {}
    if cohort is None or not testable:
        donors = rows.assign(status=rows["status"].replace(USED, "cell type not tested"))
    elif cohort.level is None:
        analysis = _analyse(census, entry, cohort, testable, settings)
        found = {each.name: finished(each, analysis.tables(each, genes, gene_sets)) for each in testable}
        donors = rows.join(analysis.describe_rows())
        noise = analysis.noise()
    else:
        with step("Fitting what the levels share"):
            screen = fit_screen_cohort(census.counts, cohort, cohort.level, settings)
        for contrast, tables, of_level in _test_screen(census, entry, screen, testable, genes, gene_sets):
            noise |= of_level
            found[contrast.name] = finished(contrast, tables)
        donors = rows.join(screen.places)
    parts: _Parts = {field.name: [] for field in fields(Tables)}
    parts["donors"].append(conform("donors", [donors]))
    for contrast, reason in reasoned:
        if reason:
            left_out = {"genes": genes.assign(status=reason), "summary": pd.DataFrame([{"status": reason}])}
            found[contrast.name] = finished(contrast, left_out)
        for name, table in found.pop(contrast.name).items():
            parts[name].append(table)
    joined = {name: stack(tables) if tables else conform(name, []) for name, tables in parts.items()}
    return TypeTables(**joined | {"genes": runs.joined()}, noise=noise)


class _Runs:
    """Tables of one shape, written into their places. Joining them afterwards would take a copy."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._columns: dict[str, Any] = {}

    def put(self, number: int, table: pd.DataFrame) -> None:
        for name, column in table.items():
            is_plain = isinstance(column.dtype, np.dtype)
            if name not in self._columns:
                shape = (self._count, len(table))
                self._columns[str(name)] = np.empty(shape, column.dtype) if is_plain else [None] * self._count
            self._columns[str(name)][number] = column.to_numpy() if is_plain else column

    def joined(self) -> pd.DataFrame:
        columns = {
            name: pd.concat(runs, ignore_index=True)
            if isinstance(runs, list)
            else pd.Series(runs.ravel(), dtype=runs.dtype, copy=False)
            for name, runs in self._columns.items()
        }
        return pd.DataFrame(columns, copy=False)


def _size(used: pd.DataFrame, has_cells: bool) -> dict[str, Any]:
    """Summed rows may not say how many cells they hold."""
    n_cells = used["n_cells"].sum() if has_cells else None
    return {"n_donors": used["donor"].nunique(), "n_samples": len(used), "n_cells": n_cells}


def _test_screen(
    census: PseudobulkTable,
    entry: CellType,
    screen: ScreenCohort,
    contrasts: Sequence[Contrast],
    genes: pd.DataFrame,
    gene_sets: SetMatrix,
) -> Iterator[tuple[Contrast, _Found, dict[str, TypeNoise]]]:
    """The tables and noise of each contrast, and last the joint test's, which is made from every level's."""
    settings = screen.settings
    joint = [contrast for contrast in contrasts if not contrast.levels]
    asked = {contrast.name: contrast for contrast in contrasts if contrast.levels}
    usual = with_reasons(screen.cohort, census.columns, read_contrasts(census.columns, ())) if joint else []
    of_joint = {contrast.name: contrast for contrast, reason in usual if contrast.levels and not reason}
    has_cells = census.rows["n_cells"].notna().all()

    def analyse(contrast: Contrast) -> tuple[Contrast, _Found, dict[str, TypeNoise]]:
        pseudobulk, test = screen.test(contrast)
        shuffles = calls_by_chance(test, pseudobulk.cohort.shuffles, settings.fdr)
        analysis = _Analysis(census, entry, pseudobulk, test, shuffles, settings)
        tables = analysis.tables(pseudobulk.contrasts[0], genes, gene_sets)
        size = _size(census.rows.iloc[pseudobulk.cohort.rows], has_cells)
        return contrast, tables | {"summary": tables["summary"].assign(**size)}, analysis.noise()

    any_level = AnyLevel(len(screen.cohort.genes))
    with step("Testing each level", len(of_joint | asked)) as advance:
        for contrast, tables, noise in parallel_map(analyse, (of_joint | asked).values()):
            advance()
            if contrast.name in of_joint:
                any_level.add(tables["genes"].iloc[screen.cohort.genes])
            if contrast.name in asked:
                yield contrast, tables, noise
    for contrast in joint:
        outcome = any_level.outcome()
        tested = pd.DataFrame({name: getattr(outcome, name) for name in _OF_OUTCOME})
        summary = _summarise(outcome, settings.fdr)
        if settings.checks:
            tested = tested.join(any_level.checks(settings.fdr))
            summary |= _summarise_checks(tested, pd.Series([], dtype=int))
        among_all = _among_all(census, screen.cohort, genes, tested)
        tables = {"genes": among_all, "summary": pd.DataFrame([summary])}
        if gene_sets.names:
            reason = "a screen's sets are tested level by level"
            called = outcome.padj <= settings.fdr
            tables["enrichment"] = untested(gene_sets.among(screen.cohort.genes), called, reason)
        yield contrast, tables, {}


def _summarise(outcome: Outcome, fdr: float) -> dict[str, Any]:
    called = outcome.padj <= fdr
    summary = {"status": TESTED, "n_tested": len(called), "n_called": called.sum()}
    summary |= {"n_up": (outcome.log2fc[called] > 0).sum(), "n_down": (outcome.log2fc[called] < 0).sum()}
    summary |= {"shared_axes": outcome.n_axes, "shift_removed": outcome.share_removed}
    summary["baseline"] = outcome.baseline_from
    summary["baseline_low"], summary["baseline_high"] = outcome.baseline
    return summary | (outcome.null.as_columns() if outcome.null else {})


def _summarise_checks(tested: pd.DataFrame, chance_calls: pd.Series) -> dict[str, Any]:
    return {
        "n_shuffles": len(chance_calls),
        "shuffles_with_calls": (chance_calls > 0).sum(),
        "calls_per_shuffle": chance_calls.mean(),
        "n_fragile": tested["robust"].eq(False).sum(),
        "n_ambient": tested["ambient_source"].dropna().ne("").sum(),
    }


def _among_all(
    census: PseudobulkTable, cohort: Cohort, genes: pd.DataFrame, tested: pd.DataFrame
) -> pd.DataFrame:
    """The tested genes' results among all genes, each with its status."""
    texts = np.array([TESTED, "no counts", "too few counts"], dtype=object)
    status = texts[np.where(genes["mean_count"] == 0, 1, 2)]
    status = np.where(census.is_gene, status, why_barred(census.is_gene, census.unlisted))
    status[cohort.genes] = TESTED
    return genes.assign(status=status).join(tested.set_axis(cohort.genes))


def gather(by_cell_type: Sequence[Tables], settings: Settings) -> Tables:
    """Join the cell types' tables, and add the FDR across all of them."""
    names = [field.name for field in fields(Tables)]
    joined = {name: _stacked([getattr(tables, name) for tables in by_cell_type]) for name in names}
    genes = joined["genes"]
    donors = joined["donors"]
    weighted = genes["pvalue_weighted"].to_numpy()
    pvalue = genes["pvalue"].to_numpy()
    short_list = 0 if settings.as_published else calibration.SHORT_LIST
    padj_all = np.full(len(genes), np.nan)
    for rows in genes.groupby("contrast").indices.values():
        padj_all[rows] = adjust(weighted[rows], pvalue[rows], short_list)
    genes["padj_all"] = padj_all
    donors["id"] = pseudobulk_ids(donors)
    return Tables(**joined)


def _stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A screen's one table of genes is too large to copy."""
    return tables[0].copy(deep=False) if len(tables) == 1 else stack(tables)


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

    def noise(self) -> dict[str, TypeNoise]:
        return type_noise(self.census, self.pseudobulk, self.test) if isinstance(self.test, DonorTest) else {}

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

    def tables(self, contrast: Contrast, genes: pd.DataFrame, gene_sets: SetMatrix) -> dict[str, Any]:
        outcome = self.test.outcomes[contrast.name]
        cohort = self.pseudobulk.cohort
        tested = self._gene_results(contrast)
        called = (tested["padj"] <= self.settings.fdr).to_numpy()
        summary = _summarise(outcome, self.settings.fdr)
        if self.entry.embedding is not None:
            summary["rank"] = self.entry.embedding.factors.rank
        tables = {}
        if self.settings.checks:
            tested = tested.join(self._check_calls(contrast, called))
            shuffles = self.shuffles[self.shuffles["contrast"] == contrast.name]
            tables["shuffles"] = shuffles
            summary |= _summarise_checks(tested, shuffles["n_called"])
            if not contrast.is_joint:
                mean_count = genes["mean_count"].to_numpy()[cohort.genes]
                tables["power"] = detectable_change(
                    outcome, mean_count, self.settings.fdr, self.settings.min_log2fc
                )
        if gene_sets.names:
            members = gene_sets.among(cohort.genes)
            directions = direction_numbers(self.pseudobulk.contrasts)[contrast.name]
            tables["enrichment"] = enrichment(
                self.pseudobulk.model, directions, members, called, self.settings.seed
            )
        tables["genes"] = _among_all(self.census, cohort, genes, tested)
        return tables | {"summary": pd.DataFrame([summary])}

    def _gene_results(self, contrast: Contrast) -> pd.DataFrame:
        outcome = self.test.outcomes[contrast.name]
        table = {name: getattr(outcome, name) for name in _OF_OUTCOME}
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
        for direction in direction_numbers(self.pseudobulk.contrasts)[contrast.name] if called.any() else ():
            mix = fit.mixes[direction]
            sides = fit.total_influence(mix)
            sides[np.abs(sides) < 0.1 * np.abs(sides).max()] = 0
            fitted = fit.effect(mix)[called] / np.log(2)
            found = ambient_sources(
                census.rows, census.counts, cohort.rows, sides, cohort.genes[called], fitted
            )
            sources = np.where(sources == "", found, sources)
        return table.assign(ambient_source=sources)
