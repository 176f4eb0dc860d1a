"""The stages that need no cells: testing a prepared cell type, and gathering the tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pkgutil import resolve_name

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.counts import why_barred
from genewinnow.de.across_types import TypeNoise
from genewinnow.de.analysis import Analysis, Found, of_outcome, summarise, summarise_checks
from genewinnow.de.checks.calls import calls_by_chance
from genewinnow.de.cohort import Cohort
from genewinnow.de.donor_test import fit_pseudobulk
from genewinnow.de.outcome import adjust
from genewinnow.de.pathways import SetMatrix, untested
from genewinnow.de.result import CellType, PseudobulkTable, Tables, pseudobulk_ids
from genewinnow.de.schema import TABLES
from genewinnow.de.screen import AnyLevel, ScreenCohort, fit_screen_cohort
from genewinnow.de.settings import METHODS, Settings
from genewinnow.design.contrasts import Contrast, read_contrasts
from genewinnow.design.subsets import with_reasons
from genewinnow.results.rows import Draft, Values, as_values
from genewinnow.running.progress import step
from genewinnow.running.threads import parallel_map
from genewinnow.stats.donor_model import calibration
from genewinnow.status import TESTED, USED

_MOST_SUMS_AT_ONCE = 20_000_000  # a test holds about 40 bytes for each


@dataclass(frozen=True)
class TypeTables:
    """One cell type's `columns` of each table, and the noise that combining it with other types needs."""

    columns: dict[str, dict[str, np.ndarray]]
    noise: dict[str, TypeNoise]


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
    tables = _TypeDraft(census, entry, [contrast.name for contrast in contrasts])
    for contrast, reason in reasoned:
        if reason:
            tables.add(contrast.name, Found({"status": reason}))

    noise: dict[str, TypeNoise] = {}
    if cohort is None or not testable:
        tables.describe_rows(tables.used, {"status": "cell type not tested"})
    elif cohort.level is None:
        analysis = _analyse(census, entry, cohort, testable, settings)
        for contrast in testable:
            tables.add(contrast.name, analysis.found(contrast, tables.mean_count, gene_sets))
        tables.describe_rows(cohort.rows, analysis.describe_rows())
        noise = analysis.noise()
    else:
        with step("Fitting what the levels share"):
            screen = fit_screen_cohort(census.counts, cohort, cohort.level, settings)
        for name, found, of_level in _test_screen(
            census, entry, screen, testable, tables.mean_count, gene_sets
        ):
            tables.add(name, found)
            noise |= of_level
        tables.describe_rows(cohort.rows[screen.order], screen.places)
    return TypeTables(tables.finished(), noise)


