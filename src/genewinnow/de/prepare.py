"""The stages that read cells: the pseudobulk counts of the study, and each cell type's cohort and fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask
from genewinnow.counts.counts import Counts, digest_names
from genewinnow.counts.outliers import find_outlier_cells, why_outliers
from genewinnow.counts.sums import GroupSums, require_few_sums, sum_groups
from genewinnow.de.checks.donors import compare_sex
from genewinnow.de.cohort import control_faults, match_controls, row_factors, select_cohort
from genewinnow.de.depth_covariates import without_depth
from genewinnow.de.embedding import embed
from genewinnow.de.export import row_covariates
from genewinnow.de.posterior import donor_posterior
from genewinnow.de.result import CellType, PseudobulkTable
from genewinnow.de.settings import MOST_TESTS, Settings
from genewinnow.design.contrasts import Columns, Contrast
from genewinnow.design.groups import combinations
from genewinnow.design.identity import check_expressed_pairing, recorded_sex
from genewinnow.design.labels import Caller
from genewinnow.design.limits import require_shared_donors
from genewinnow.design.question import Question
from genewinnow.design.samples import Samples, read_samples
from genewinnow.design.subsets import describe_rows, redundant_terms, require_any_type, with_reasons
from genewinnow.design.summed import check_rows
from genewinnow.errors import InputError, UntestableError, listing, option, plural
from genewinnow.genes import names_of
from genewinnow.status import USED

_MOST_CELLS_AT_ONCE = 40_000  # two fits of the default size


@dataclass(frozen=True)
class Prepared:
    """The pseudobulk table, with the larger working values that are not kept.

    `question` is the one that is answered: it lacks covariates that only measure depth. `is_control`
    marks control genes among the input's. `layout` is the design, for each row and each cell.
    """

    question: Question
    census: PseudobulkTable
    layout: Samples
    sums: GroupSums
    is_control: Mask | None
    labelled: Samples  # `layout` before cells were dropped for their counts

    @property
    def contrasts(self) -> tuple[Contrast, ...]:
        return self.layout.contrasts

    def after_planning(self) -> Prepared:
        """Without the sums of squares, which only the choice of cohorts reads. An atlas needs the room."""
        none = np.zeros((0, 0))
        return replace(self, sums=replace(self.sums, counts=self.census.counts, squares=none, by_depth=none))


def survey(counts: Counts, question: Question, settings: Settings) -> Prepared:
    """Read the design, then sum the cells by row."""
    said = check_rows(counts, question) if question.summed or settings.limits.min_cells_per_donor > 1 else []
    names = names_of(counts)
    is_control, matched = match_controls(settings.control_genes, names)
    if not settings.as_published:
        question, left_out = without_depth(counts, question)
        said += left_out
    samples = labelled = read_samples(
        counts.obs,
        question,
        Caller(as_published=settings.as_published),
        takes_screens=not settings.as_published,
    )
    if settings.as_published:
        require_two_unpaired_arms(question, samples.levels, samples.paired)
    if settings.limits.min_cells_per_donor > 1 and not question.summed:
        require_shared_donors(
            samples.rows["donor"].nunique(), int((samples.group >= 0).sum()), question.donor
        )
    require_few_sums(len(samples.rows), len(counts.genes))
    require_few_tests(len(samples.cell_types), len(samples.contrasts), len(counts.genes))
    pool = _pools(describe_rows(samples, settings.limits))
    sums = sum_groups(counts, samples.group, pool)
    if not question.summed and len(outliers := find_outlier_cells(sums.depth, samples.group)):
        samples = samples.without(outliers, why_outliers(counts.obs.index[outliers]))
        del sums  # an atlas has no room for two
        pool = _pools(describe_rows(samples, settings.limits))
        sums = sum_groups(counts, samples.group, pool)
    if not sums.depth.any():
        raise InputError(
            f"'{counts.name}' holds only zeros for these {question.noun}s. Name the raw counts with "
            f"{option('layer')}."
        )
    totals = sums.depth_moments[0]
    faults = control_faults(sums.counts, is_control, samples.rows["cell_type"])
    rows = describe_rows(samples, settings.limits, sums.depth, totals > 0, faults)
    if (_pools(rows) != pool)[totals > 0].any():  # the counts left out a row that the labels would have kept
        del sums
        sums = sum_groups(counts, samples.group, _pools(rows))
    rows.insert(rows.columns.get_loc("status"), "total_count", totals)
    rows = rows.join(compare_sex(rows, sums.counts, names, recorded_sex(counts.obs), samples.group))
    if samples.columns.random:
        rows["batch"] = samples.unit
    if not question.paired:
        check_expressed_pairing(rows)
    notes = [*samples.notes, *said, *counts.notes, *matched]
    if len(empty := counts.obs.index[(samples.group >= 0) & (sums.depth == 0)]):
        which = f": {listing(empty, 20)}" if question.summed else ""
        notes.append(f"Dropped {plural(len(empty), question.noun)} with no counts{which}.")
    if samples.columns.is_screen:
        notes.append(
            f"'{question.condition}' has {len(samples.levels):,} levels, and is tested as a screen: all of "
            "them measure each gene's noise, and no model is fitted to single cells."
        )
    if settings.as_published and settings.checks:
        notes.append("The published test does not hold its FDR. It is not shuffled: that needs whole refits.")
    if counts.genes.has_duplicates:
        repeated = listing(counts.genes[counts.genes.duplicated()].unique(), 3)
        notes.append(f"Some gene names repeat ({repeated}). Each is tested apart; gene_index tells which.")
    census = PseudobulkTable(
        genes=tuple(counts.genes),
        is_gene=counts.is_gene,
        unlisted=counts.unlisted,
        rows=rows,
        counts=sums.counts.astype(counts.precision, copy=False),
        group=samples.group,
        columns=samples.columns,
        paired=samples.paired,
        matrix_name=counts.name,
        cell_names=digest_names(counts.obs.index),
        fingerprint=sums.fingerprint(),
        notes=tuple(notes),
        names=names,
        covariates=row_covariates(samples, question.condition),
    )
    return Prepared(question, census, samples, sums, is_control, labelled)


def _pools(rows: pd.DataFrame) -> Ints:
    """A number for each cell type's used rows, whose squares can be summed as one. Other rows get 0."""
    return (1 + combinations(rows["cell_type"])) * (rows["status"].to_numpy() == USED)


