"""Whether some cells' values are counts, and what they are if not."""

from __future__ import annotations

import numpy as np
from scipy import sparse, special

from genewinnow.arrays import Floats, Ints

LOGGED = "is log-transformed"
NORMALISED = "is normalised for depth"
ROUNDED = "is normalised for depth, and rounded"
LACKS_ONES = "is scaled or normalised (it jumps from 0 to values above 1)"
# Only a pattern speaks for these, so the user's word outweighs them.
DOUBTS = (ROUNDED, LACKS_ONES)

FEWEST_VALUES = 6  # that a cell needs to show a pattern
_OFTEN = 8  # times in one cell
_SURELY_SEEN = 20  # an expected number, which chance does not bring to zero
_LOWEST_CAP = 10  # counts that were cut off at this keep nearly all of their differences
LARGEST_LOG = 25
_MOST_STEPS = 4  # between the two nearest values of a cell


def why_not_counts(cells: sparse.csr_matrix) -> str | None:
    """Say how some cells' values differ from counts, whole or corrected for ambient RNA."""
    values = cells.data
    if not len(values):
        return None
    if np.mean(values < 0) > 0.02:
        return "is scaled (it has negative values)"
    cells = cells[np.diff(cells.indptr) > 0].astype(np.float64)
    if np.mean(values != np.round(values)) < 0.001:
        return _why_not_whole_counts(cells)
    totals = np.asarray(cells.sum(axis=1)).ravel()
    one, two, held = _lowest_values(cells)
    if len(one) >= max(np.sum(np.diff(cells.indptr) >= FEWEST_VALUES) / 2, 1):
        # A cell's lowest values are what its counts of 1 and 2 became.
        if np.median(two / one) < 1.98:
            return LOGGED
        if _evens_out(one, totals[held]):
            return NORMALISED
    closeness = 0.01 if len(totals) >= 10 else 1e-5  # a few cells may be of one depth by chance
    if len(totals) > 2 and np.std(totals) < closeness * np.mean(totals):
        return NORMALISED
    if _varies_too_little(cells):
        return LOGGED
    return _why_on_a_lattice(cells) or (LACKS_ONES if _lacks_ones(cells) else None)


def _why_not_whole_counts(cells: sparse.csr_matrix) -> str | None:
    if _is_binary(cells):
        return "is binarised (it holds only 0 and 1)"
    if _varies_too_little(cells):
        return "is flattened, like rounded logs (its abundant genes vary less than counts can)"
    return ROUNDED if skips_values(cells) or _sums_to_a_round_total(cells) else None


def _evens_out(unit: Floats, totals: Floats) -> bool:
    """Whether the value that each cell gives to one count makes the cells' totals more alike."""
    is_narrower = np.std(np.log(totals)) < 0.75 * np.std(np.log(totals / unit))
    return bool(len(unit) >= 10 and np.std(np.log(unit)) > 0.02 and is_narrower)


def _why_on_a_lattice(cells: sparse.csr_matrix) -> str | None:
    """Normalising makes a cell's values multiples of one number, however few of its genes are left."""
    rows = [np.unique(row[row > 0]) for row in np.split(cells.data, cells.indptr[1:-1])]
    fewest = max(sum(len(row) > 1 for row in rows) / 2, 10)
    # Shared reads, and values with two decimals, are multiples of one number in any case.
    rows = [row for row in rows if len(row) > 1 and np.abs(600 * row - np.round(600 * row)).max() > 0.02]
    units = _units(rows)
    if len(units) >= fewest:
        # A correction takes a little away. It adds nothing.
        return NORMALISED if np.quantile(units, 0.9) > 1.05 or np.std(np.log(units)) > 0.25 else None
    if cells.data.max() < LARGEST_LOG:
        for base in (np.e, 2, 10):
            if len(_units([base**row - 1 for row in rows])) >= fewest:
                return LOGGED
    return None


def _units(rows: list[Floats]) -> Floats:
    """The largest number that a row's rising values are all multiples of, for the rows that have one."""
    found = []
    for row in rows:
        units = np.diff(row, prepend=0).min() / np.arange(1, _MOST_STEPS + 1)
        steps = row / units[:, None]
        slack = np.minimum(1e-3 + 3e-6 * steps[:, -1] ** 2, 0.03)  # float32's error, in the unit too
        fits = np.abs(steps - np.round(steps)).max(axis=1) < slack
        found += units[fits][:1].tolist()
    return np.array(found)


