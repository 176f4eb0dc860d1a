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
RARELY_WHOLE = 0.01  # of a cell's values
OFTEN_NEGATIVE = 0.02  # of the values; fewer are faults of single counts
LARGEST_LOG = 25
_FEWEST_CELLS = 10  # for a pattern across cells
_SURELY_SEEN = 20  # an expected number, which chance does not bring to zero
_STRAY_FRACTIONS = 0.001  # of the values of whole counts
_LEAST_DOUBLING = 1.98  # a cell's second value over its first, which logs make less than 2
_COMMONEST = 0.1  # of a cell's values, that its ones are at least
_FEW_LIKE_COUNTS = 0.05  # of the values are whole or at most 1
_MOST_FILLED = 0.8  # of a matrix that has many zeros

# Totals, by their standard deviation over their mean. A few cells may be of one depth by chance.
_EQUAL_TOTALS = 0.01
_EQUAL_TOTALS_OF_FEW = 1e-5
_NARROWER = 0.75  # the spread of log totals, over what it would be with one unit
_UNITS_DIFFER = 0.02  # the standard deviation of the cells' log units
_LEAST_TARGET = 1e4  # that cells are scaled to and then rounded
_ROUNDING_SCATTER = 0.3  # of a Poisson total's standard deviation
_OFTEN_OVER = 0.1  # of cells, with totals above the target

# Values that are multiples of one unit.
_MOST_STEPS = 4  # between the two nearest values of a cell
_USUAL_PARTS = 600  # of one count: hundredths, and shares among up to six genes
_OFF_USUAL = 0.02  # of such a part
_RAISED_UNIT = 1.05  # in the highest tenth of cells
_UNITS_SCATTER = 0.25  # the standard deviation of log units, beyond any correction's
_STEP_SLACK = 1e-3  # of a unit
_UNIT_ERROR = 3e-6  # float32's, which grows with the square of the multiple
_MOST_SLACK = 0.03

# Genes that vary less than counts can.
_ABUNDANT_GENES = 10
_BELOW_POISSON = 0.6  # variance over mean
_NO_CHANCE = 1e-6  # a p-value
_LOWEST_CAP = 10  # counts that were cut off at this keep nearly all of their differences
_OFTEN_CAPPED = 0.1  # of cells

# Cells that skip a value.
_OFTEN = 8  # times in one cell
_OFTEN_SHARE = 0.03  # of its values
_MANY_SKIP = 0.1  # of cells
_FEWEST_SKIP = 3


def why_not_counts(cells: sparse.csr_matrix) -> str | None:
    """Say how some cells' values differ from counts, whole or corrected for ambient RNA."""
    values = cells.data
    if not len(values):
        return None
    if np.mean(values < 0) > OFTEN_NEGATIVE:
        return "is scaled (it has negative values)"
    indptr = np.unique(cells.indptr)  # leaves out empty cells
    shape = len(indptr) - 1, cells.shape[1]
    cells = sparse.csr_matrix((values.astype(float), cells.indices, indptr), shape)
    if np.mean(values != np.round(values)) < _STRAY_FRACTIONS:
        return _why_not_whole_counts(cells)
    totals = np.asarray(cells.sum(axis=1)).ravel()
    one, two, held = _lowest_values(cells)
    if len(one) >= max(np.sum(np.diff(cells.indptr) >= FEWEST_VALUES) / 2, 1):
        # A cell's lowest values are what its counts of 1 and 2 became.
        if np.median(two / one) < _LEAST_DOUBLING:
            return LOGGED
        if _evens_out(one, totals[held]):
            return NORMALISED
    closeness = _EQUAL_TOTALS if len(totals) >= _FEWEST_CELLS else _EQUAL_TOTALS_OF_FEW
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
    is_narrower = np.std(np.log(totals)) < _NARROWER * np.std(np.log(totals / unit))
    return bool(len(unit) >= _FEWEST_CELLS and np.std(np.log(unit)) > _UNITS_DIFFER and is_narrower)


def _why_on_a_lattice(cells: sparse.csr_matrix) -> str | None:
    """Normalising makes a cell's values multiples of one number, however few of its genes are left."""
    rows = [np.unique(row[row > 0]) for row in np.split(cells.data, cells.indptr[1:-1])]
    fewest = max(sum(len(row) > 1 for row in rows) / 2, _FEWEST_CELLS)
    # Shared reads, and values with two decimals, are multiples of one number in any case.
    rows = [row for row in rows if len(row) > 1 and _off_whole(_USUAL_PARTS * row) > _OFF_USUAL]
    units = _units(rows)
    if len(units) >= fewest:
        # A correction takes a little away. It adds nothing.
        is_raised = np.quantile(units, 0.9) > _RAISED_UNIT
        return NORMALISED if is_raised or np.std(np.log(units)) > _UNITS_SCATTER else None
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
        slack = np.minimum(_STEP_SLACK + _UNIT_ERROR * steps[:, -1] ** 2, _MOST_SLACK)
        fits = _off_whole(steps) < slack
        found += units[fits][:1].tolist()
    return np.array(found)


