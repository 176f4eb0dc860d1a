"""Which of a table's numbers describe the cells, like hours or a position, and are no gene's counts."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.errors import InputError, listing
from genewinnow.genes import MITOCHONDRIAL, RIBOSOMAL, holds_ids

_FEWEST_CELLS = 20
_EDGE = 20  # columns; labels are joined to either end of a table
_MOST_WITHIN = 2  # holes among the genes; with more, they are a trait of the data
_SURELY_SEEN = 20  # an expected number, which chance does not bring to zero
_CELLS_LOOKED_AT = 2000
_RARELY_SMALL = 0.02  # of cells, with a value of 0 or 1
_OFTEN_HELD = 0.1  # of cells
_NEARLY_TOTAL = 0.9
_FEW = 0.25  # of the names
_LEAST_SLOPE = 0.2  # of a gene's counts on depth, where 1 is proportion
_CLEAR = 3  # standard errors
# Values cannot tell an area in pixels from an abundant transgene, so these words do.
_MEASURE = re.compile(
    r"area|volume|size|diameter|perimeter|radius|width|height|distance|centroid|[xyz]|fov|"
    r"g?mfi|intensity|fluorescence|dapi|[fs]sc(-[ahw])?|hours?|days?|counts?|label"
)
_TRANSGENE = re.compile(
    r"[bcgry]fp|tomato|cherry|scarlet|venus|citrine|neongreen|zsgreen|dsred|lacz|wpre|lucif|cas9|"
    r"(?<![a-z])i?cre(ert2?)?(?![a-z])|[_ ](trans)?gene$",
    re.IGNORECASE,
)
# Families that any list of a vertebrate's genes draws on, and that nobody names cells after.
KNOWN_GENE = re.compile(
    rf"{MITOCHONDRIAL}|{RIBOSOMAL}|(SLC\d+A|ZNF|ZFP|TMEM|LINC|CCDC|NDUF[ABSV]|PSM[ABCD]|MRP[LS]|CXC[LR]|CC[LR]|"
    r"S100A|COL\d+A|EIF|C\d+ORF)\d+[A-Z]?\d?|HLA-\w+|ACTB|GAPDH|B2M|MALAT1",
    re.IGNORECASE,
)


def find_numeric_labels(matrix: sparse.csr_matrix, names: Sequence[str]) -> Ints:
    """The columns of cells × columns whose values no gene among the others could have, or that say so."""
    if matrix.shape[0] < _FEWEST_CELLS:
        return np.zeros(0, int)
    cells = matrix[:: matrix.shape[0] // _CELLS_LOOKED_AT + 1].tocsc()
    n_cells, n_columns = cells.shape
    n_held = np.diff(cells.indptr)
    is_whole = _count(cells, cells.data % 1 != 0) == 0
    is_negative = _count(cells, cells.data < 0) > 0
    is_large = _count(cells, (cells.data != 0) & (cells.data != 1)) > (1 - _RARELY_SMALL) * n_cells
    is_at_edge = (np.arange(n_columns) < _EDGE) | (np.arange(n_columns) >= n_columns - _EDGE)
    # Corrected counts have fractions in rare genes too.
    are_counts_whole = is_whole[n_held < n_cells / 2].all() and is_whole[n_held > 0].mean() > 0.5
    is_label = (~is_whole & are_counts_whole) | (is_negative & (n_held > n_cells / 2))
    has_hole = np.zeros(n_columns, dtype=bool)
    for at in np.flatnonzero(is_whole & ((n_held >= _OFTEN_HELD * n_cells) | is_at_edge)).tolist():
        held = cells.data[cells.indptr[at] : cells.indptr[at + 1]]
        has_hole[at] = _has_a_hole(np.append(held, np.zeros(n_cells - n_held[at])))
    is_odd = _written_unlike_the_rest(names)
    are_holes_rare = (has_hole & ~is_at_edge).sum() <= _MOST_WITHIN
    is_label |= has_hole & (are_holes_rare | (is_odd & is_at_edge))
    is_label &= is_at_edge | is_odd
    for at in np.flatnonzero(is_at_edge & ~is_label).tolist():
        words = _words(names[at])
        is_label[at] = any(map(_MEASURE.fullmatch, words)) and (is_large[at] or len(words) > 1)
    totals = cells @ (~is_label).astype(float)
    for at in np.flatnonzero(is_large & is_at_edge & ~is_label).tolist():
        values = cells[:, at].toarray().ravel()
        is_label[at] = n_columns > 2 * _EDGE and np.all(values >= _NEARLY_TOTAL * (totals - values))
    # Counts that are never 0 or 1 may be of an abundant gene, or be a measurement.
    open_cases = np.flatnonzero(is_large & is_at_edge & ~is_label)
    if len(open_cases := open_cases[[not _is_surely_a_gene(names[at]) for at in open_cases.tolist()]]):
        depth = cells @ (~is_label & ~np.isin(np.arange(n_columns), open_cases)).astype(float)
        ignores_depth = _ignore_depth(cells[:, open_cases].toarray(), depth)
        within = np.flatnonzero(is_large & ~is_at_edge)[:_EDGE]
        if n_columns <= 2 * _EDGE or _ignore_depth(cells[:, within].toarray(), depth).any():
            ignores_depth[:] = False  # genes do that here too
        is_label[open_cases] = ignores_depth & is_odd[open_cases]
        if len(doubtful := open_cases[ignores_depth != is_odd[open_cases]]):
            unclear = listing(names[at] for at in doubtful.tolist())
            raise InputError(
                f"It is not clear whether {unclear} in the table counts a gene "
                "or describes the cells. End its name with '_gene' or with '_label'."
            )
    return np.flatnonzero(is_label & (2 * is_label.sum() < n_columns))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.split(r"[\s_.]+|(?<=[a-z]{3})(?=[A-Z][a-z])", name) if word]


def _is_surely_a_gene(name: str) -> bool:
    return bool(_TRANSGENE.search(name) or KNOWN_GENE.fullmatch(name)) or holds_ids([name])


def _ignore_depth(values: Floats, depth: Floats) -> Mask:
    """The columns that clearly do not grow with the cells' depth, as a gene's counts do in proportion."""
    if not depth.std():
        return np.zeros(values.shape[1], dtype=bool)
    relative = depth / depth.mean() - 1
    shares = values / values.mean(axis=0) - 1
    slope = relative @ shares / (relative @ relative)
    error = np.sqrt(relative**2 @ (shares - np.outer(relative, slope)) ** 2) / (relative @ relative)
    return np.abs(slope) + _CLEAR * error < _LEAST_SLOPE


def _written_unlike_the_rest(names: Sequence[str]) -> Mask:
    """Names of a form that few have, like 'hours', 'Area' or 'CD45_MFI' among 'ACTB' and 'CD4'."""
    case = np.array([name[:1].islower() + 2 * name.isupper() for name in names])
    is_word = np.array([not any(map(str.isdigit, name)) and "-" not in name for name in names])
    is_phrase = np.array([bool(re.search(r"[_ ][A-Za-z]{2,}$", name)) for name in names])
    is_rare = np.bincount(case)[case] < _FEW * len(names)
    return (is_word & is_rare) | (is_phrase & (is_phrase.mean() < _FEW))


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
