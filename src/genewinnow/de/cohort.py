"""One cell type's cohort: the rows and genes that can be tested, and its design."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.counts.sums import GroupSums
from genewinnow.de.cell_covariates import row_means, varies_within_rows
from genewinnow.de.control_genes import controls_among
from genewinnow.de.settings import CohortLimits, Settings
from genewinnow.design.contrasts import Columns, Contrast
from genewinnow.design.layout import Layout
from genewinnow.design.samples import Study
from genewinnow.design.shuffles import draw_shuffles
from genewinnow.errors import UntestableError, listing, plural
from genewinnow.stats.donor_model.response import SummedCounts
from genewinnow.stats.matrices import Design, independent_columns, is_estimable, membership
from genewinnow.status import USED

_FEWEST_GENES = 10


@dataclass(frozen=True)
class Cohort:
    """`rows`, `cells` and `genes` are positions in the study. `matrix` keeps its redundant columns.

    `shuffles` holds the condition's columns under reassigned labels, shuffles × rows × columns.
    `shortfalls` says why levels of the condition were left out. The columns `within_rows` are
    empty in `matrix`, and act through `factors`, rows × genes. `is_control` marks the control
    genes among `genes`, if any were given. Of summed input, `cells` are the input's rows.
    """

    rows: Ints
    donor: Ints
    cells: Ints
    genes: Ints
    overdispersion: Floats
    matrix: Floats
    shuffles: Floats
    shortfalls: tuple[str, ...]
    within_rows: Mask
    factors: Floats | None = None
    is_control: Mask | None = None

    def summed(self, counts: Floats) -> SummedCounts:
        """This cohort's part of the study's rows × genes table."""
        own = counts[np.ix_(self.rows, self.genes)].astype(float)
        return SummedCounts(own, self.overdispersion, self.factors, self.is_control)

    def design(self) -> Design:
        """The design without its redundant columns."""
        return Design(self.matrix[:, independent_columns(self.matrix)], self.donor)


def describe_rows(layout: Layout, sums: GroupSums, limits: CohortLimits) -> pd.DataFrame:
    """Add each row's cells, counts and `status`: 'used', or why it is too small.

    Where the cells are not known, `n_cells` is NaN, which falls below no limit.
    """
    study = layout.study
    rows = study.rows.assign(
        n_cells=_count_cells(study, sums), total_count=sums.depth_moments[0], status=USED
    )
    fewest = max(limits.min_cells_per_donor, 1)
    rows.loc[rows["n_cells"] < fewest, "status"] = f"fewer than {plural(fewest, 'cell')}"
    if study.summed:
        rows.loc[rows["total_count"] == 0, "status"] = "no counts"
    if study.levels:
        arms = rows[rows["status"] == USED].groupby(["cell_type", "condition"])
        few_donors = arms["donor"].transform("nunique") < limits.min_donors_per_arm
        few_cells = arms["n_cells"].transform("sum", min_count=1) < limits.min_cells_per_arm
        rows.loc[few_cells.index[few_cells], "status"] = "too few cells with this condition"
        rows.loc[few_donors.index[few_donors], "status"] = "too few donors with this condition"
    return rows


def _count_cells(study: Study, sums: GroupSums) -> Ints | Floats:
    if study.summed and study.n_cells is None:
        return np.full(len(study.rows), np.nan)
    inside = sums.depth > 0
    weights = None if study.n_cells is None else study.n_cells[inside]
    return np.bincount(study.group[inside], weights, len(study.rows)).astype(np.int64)


def select_cohort(
    layout: Layout,
    sums: GroupSums,
    described: pd.DataFrame,
    cell_type: str,
    settings: Settings,
    tested: Mask,
    is_control: Mask | None = None,
) -> Cohort:
    """Gather a cell type's usable rows and genes, or raise `UntestableError` with the reason.

    `is_control` marks control genes among the input's.
    """
    of_type = described[described["cell_type"] == cell_type]
    used = of_type[of_type["status"] == USED]
    shortfalls = _shortfalls(of_type, layout.study.levels, settings.limits)
    _require_enough(used, shortfalls, settings.limits)
    rows = used.index.to_numpy()
    totals = sums.totals(rows)[0]
    fewest = 0 if settings.method == "published" else settings.limits.min_gene_count
    genes = np.flatnonzero((totals >= fewest) & (totals > 0))
    if len(genes) < _FEWEST_GENES:
        raise UntestableError(
            f"too few genes: {len(genes)} have enough counts, and the test learns sizes and variances "
            f"from at least {_FEWEST_GENES}. Give it all genes, not a selection"
        )
    cells = np.flatnonzero(np.isin(sums.group, rows) & (sums.depth > 0))
    by_cell = layout.of_cells(cells), np.searchsorted(rows, sums.group[cells]), sums.depth[cells]
    summed = layout.study.summed  # then nothing is known of how a row's cells vary
    within_rows = np.zeros_like(tested) if summed else varies_within_rows(*by_cell, layout.columns, tested)
    overdispersion = np.ones(len(genes)) if summed else sums.overdispersion(rows)[genes]
    matrix = row_means(*by_cell) * ~within_rows
    matrix[:, : layout.comparison.shape[1]] = layout.comparison[rows]
    matrix[np.abs(matrix) < 1e-12] = 0
    donor = pd.factorize(used["donor"])[0]
    shuffles = draw_shuffles(
        layout, rows, donor, matrix, settings.n_shuffles, np.random.default_rng(settings.seed)
    )
    return Cohort(
        rows,
        donor,
        cells,
        genes,
        overdispersion,
        matrix,
        shuffles,
        shortfalls,
        within_rows,
        is_control=controls_among(is_control, genes),
    )


def _shortfalls(rows: pd.DataFrame, levels: tuple[str, ...], limits: CohortLimits) -> tuple[str, ...]:
    has_cells = rows["n_cells"].notna().all()
    large = (
        rows[rows["n_cells"] >= limits.min_cells_per_donor] if has_cells else rows[rows["total_count"] > 0]
    )
    enough = f"{limits.min_cells_per_donor} or more cells" if has_cells else "counts"
    reasons = []
    for level in levels:
        arm = large[large["condition"] == level]
        n_donors, n_cells = arm["donor"].nunique(), int(arm["n_cells"].sum())
        if n_donors < limits.min_donors_per_arm:
            reasons.append(
                f"too few donors: '{level}' has {n_donors} with {enough}, "
                f"and each condition needs {limits.min_donors_per_arm}"
            )
        elif has_cells and n_cells < limits.min_cells_per_arm:
            reasons.append(
                f"too few cells: '{level}' has {n_cells}, and each condition needs {limits.min_cells_per_arm}"
            )
    return tuple(reasons)


def _require_enough(used: pd.DataFrame, shortfalls: tuple[str, ...], limits: CohortLimits) -> None:
    n_donors, n_cells = used["donor"].nunique(), int(used["n_cells"].sum())
    has_cells = used["n_cells"].notna().all()
    if shortfalls and used["condition"].nunique() < 2:
        raise UntestableError("; ".join(shortfalls))
    if n_donors < limits.min_donors:
        enough = "enough cells" if has_cells else "counts"
        raise UntestableError(f"too few donors: {n_donors} have {enough}, and {limits.min_donors} are needed")
    if has_cells and n_cells < limits.min_cells:
        raise UntestableError(f"too few cells: there are {n_cells}, and {limits.min_cells} are needed")


def why_untestable(cohort: Cohort, columns: Columns, contrast: Contrast) -> str | None:
    """Explain, in terms of the user's columns, why a contrast cannot be estimated in a cohort."""
    matrix, weights = cohort.matrix, contrast.weights
    if is_estimable(matrix, weights):
        return _why_no_replicates(cohort, weights)
    wanted = set(np.array(columns.terms)[weights.any(axis=0)])
    if cohort.within_rows[weights.any(axis=0)].any():
        return "this covariate of cells was adjusted for within donors. Run again with this contrast"
    others = [term for term in dict.fromkeys(columns.terms) if term not in wanted]
    others = [term for term in others if not columns.constant[columns.of_term(term)].any()]

    def estimable_without(terms: list[str]) -> bool:
        keep = ~np.isin(columns.terms, terms)
        return is_estimable(matrix[:, keep], weights[:, keep])

    if not estimable_without(others):
        return "; ".join(cohort.shortfalls) or "no donor has one of the combinations that it compares"
    culprits = others
    for term in others:  # keep each term that does no harm
        if estimable_without(fewer := [other for other in culprits if other != term]):
            culprits = fewer
    if independent_columns(matrix).sum() == len(matrix) and len(culprits) > 1:
        return _too_many_columns(cohort)
    return (
        f"{listing(culprits)} is confounded with {listing(sorted(wanted))}: the groups compared do not "
        f"overlap in it, so their effects cannot be told apart. Leave it out and read the result as "
        "their joint effect, or add donors that break the pattern"
    )