def most_at_once(census: PseudobulkTable, cell_types: Sequence[CellType]) -> int:
    """How many tests memory has room for. A screen's test is as large as the study."""
    cohorts = [entry.cohort for entry in cell_types if entry.cohort is not None]
    if any(cohort.level is not None for cohort in cohorts):
        return 1
    room = max(_MOST_SUMS_AT_ONCE, census.counts.size // 5)  # an atlas's tests may take twice its counts
    return room // max(len(cohort.rows) * len(cohort.genes) for cohort in cohorts)


class _TypeDraft:
    """One cell type's tables. Contrasts come in any order, and their genes go straight to their place."""

    def __init__(self, census: PseudobulkTable, entry: CellType, contrasts: Sequence[str]) -> None:
        self._name = entry.name
        self._places = {contrast: place for place, contrast in enumerate(contrasts)}
        self._rows = np.flatnonzero(census.rows["cell_type"].to_numpy() == entry.name)
        rows = {name: values[self._rows] for name, values in as_values(census.rows).items()}
        self._donors = Draft(TABLES["donors"], len(self._rows))
        self._donors.put(slice(None), rows)
        self.used = self._rows[rows["status"] == USED]

        counted = self._rows if entry.cohort is None else self.used
        self._size = _size(census.rows, counted, has_cells=not np.isnan(rows["n_cells"]).any())
        n_units = len(counted) if self._size["n_cells"] is None else self._size["n_cells"]
        self.mean_count = census.counts[counted].sum(axis=0, dtype=float) / max(n_units, 1)
        self._tested = np.empty(0, int) if entry.cohort is None else entry.cohort.genes
        self._of_genes = {
            "gene": np.array(census.genes, dtype=object),
            "gene_index": np.arange(len(census.genes)),
            "mean_count": self.mean_count,
            "status": _gene_statuses(census, self.mean_count, self._tested),
        }
        self._genes = Draft(TABLES["genes"], len(contrasts) * len(census.genes))
        self._parts: dict[str, dict[int, Values]] = {
            name: {} for name in ("summary", "shuffles", "power", "enrichment")
        }

    def add(self, contrast: str, found: Found) -> None:
        place = self._places[contrast]
        keys = {"cell_type": self._name, "contrast": contrast}
        first = place * len(self.mean_count)
        left_out = {} if found.genes else {"status": found.summary["status"]}
        self._genes.put(slice(first, first + len(self.mean_count)), self._of_genes | keys | left_out)
        self._genes.put(first + self._tested, found.genes)
        for name, part in {"summary": self._size | found.summary, **found.others}.items():
            self._parts[name][place] = as_values(part) | keys

    def describe_rows(self, rows: Ints, values: Values) -> None:
        """`rows` are positions in the census."""
        self._donors.put(np.searchsorted(self._rows, rows), values)

    def finished(self) -> dict[str, Values]:
        tables = {
            name: TABLES[name].stacked([parts[place] for place in sorted(parts)])
            for name, parts in self._parts.items()
        }
        return tables | {"genes": self._genes.columns, "donors": self._donors.columns}


def _size(rows: pd.DataFrame, used: Ints, has_cells: bool) -> Values:
    """Summed rows may not say how many cells they hold."""
    n_cells = rows["n_cells"].to_numpy()[used].sum() if has_cells else None
    return {"n_donors": len(set(rows["donor"].array[used])), "n_samples": len(used), "n_cells": n_cells}


def _gene_statuses(census: PseudobulkTable, mean_count: Floats, tested: Ints) -> np.ndarray:
    texts = np.array(["too few counts", "no counts"], dtype=object)
    status = texts[(mean_count == 0).astype(int)]
    if not census.is_gene.all():
        status = np.where(census.is_gene, status, why_barred(census.is_gene, census.unlisted))
    status[tested] = TESTED
    return status


def _analyse(
    census: PseudobulkTable,
    entry: CellType,
    cohort: Cohort,
    contrasts: Sequence[Contrast],
    settings: Settings,
) -> Analysis:
    """Fit the pseudobulk counts, test the genes, and test them again under shuffled labels."""
    pseudobulk = fit_pseudobulk(census.counts, cohort, census.columns.is_condition, contrasts)
    test = resolve_name(METHODS[settings.method].function)(pseudobulk, entry, settings)
    with step("Shuffling labels"):
        chance_calls = calls_by_chance(test, cohort.shuffles, settings.fdr)
    return Analysis(census, entry, pseudobulk, test, chance_calls, settings)


def _test_screen(
    census: PseudobulkTable,
    entry: CellType,
    screen: ScreenCohort,
    contrasts: Sequence[Contrast],
    mean_count: Floats,
    gene_sets: SetMatrix,
) -> Iterator[tuple[str, Found, dict[str, TypeNoise]]]:
    """Each contrast's findings and noise, and last the joint test's, which is made from every level's."""
    settings = screen.settings
    joint = [contrast for contrast in contrasts if not contrast.levels]
    asked = {contrast.name: contrast for contrast in contrasts if contrast.levels}
    usual = with_reasons(screen.cohort, census.columns, read_contrasts(census.columns, ())) if joint else []
    of_joint = {contrast.name: contrast for contrast, reason in usual if contrast.levels and not reason}
    has_cells = bool(census.rows["n_cells"].notna().all())

    def analyse(contrast: Contrast) -> tuple[str, Found, dict[str, TypeNoise]]:
        pseudobulk, test = screen.test(contrast)
        chance_calls = calls_by_chance(test, pseudobulk.cohort.shuffles, settings.fdr)
        analysis = Analysis(census, entry, pseudobulk, test, chance_calls, settings)
        found = analysis.found(pseudobulk.contrasts[0], mean_count, gene_sets)
        size = _size(census.rows, pseudobulk.cohort.rows, has_cells)
        return contrast.name, replace(found, summary=found.summary | size), analysis.noise()

    any_level = AnyLevel(len(screen.cohort.genes))
    with step("Testing each level", len(of_joint | asked)) as advance:
        for name, found, noise in parallel_map(analyse, (of_joint | asked).values()):
            advance()
            if name in of_joint:
                any_level.add(found.genes)
            if name in asked:
                yield name, found, noise
    for contrast in joint:
        outcome = any_level.outcome()
        found = Found(summarise(outcome, settings.fdr), of_outcome(outcome))
        if settings.checks:
            found.genes.update(any_level.checks(settings.fdr))
            found.summary.update(summarise_checks(found.genes, []))
        if gene_sets.names:
            reason = "a screen's sets are tested level by level"
            called = outcome.padj <= settings.fdr
            found.others["enrichment"] = untested(gene_sets.among(screen.cohort.genes), called, reason)
        yield contrast.name, found, {}


def gather(by_cell_type: Sequence[TypeTables], settings: Settings) -> Tables:
    """Join the cell types' tables, and add the FDR across all of them."""
    joined = {field.name: _joined(field.name, by_cell_type) for field in fields(Tables)}
    genes = joined["genes"]
    by_test = (len(joined["summary"]), -1)  # each test has a run of all genes
    weighted = genes["pvalue_weighted"].to_numpy().reshape(by_test)
    pvalue = genes["pvalue"].to_numpy().reshape(by_test)
    short_list = 0 if settings.as_published else calibration.SHORT_LIST
    padj_all = np.empty(pvalue.shape)
    for tests in joined["summary"].groupby("contrast").indices.values():
        adjusted = adjust(weighted[tests].ravel(), pvalue[tests].ravel(), short_list)
        padj_all[tests] = adjusted.reshape(len(tests), -1)
    genes["padj_all"] = padj_all.ravel()
    joined["donors"]["id"] = pseudobulk_ids(joined["donors"])
    return Tables(**joined)


def _joined(name: str, by_cell_type: Sequence[TypeTables]) -> pd.DataFrame:
    """A screen's one table of genes is too large to copy."""
    parts = [tables.columns[name] for tables in by_cell_type]
    return TABLES[name].frame(parts[0]) if len(parts) == 1 else TABLES[name].conform(parts)