def _is_binary(cells: sparse.csr_matrix) -> bool:
    """Genes that are so often counted once would also be counted twice."""
    ones = cells.getnnz(axis=0)
    twos = np.sum(ones * (ones - 1.0)) / (2 * cells.shape[0])
    return bool(np.all(cells.data == 1) and twos >= _SURELY_SEEN)


def _varies_too_little(cells: sparse.csr_matrix) -> bool:
    """Counts vary at least as Poisson counts do. On a log scale, abundant genes fall far short."""
    n_cells, n_genes = cells.shape
    peak = cells.data.max()
    if peak >= LARGEST_LOG or n_cells < 2:
        return False
    mean = np.asarray(cells.mean(axis=0)).ravel()
    if peak >= _LOWEST_CAP:
        mean[np.bincount(cells.indices[cells.data == peak], minlength=n_genes) > max(0.1 * n_cells, 1)] = 0
    top = np.argsort(-mean)[:10]
    if not len(top := top[mean[top] > 0]):
        return False
    ratios = cells[:, top].toarray().var(axis=0, ddof=1) / mean[top]
    # A marker of some cells varies on any scale, so with enough cells a quarter of the genes can tell.
    ratio = np.quantile(ratios, [0.5, 0.25])
    freedom = np.array([1, 0.25]) * len(top) * (n_cells - 1)
    return bool(np.any((ratio < 0.6) & (special.chdtr(freedom, ratio * freedom) < 1e-6)))


def skips_values(cells: sparse.csr_matrix) -> bool:
    """A cell whose counts were multiplied holds some value often, and the one below it never."""
    values = np.round(np.clip(np.abs(cells.data), 1, 2**31)).astype(np.int64)
    values //= np.gcd.reduce(values)  # one factor for all cells, as when both reads of a pair were counted
    rows = np.repeat(np.arange(cells.shape[0]), sizes := np.diff(cells.indptr))
    pairs, times = np.unique(rows << 32 | values, return_counts=True)
    row = pairs >> 32
    value = pairs & (2**32 - 1)
    is_common = times >= np.maximum(_OFTEN, 0.03 * sizes[row])
    # The lowest value may be a threshold, and the highest a cap.
    is_inner = (value > values.min()) & (value < values.max())
    n_skipping = len(np.unique(row[is_common & is_inner & (np.diff(pairs, prepend=-2) > 1)]))
    return n_skipping >= max(0.1 * np.sum(sizes >= 2 * _OFTEN), 3)


def _sums_to_a_round_total(cells: sparse.csr_matrix) -> bool:
    """Deep cells that were scaled to a power of ten miss it narrowly, on both sides.

    Counts that were downsampled to it never exceed it, or if thinned at random, scatter far more.
    """
    totals = np.asarray(cells.astype(np.float64).sum(axis=1)).ravel()
    if len(totals := totals[totals > 0]) < 10:
        return False
    target = 10 ** np.round(np.log10(np.median(totals)))
    is_narrow = np.median(np.abs(totals - target)) < 0.3 * np.sqrt(target)
    return bool(target >= 1e4 and is_narrow and np.mean(totals > target) > 0.1)


def _lowest_values(cells: sparse.csr_matrix) -> tuple[Floats, Floats, Ints]:
    """The two lowest values of each cell whose lowest is also its commonest, as 1 is; and those cells."""
    found = []
    for cell, row in enumerate(np.split(cells.data, cells.indptr[1:-1])):
        distinct, times = np.unique(row[row > 0], return_counts=True)
        if len(row) >= FEWEST_VALUES and len(times) > 1 and times[0] >= max(times.max(), 2, 0.1 * len(row)):
            # Reads that were shared out between genes put many rare values between 1 and 2.
            second = 1 + np.argmax(times[1:]) if distinct[0] == 1 else 1
            found.append((distinct[0], distinct[second], cell))
    one, two, held = np.reshape(found, (-1, 3)).T
    return one, two, held.astype(int)


def _lacks_ones(cells: sparse.csr_matrix) -> bool:
    """Counts with many zeros have many ones, and a correction only makes those smaller."""
    values = cells.data[cells.data < cells.data.max()]  # scaled data is often clipped at a whole number
    is_sparse = cells.nnz < 0.8 * cells.shape[0] * len(np.unique(cells.indices))
    # Estimated read counts can lack ones too, but many of them are whole.
    return bool(is_sparse and len(values) and np.mean((values <= 1) | (values == np.round(values))) < 0.05)