def _off_whole(values: Floats) -> Floats:
    """How far each row is from whole numbers, at most."""
    return np.abs(values - np.round(values)).max(axis=-1)


def _is_binary(cells: sparse.csr_matrix) -> bool:
    """Genes that are so often counted once would also be counted twice."""
    if not np.all(cells.data == 1):
        return False
    ones = cells.getnnz(axis=0)
    twos = np.sum(ones * (ones - 1.0)) / (2 * cells.shape[0])
    return bool(twos >= _SURELY_SEEN)


def _varies_too_little(cells: sparse.csr_matrix) -> bool:
    """Counts vary at least as Poisson counts do. On a log scale, abundant genes fall far short."""
    n_cells, n_genes = cells.shape
    peak = cells.data.max()
    if peak >= LARGEST_LOG or n_cells < 2:
        return False
    mean = np.asarray(cells.mean(axis=0)).ravel()
    if peak >= _LOWEST_CAP:
        n_capped = np.bincount(cells.indices[cells.data == peak], minlength=n_genes)
        mean[n_capped > max(_OFTEN_CAPPED * n_cells, 1)] = 0
    top = np.argsort(-mean)[:_ABUNDANT_GENES]
    if not len(top := top[mean[top] > 0]):
        return False
    ratios = cells[:, top].toarray().var(axis=0, ddof=1) / mean[top]
    # A marker of some cells varies on any scale, so with enough cells a quarter of the genes can tell.
    ratio = np.quantile(ratios, [0.5, 0.25])
    freedom = np.array([1, 0.25]) * len(top) * (n_cells - 1)
    return bool(np.any((ratio < _BELOW_POISSON) & (special.chdtr(freedom, ratio * freedom) < _NO_CHANCE)))


def skips_values(cells: sparse.csr_matrix) -> bool:
    """A cell whose counts were multiplied holds some value often, and the one below it never."""
    values = np.round(np.clip(np.abs(cells.data), 1, 2**31)).astype(np.int64)
    if values.min() > 1:  # one factor for all cells, as when both reads of a pair were counted
        values //= np.gcd.reduce(values)
    width = int(values.max()) + 2  # so that a cell's first value never follows the last of another
    kind = np.int32 if width * cells.shape[0] < 2**31 else np.int64  # narrow numbers sort sooner
    starts = np.repeat(np.arange(cells.shape[0], dtype=kind) * width, sizes := np.diff(cells.indptr))
    pairs, times = np.unique(starts + values.astype(kind), return_counts=True)
    row, value = np.divmod(pairs, width)
    is_common = times >= np.maximum(_OFTEN, _OFTEN_SHARE * sizes[row])
    # The lowest value may be a threshold, and the highest a cap.
    is_inner = (value > values.min()) & (value < values.max())
    n_skipping = len(np.unique(row[is_common & is_inner & (np.diff(pairs, prepend=-2) > 1)]))
    return n_skipping >= max(_MANY_SKIP * np.sum(sizes >= 2 * _OFTEN), _FEWEST_SKIP)


def _sums_to_a_round_total(cells: sparse.csr_matrix) -> bool:
    """Deep cells that were scaled to a power of ten miss it narrowly, on both sides.

    Counts that were downsampled to it never exceed it, or if thinned at random, scatter far more.
    """
    totals = np.asarray(cells.sum(axis=1)).ravel()
    if len(totals := totals[totals > 0]) < _FEWEST_CELLS:
        return False
    target = 10 ** np.round(np.log10(np.median(totals)))
    is_narrow = np.median(np.abs(totals - target)) < _ROUNDING_SCATTER * np.sqrt(target)
    return bool(target >= _LEAST_TARGET and is_narrow and np.mean(totals > target) > _OFTEN_OVER)


def _lowest_values(cells: sparse.csr_matrix) -> tuple[Floats, Floats, Ints]:
    """The two lowest values of each cell whose lowest is also its commonest, as 1 is; and those cells."""
    found = []
    for cell, row in enumerate(np.split(cells.data, cells.indptr[1:-1])):
        distinct, times = np.unique(row[row > 0], return_counts=True)
        is_telling = len(row) >= FEWEST_VALUES and len(times) > 1
        if is_telling and times[0] >= max(times.max(), 2, _COMMONEST * len(row)):
            # Reads that were shared out between genes put many rare values between 1 and 2.
            second = 1 + np.argmax(times[1:]) if distinct[0] == 1 else 1
            found.append((distinct[0], distinct[second], cell))
    one, two, held = np.reshape(found, (-1, 3)).T
    return one, two, held.astype(int)


def _lacks_ones(cells: sparse.csr_matrix) -> bool:
    """Counts with many zeros have many ones, and a correction only makes those smaller."""
    values = cells.data[cells.data < cells.data.max()]  # scaled data is often clipped at a whole number
    is_sparse = cells.nnz < _MOST_FILLED * cells.shape[0] * len(np.unique(cells.indices))
    # Estimated read counts can lack ones too, but many of them are whole.
    is_like_counts = (values <= 1) | (values == np.round(values))
    return bool(is_sparse and len(values) and is_like_counts.mean() < _FEW_LIKE_COUNTS)
