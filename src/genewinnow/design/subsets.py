"""One cell type's rows: which are large enough, their design, and what they cannot estimate."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.design.batches import FEWEST_PER_ARM
from genewinnow.design.contrasts import Columns, Contrast
from genewinnow.design.groups import combinations, distinct_in_groups
from genewinnow.design.limits import Minimums
from genewinnow.design.samples import Samples
from genewinnow.errors import InputError, UntestableError, listing, plural
from genewinnow.stats.matrices import Design, independent_columns, is_estimable, membership
from genewinnow.status import USED

_LEAST_WITHIN = 2 / 3  # below it, slopes measured within rows are too unsure to carry between them
_REASONS_SHOWN = 3
_TINY = 1e-6
_ARM_AND_DONOR = ("cell_type", "condition", "donor")
_SMALL_ARM = {what: f"too few {what} with this condition" for what in ("batches", "cells", "donors")}


@dataclass(frozen=True, kw_only=True)
class Subset:
    """`rows` are positions in `Samples.rows`, and `cells` in the input. `matrix` keeps redundant columns.

    `donor` numbers the rows' independent units: donors, or the batches that are named in `batches` if
    those are a random effect. `shortfalls` says why levels of the condition were left out. The columns
    `within_rows` are empty in `matrix`: the analysis adjusts for them among each row's cells.

    In a screen, `level` numbers each row's level, and `shortfalls` has a text, often empty, for every level.
    """

    rows: Ints
    donor: Ints
    cells: Ints
    matrix: Floats
    shortfalls: tuple[str, ...]
    within_rows: Mask
    batches: tuple[str, ...] = ()
    level: Ints | None = None

    def design(self) -> Design:
        """The design without its redundant columns."""
        return Design(self.matrix[:, independent_columns(self.matrix)], self.donor)


@dataclass(frozen=True)
class _Rows:
    """Some described rows: their `places` among all, and the columns that the limits read."""

    places: Ints
    condition: np.ndarray
    donor: np.ndarray
    n_cells: Floats
    status: np.ndarray

    def only(self, chosen: Mask | Ints) -> _Rows:
        return _Rows(**{name: values[chosen] for name, values in vars(self).items()})

    @property
    def has_cells(self) -> bool:
        return not np.isnan(self.n_cells).any()


def describe_rows(
    samples: Samples,
    minimums: Minimums,
    depth: Floats | None = None,
    has_counts: Mask | None = None,
    faults: Mapping[str, Mask] | None = None,
) -> pd.DataFrame:
    """Add each row's `n_cells` and `status`: 'used', or why it is too small.

    Cells of no `depth` do not count, nor do rows without `has_counts`. Where the cells are not known,
    `n_cells` is NaN, which falls below no limit.
    """
    n_cells = _count_cells(samples, depth)
    status = np.full(len(n_cells), USED, dtype=object)
    fewest = max(minimums.min_cells_per_donor, 1)
    status[n_cells < fewest] = f"fewer than {plural(fewest, 'cell')}"
    is_empty = np.bincount(samples.group[samples.group >= 0], minlength=len(status)) == 0
    status[is_empty & (status == USED)] = "no counts"
    if has_counts is not None:
        status[~has_counts & (samples.summed | (status == USED))] = "no counts"
    for fault, is_faulty in (faults or {}).items():
        status[is_faulty & (status == USED)] = fault
    if samples.levels:
        used = np.flatnonzero(status == USED)
        cell_type, condition, donor = (samples.rows[name].to_numpy()[used] for name in _ARM_AND_DONOR)
        arm = combinations(cell_type, condition)
        shortages = {
            "batches": distinct_in_groups(arm, samples.unit[used]) < FEWEST_PER_ARM,
            "cells": np.bincount(arm, n_cells[used]) < minimums.min_cells_per_arm,
            "donors": distinct_in_groups(arm, donor) < minimums.min_donors_per_arm,
        }
        for what, few in shortages.items():
            status[used[few[arm]]] = _SMALL_ARM[what]
    return samples.rows.assign(n_cells=n_cells, status=status)


def _count_cells(samples: Samples, depth: Floats | None) -> Ints | Floats:
    if samples.summed and samples.n_cells is None:
        return np.full(len(samples.rows), np.nan)
    inside = samples.group >= 0 if depth is None else depth > 0
    weights = None if samples.n_cells is None else samples.n_cells[inside]
    return np.bincount(samples.group[inside], weights, len(samples.rows)).astype(np.int64)


def select_rows(
    samples: Samples,
    described: pd.DataFrame,
    cell_type: str,
    minimums: Minimums,
    depth: Floats | None = None,
    adjusts_cells: bool = False,
) -> Subset:
    """Gather a cell type's usable rows, or raise `UntestableError` with the reason.

    A row's covariates are the means of its cells', weighted by `depth`. If the analysis `adjusts_cells`,
    those that vary mostly within rows are left to it.
    """
    every = _Rows(
        described.index.to_numpy(), *(described[each.name].to_numpy() for each in fields(_Rows)[1:])
    )
    of_type = every.only(described["cell_type"].to_numpy() == cell_type)
    used = of_type.only(of_type.status == USED)
    shortfalls = _shortfalls(of_type, samples, minimums)
    is_screen = samples.columns.is_screen
    _require_enough(used, _in_brief(shortfalls) if is_screen else shortfalls, minimums)
    rows = used.places
    depth = np.ones(len(samples.group)) if depth is None else depth
    cells = np.flatnonzero(np.isin(samples.group, rows) & (depth > 0))
    values = samples.of_cells(cells)
    row = np.searchsorted(rows, samples.group[cells])
    within_rows = np.zeros(values.shape[1], dtype=bool)
    if adjusts_cells and not samples.summed:
        tested = np.zeros_like(within_rows)
        for contrast in () if is_screen else samples.contrasts:
            tested |= contrast.weights.any(axis=0)
        within_rows = _varies_within_rows(values, row, depth[cells], samples.columns, tested)
    matrix = row_means(values, row, depth[cells]) * ~within_rows
    matrix[:, : samples.comparison.shape[1]] = samples.comparison[rows]
    matrix[np.abs(matrix) < 1e-12] = 0
    unit, names = pd.factorize(samples.unit[rows])
    return Subset(
        rows=rows,
        donor=unit,
        cells=cells,
        matrix=matrix,
        shortfalls=shortfalls,
        within_rows=within_rows,
        batches=tuple(names) if samples.columns.random else (),
        level=pd.Index(samples.levels).get_indexer(used.condition) if is_screen else None,
    )


def row_means(values: Floats, row: Ints, depth: Floats) -> Floats:
    """The depth-weighted mean of the cells' values in each row."""
    return membership(row, depth) @ values / np.bincount(row, depth)[:, None]