def require_few_tests(n_types: int, n_contrasts: int, n_genes: int) -> None:
    """Refuse a table of results that would not fit in memory."""
    if n_types * n_contrasts * n_genes > MOST_TESTS:
        raise InputError(
            f"{plural(n_types, 'cell type')} × {plural(n_contrasts, 'contrast')} × {n_genes:,} genes pass "
            f"the limit of {MOST_TESTS:,} tests. Check {option('cell_type')} and {option('condition')}, or "
            f"choose some with {option('where')}, {option('case')} or {option('contrast')}."
        )


def require_two_unpaired_arms(question: Question, levels: Sequence[str], paired: bool) -> None:
    """Refuse designs that eSVD2's test does not cover."""
    if paired or len(levels) != 2 or question.formula or question.contrasts:
        raise InputError(
            f"{option('method', 'published')} compares two groups of different donors, with no formula or "
            "contrast. Use the default method, which takes this design, or choose two groups with "
            f"{option('control')} and {option('case')}."
        )


def plan_cell_type(prepared: Prepared, name: str, settings: Settings) -> CellType:
    """Choose a cell type's cohort, or give the reason why none of its contrasts can be tested."""
    columns = prepared.census.columns
    try:
        cohort = select_cohort(
            prepared.layout, prepared.sums, prepared.census.rows, name, settings, prepared.is_control
        )
    except UntestableError as error:
        return CellType(name, reason=str(error))
    redundant = redundant_terms(cohort, columns, tuple(prepared.layout.adjustments))
    within = list(dict.fromkeys(np.array(columns.terms)[cohort.within_rows]))
    said = {
        "is left out: it is constant or repeats other columns. The model is the same.": redundant,
        "varies among a donor's cells, and is adjusted for by its effect there.": within,
    }
    notes = tuple(f"{listing(terms)} {text}" for text, terms in said.items() if terms)
    return with_reason(CellType(name, cohort=cohort, notes=notes), columns, prepared.contrasts)


