"""Which of a table's numbers describe the cells, like hours or a position, and are no gene's counts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask

_FEWEST_CELLS = 20
_EDGE = 20  # columns; labels are joined to either end of a table
_MOST_WITHIN = 2  # holes among the genes; with more, they are a trait of the data
_SURELY_SEEN = 20  # an expected number, which chance does not bring to zero
_CELLS_LOOKED_AT = 2000


def find_numeric_labels(matrix: sparse.csr_matrix, names: Sequence[str]) -> Ints:
    """The columns of cells × columns whose values no gene among the others could have."""
    if matrix.shape[0] < _FEWEST_CELLS:
        return np.zeros(0, int)
    cells = matrix[:: matrix.shape[0] // _CELLS_LOOKED_AT + 1].tocsc()
    n_cells, n_columns = cells.shape
    held = np.split(cells.data, cells.indptr[1:-1])
    n_held = np.diff(cells.indptr)
    is_whole = _count(cells, cells.data % 1 != 0) == 0
    is_negative = _count(cells, cells.data < 0) > 0
    is_at_edge = (np.arange(n_columns) < _EDGE) | (np.arange(n_columns) >= n_columns - _EDGE)
    # Corrected counts have fractions in rare genes too.
    are_counts_whole = is_whole[n_held < n_cells / 2].all() and is_whole[n_held > 0].mean() > 0.5
    is_label = (~is_whole & are_counts_whole) | (is_negative & (n_held > n_cells / 2))
    has_hole = np.zeros(n_columns, dtype=bool)
    is_large = np.zeros(n_columns, dtype=bool)
    for at in np.flatnonzero((n_held >= n_cells / 10) | is_at_edge):
        values = np.append(held[at], np.zeros(n_cells - n_held[at]))
        has_hole[at] = is_whole[at] and _has_a_hole(values)
        is_large[at] = np.mean((values == 0) | (values == 1)) < 0.02
    is_odd = _written_unlike_the_rest(names)
    are_holes_rare = (has_hole & ~is_at_edge).sum() <= _MOST_WITHIN
    is_label |= has_hole & (are_holes_rare | (is_odd & is_at_edge))
    # A transgene is written unlike the genes too, but some cells have one molecule of it or none.
    is_label = (is_label & (is_at_edge | is_odd)) | (is_large & is_at_edge & is_odd)
    totals = cells @ (~is_label).astype(float)
    for at in np.flatnonzero(is_large & is_at_edge & ~is_label):
        values = cells[:, at].toarray().ravel()
        is_label[at] = n_columns > 2 * _EDGE and np.all(values >= 0.9 * (totals - values))  # a total
    return np.flatnonzero(is_label & (2 * is_label.sum() < n_columns))


def _written_unlike_the_rest(names: Sequence[str]) -> Mask:
    """Words in a letter case that few names have, like 'hours' or 'Area' among 'ACTB' and 'CD4'."""
    case = np.array([name[:1].islower() + 2 * name.isupper() for name in names])
    is_word = np.array([not any(map(str.isdigit, name)) and "-" not in name for name in names])
    return is_word & (np.bincount(case)[case] < len(names) / 4)


def _count(cells: sparse.csc_matrix, is_counted: np.ndarray) -> Ints:
    return np.diff(np.append(0, np.cumsum(is_counted))[cells.indptr])


def _has_a_hole(values: Floats) -> bool:
    """Whether many cells have some value and none has the next, which counting cannot bring about.

    In any mixture of Poisson counts, n(k + 1) ≥ n(k)² / n(k − 1) × k / (k + 1).
    """
    distinct, times = np.unique(values, return_counts=True)
    below = np.append(0, times[:-1] * (np.diff(distinct) == 1))
    is_last = np.append(np.diff(distinct) > 1, True) & (distinct > 0)
    # Both numbers are moved by two standard errors, in the direction that favours a gene.
    least = np.maximum(times - 2 * np.sqrt(times), 0) ** 2 / (below + 2 * np.sqrt(below) + 1)
    return bool(np.any((least * distinct)[is_last] >= _SURELY_SEEN * (distinct[is_last] + 1)))