def _why_no_replicates(cohort: Cohort, weights: Floats) -> str | None:
    """Whether any variation is left to judge the contrast by, among rows or among donors as it needs."""
    rank = int(independent_columns(cohort.matrix).sum())
    by_donor = membership(cohort.donor)
    within = cohort.matrix - (by_donor @ cohort.matrix / np.asarray(by_donor.sum(axis=1)))[cohort.donor]
    within[np.abs(within) < 1e-9 * np.abs(cohort.matrix).max(axis=0)] = 0
    donor_columns = rank - int(independent_columns(within).sum())
    no_donors_left = donor_columns >= by_donor.shape[0] and not is_estimable(within, weights)
    return _too_many_columns(cohort) if rank >= len(cohort.matrix) or no_donors_left else None


def _too_many_columns(cohort: Cohort) -> str:
    return (
        f"too few donors: the condition, covariates and batches use up all {cohort.donor.max() + 1}, and "
        "none is left to measure how donors vary. Use fewer covariates or batches"
    )


def redundant_terms(cohort: Cohort, columns: Columns, adjustments: tuple[str, ...]) -> list[str]:
    """The covariates and batches that add nothing to the others, and so are left out."""
    remaining, redundant = cohort.matrix.copy(), []
    rank = independent_columns(remaining).sum()
    for term in reversed(adjustments):
        own = columns.of_term(term)
        own[: len(own) - columns.n_adjustments] = False
        if not cohort.within_rows[own].any() and independent_columns(remaining * ~own).sum() == rank:
            remaining *= ~own
            redundant.append(term)
    return redundant[::-1]