def _varies_within_rows(values: Floats, row: Ints, depth: Floats, columns: Columns, tested: Mask) -> Mask:
    """The columns of those covariates and batches that vary mostly within rows, and are not tested."""
    within = depth @ (values - row_means(values, row, depth)[row]) ** 2
    total = depth @ (values - depth @ values / depth.sum()) ** 2
    chosen = np.zeros(len(total), dtype=bool)
    for term in set(columns.terms[len(total) - columns.n_adjustments :]):
        of_term = columns.of_term(term)
        if within[of_term].sum() > _LEAST_WITHIN * total[of_term].sum() + 1e-9 and not tested[of_term].any():
            chosen |= of_term
    return chosen


def _shortfalls(rows: _Rows, samples: Samples, minimums: Minimums) -> tuple[str, ...]:
    has_cells = rows.has_cells
    is_large = np.isin(rows.status, [USED, *_SMALL_ARM.values()])
    enough = f"{minimums.min_cells_per_donor} or more cells" if has_cells else "counts"
    too_small = (
        rows.n_cells < max(minimums.min_cells_per_donor, 1) if has_cells else rows.status == "no counts"
    )
    if faults := dict.fromkeys(rows.status[~too_small & ~is_large]):
        enough += f" (not counting those with {' or '.join(faults)})"
    rows_of: dict[str, list[int]] = {}
    for row in np.flatnonzero(is_large).tolist():
        rows_of.setdefault(rows.condition[row], []).append(row)
    reasons = []
    for level in samples.levels:
        arm = rows.only(np.array(rows_of.get(level, []), dtype=int))
        n_donors = len(set(arm.donor))
        n_cells = int(np.nansum(arm.n_cells))
        if n_donors < minimums.min_donors_per_arm:
            reasons.append(
                f"too few donors: '{level}' has {n_donors} with {enough}, "
                f"and each condition needs {minimums.min_donors_per_arm}"
            )
        elif has_cells and n_cells < minimums.min_cells_per_arm:
            reasons.append(
                f"too few cells: '{level}' has {n_cells}, and each condition needs "
                f"{minimums.min_cells_per_arm}"
            )
        elif len(set(samples.unit[arm.places])) < FEWEST_PER_ARM:
            reasons.append(
                f"too few batches: '{level}' lies in one of {listing(samples.columns.random)}, and each "
                f"condition needs {FEWEST_PER_ARM}"
            )
        elif samples.columns.is_screen:
            reasons.append("")
    if reasons and reasons[-1] and samples.strays:
        reasons[-1] += f". {samples.strays}"
    return tuple(reasons)