def with_reason(entry: CellType, columns: Columns, contrasts: Sequence[Contrast]) -> CellType:
    """Give a cell type a reason if it can estimate none of the contrasts. Its cohort stays, for retests."""
    if entry.cohort is None:
        return entry
    reasons = [reason for _, reason in with_reasons(entry.cohort, columns, contrasts)]
    return replace(entry, reason=str(reasons[0]) if all(reasons) else "")


def require_any_testable(cell_types: Sequence[CellType]) -> None:
    """Turn the reasons into an error if no cell type is left."""
    require_any_type({entry.name: entry.reason for entry in cell_types})


def most_fits_at_once(cell_types: Sequence[CellType], settings: Settings) -> int:
    """How many cell types' fits memory has room for."""
    if not settings.fits_cells:
        return len(cell_types)
    most_cells = max(len(entry.cohort.cells) for entry in cell_types if entry.cohort is not None)
    return _MOST_CELLS_AT_ONCE // min(most_cells, settings.fit.max_cells)


def fit_cell_type(counts: Counts, prepared: Prepared, planned: CellType, settings: Settings) -> CellType:
    """Add the effects of cells' covariates, the fit and the posterior, as far as the method needs them."""
    cohort = planned.cohort
    if cohort is None:
        return planned
    row = np.searchsorted(cohort.rows, prepared.census.group[cohort.cells])
    depth = prepared.sums.depth[cohort.cells]
    if cohort.within_rows.any():
        values = prepared.layout.of_cells(cohort.cells)[:, cohort.within_rows]
        factors = row_factors(counts, cohort.cells, values, row, depth, prepared.census.counts[cohort.rows])
        planned = replace(planned, cohort=replace(cohort, factors=factors[:, cohort.genes]))
    if not settings.fits_cells or prepared.census.columns.is_screen:
        return planned
    covariates = prepared.layout.cell_covariates(cohort.cells, depth)
    embedding = embed(counts, cohort, covariates, row, prepared.census.counts, settings)
    notes = list(planned.notes)
    if settings.fit.k is not None and embedding.factors.rank < settings.fit.k:
        notes.append(
            f"The rank is {embedding.factors.rank}: it cannot exceed half the cells or half the genes."
        )
    if not embedding.convergence.converged:
        notes.append(f"The fit stopped at {settings.fit.max_iterations} iterations, short of its tolerance.")
    fitted = replace(planned, embedding=embedding, notes=tuple(notes))
    return with_posterior(counts, prepared.census, fitted, settings)


def with_posterior(counts: Counts, census: PseudobulkTable, entry: CellType, settings: Settings) -> CellType:
    """Compute the published method's posterior at the settings' cap."""
    if not settings.as_published or entry.cohort is None or entry.embedding is None:
        return entry
    donor = entry.cohort.donor[np.searchsorted(entry.cohort.rows, census.group[entry.cohort.cells])]
    posterior = donor_posterior(counts, entry.cohort, entry.embedding, donor, settings.posterior)
    return replace(entry, posterior=posterior)


def require_same_counts(counts: Counts, census: PseudobulkTable) -> None:
    """Refuse counts other than those that a result came from."""
    same_shape = (len(counts.obs), len(counts.genes)) == (len(census.group), len(census.genes))
    if not same_shape or sum_groups(counts, census.group).fingerprint() != census.fingerprint:
        raise InputError(
            "These are not the counts that the result came from. "
            "Pass the same cells and genes, in the same order."
        )