def _in_brief(shortfalls: Iterable[str]) -> tuple[str, ...]:
    """A few of a screen's reasons, which may be thousands."""
    reasons = list(filter(None, shortfalls))
    more = [f"and so for {len(reasons) - _REASONS_SHOWN:,} more"] if len(reasons) > _REASONS_SHOWN else []
    return (*reasons[:_REASONS_SHOWN], *more)


def _require_enough(used: _Rows, shortfalls: tuple[str, ...], minimums: Minimums) -> None:
    if shortfalls and len(set(used.condition)) < 2:
        raise UntestableError("; ".join(shortfalls))
    n_arms = distinct_in_groups(combinations(used.donor), used.condition)
    has_cells = used.has_cells
    # Two pairs leave a degree of freedom, as three unpaired donors do.
    are_two_pairs = (n_arms > 1).sum() >= 2 and minimums.min_donors <= Minimums.min_donors
    if len(n_arms) < minimums.min_donors and not are_two_pairs:
        enough = "enough cells" if has_cells else "counts"
        raise UntestableError(
            f"too few donors: {len(n_arms)} have {enough}, and {minimums.min_donors} are needed"
        )
    if has_cells and (n_cells := int(used.n_cells.sum())) < minimums.min_cells:
        raise UntestableError(f"too few cells: there are {n_cells}, and {minimums.min_cells} are needed")


def require_any_type(reasons: Mapping[str, str]) -> None:
    """Raise `InputError` if every cell type has a reason not to be tested."""
    if reasons and all(reasons.values()):
        if len(distinct := set(reasons.values())) == 1:
            raise InputError(f"Nothing can be tested: {distinct.pop()}.")
        each = " ".join(f"'{name}': {reason}." for name, reason in list(reasons.items())[:6])
        raise InputError(f"None of the {len(reasons)} cell types can be tested. {each}")


def with_reasons(
    subset: Subset, columns: Columns, contrasts: Sequence[Contrast]
) -> list[tuple[Contrast, str | None]]:
    """Each contrast as a subset can test it, and the reason if it cannot."""
    if subset.level is not None:
        return list(zip(contrasts, _why_not_in_screen(subset, subset.level, columns, contrasts), strict=True))
    narrowed = [_among_present(subset, columns, contrast) for contrast in contrasts]
    return [(contrast, why_untestable(subset, columns, contrast)) for contrast in narrowed]


def _among_present(subset: Subset, columns: Columns, contrast: Contrast) -> Contrast:
    """The joint test of a term, without the levels that were left out. These may include the control."""
    if not (
        subset.shortfalls and contrast.is_joint and contrast.name.removesuffix(" (joint)") in columns.terms
    ):
        return contrast
    weights = contrast.weights
    present = weights[(weights > 0) @ subset.matrix.any(axis=0)]
    for candidate in (present, present[1:] - present[:1]):
        if len(candidate) and is_estimable(subset.matrix * ~columns.is_adjustment, candidate):
            return replace(contrast, weights=candidate)
    return contrast


def shared_columns(subset: Subset, level: Ints) -> Floats:
    """What a screen's levels share: the intercept, adjustments, and donors that hold several levels."""
    is_paired = len(np.unique(subset.donor * (level.max() + 1) + level)) > subset.donor.max() + 1
    donors = subset.donor[:, None] == np.arange(1, subset.donor.max() + 1 if is_paired else 1)
    return np.column_stack([subset.matrix, donors])


def _why_not_in_screen(
    subset: Subset, level: Ints, columns: Columns, contrasts: Sequence[Contrast]
) -> list[str | None]:
    """Levels can be compared if they differ only in what also varies within levels."""
    shared = shared_columns(subset, level)
    shared = shared / np.maximum(np.abs(shared).max(axis=0), 1e-300)
    means = np.zeros((len(columns.levels), shared.shape[1]))
    means[: level.max() + 1] = membership(level, 1 / np.bincount(level)[level]) @ shared
    _, strength, directions = np.linalg.svd(shared - means[level], full_matrices=False)
    seen = directions[strength > _TINY]
    unseen = means - means @ seen.T @ seen
    if len(level) - len(np.unique(level)) <= len(seen):
        return [_too_many_columns(subset)] * len(contrasts)
    terms = np.array([*columns.terms, *["the donor"] * (shared.shape[1] - len(columns.terms))])

    def reason(levels: Sequence[int], weights: Floats) -> str | None:
        if shortfalls := _in_brief(subset.shortfalls[each] for each in levels):
            return "; ".join(shortfalls)
        if (is_culprit := np.abs(weights @ unseen[list(levels)]).max(axis=0) > _TINY).any():
            return (
                f"{listing(dict.fromkeys(terms[is_culprit].tolist()))} is confounded with "
                f"'{columns.condition}': the levels compared do not overlap in it, so their effects cannot "
                "be told apart. Each batch and replicate needs cells of the control"
            )
        return None

    def reason_of_joint() -> str | None:
        reasons = (reason((0, each), np.array([[-1, 1]])) for each in range(1, len(columns.levels)))
        first = next(reasons)
        return first if first and all(reasons) else None

    return [reason(each.levels, each.weights) if each.levels else reason_of_joint() for each in contrasts]


def why_untestable(subset: Subset, columns: Columns, contrast: Contrast) -> str | None:
    """Explain, in terms of the user's columns, why a contrast cannot be estimated in a subset."""
    matrix = subset.matrix
    weights = contrast.weights
    if is_estimable(matrix, weights):
        return _why_no_replicates(subset, weights)
    wanted = set(np.array(columns.terms)[weights.any(axis=0)])
    if subset.within_rows[weights.any(axis=0)].any():
        return "this covariate of cells was adjusted for within donors. Run again with this contrast"
    others = [term for term in dict.fromkeys(columns.terms) if term not in wanted]
    others = [term for term in others if not columns.constant[columns.of_term(term)].any()]

    def estimable_without(terms: list[str]) -> bool:
        keep = ~np.isin(columns.terms, terms)
        return is_estimable(matrix[:, keep], weights[:, keep])

    if not estimable_without(others):
        return "; ".join(subset.shortfalls) or "no donor has one of the combinations that it compares"
    culprits = others
    for term in others:  # keep each term that does no harm
        if estimable_without(fewer := [other for other in culprits if other != term]):
            culprits = fewer
    if independent_columns(matrix).sum() == len(matrix) and len(culprits) > 1:
        return _too_many_columns(subset)
    remedies = [columns.remedies[term] for term in culprits if term in columns.remedies]
    remedy = ". ".join(remedies) or (
        "Add donors that break the pattern; a batch needs two or more labels in each group"
    )
    return (
        f"{listing(culprits)} is confounded with {listing(sorted(wanted))}: the groups compared do not "
        "overlap in it, so their effects cannot be told apart. Leaving it out would report its "
        f"effect as a difference between the groups. {remedy}"
    )


def _why_no_replicates(subset: Subset, weights: Floats) -> str | None:
    """Whether any variation is left to test the contrast by, among rows or among donors as it needs."""
    rank = int(independent_columns(subset.matrix).sum())
    means = row_means(subset.matrix, subset.donor, np.ones(len(subset.donor)))
    within = subset.matrix - means[subset.donor]
    within[np.abs(within) < 1e-9 * np.abs(subset.matrix).max(axis=0)] = 0
    donor_columns = rank - int(independent_columns(within).sum())
    no_donors_left = donor_columns >= len(means) and not is_estimable(within, weights)
    return _too_many_columns(subset) if rank >= len(subset.matrix) or no_donors_left else None


def _too_many_columns(subset: Subset) -> str:
    units = "batches" if subset.batches else "donors"
    return (
        f"too few {units}: the condition, covariates and batches use up all {subset.donor.max() + 1}, and "
        f"none is left to measure how {units} vary. Use fewer covariates or batches"
    )


def redundant_terms(subset: Subset, columns: Columns, adjustments: tuple[str, ...]) -> list[str]:
    """The covariates and batches that add nothing to the others, and so are left out."""
    remaining = subset.matrix.copy()
    redundant = []
    rank = independent_columns(remaining).sum()
    for term in reversed(adjustments):
        of_term = columns.of_term(term) & columns.is_adjustment
        if not subset.within_rows[of_term].any() and independent_columns(remaining * ~of_term).sum() == rank:
            remaining *= ~of_term
            redundant.append(term)
    return redundant[::-1]
