"""Which of a file's matrices holds the raw counts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Mask
from genewinnow.counts.blocks import ROWS_PER_PROBE, probe_rows, read_runs
from genewinnow.errors import InputError, listing, not_found, option
from genewinnow.io.bulk.layout import logged_among_linear, looks_logged

# Where counts are conventionally kept, most telling name first.
_OBVIOUS = ("counts", "raw_counts", "X", "raw")
_SUSPECTS = 4  # cells around which to look
_FEWEST_VALUES = 6  # that a cell needs to show a pattern
_ROUNDED = "is normalised for depth, and rounded"
_SPOT_CHECKS = 48  # cells
_FEWEST_UNLIKE = 10  # cells
_FEWEST_TO_TELL = 30  # values, for a cell to be checked apart from the rest
_OFTEN = 8  # times in one cell


def find_counts(
    matrices: Mapping[str, Callable[[], Any]], layer: str | None, summed: bool = False
) -> tuple[str, Any]:
    """Name and open the matrix of raw counts. Keys are 'X', 'raw' and the layers' names.

    `summed` rows are samples, whose counts show other patterns than those of cells.
    """
    if layer is not None and layer not in matrices:
        raise not_found(layer, f"a matrix of this data set ({option('layer')})", matrices)
    names = [layer] if layer is not None else sorted(matrices, key=_precedence)
    faults: dict[str, str] = {}
    found: dict[str, tuple[Any, sparse.csr_matrix]] = {}
    for name in names:
        matrix = matrices[name]()
        probe = probe_rows(matrix)
        fault = _find_fault(matrix, probe, summed)
        # Only a pattern gives rounded values away, so the user's word outweighs it.
        if fault and not (fault == _ROUNDED and layer is not None):
            faults[name] = fault
        elif name in _OBVIOUS:
            return name, matrix
        elif not any((probe != other).nnz == 0 for _, other in found.values()):
            found[name] = matrix, probe
    if len(found) > 1:
        raise InputError(f"Layers {listing(found)} hold different counts. Choose one with {option('layer')}.")
    if not found:
        reasons = "; ".join(f"'{name}' {fault}" for name, fault in faults.items()) or "there is no matrix"
        raise InputError(
            f"No raw counts were found: {reasons}. Save the counts from before normalisation "
            f"as layer 'counts', or name their layer with {option('layer')}."
        )
    [(name, (matrix, _))] = found.items()
    return name, matrix


def assess_matrix(matrix: Any, summed: bool = False) -> tuple[bool, str]:
    """Whether a few of a matrix's rows look like counts, and a sentence on what they hold."""
    probe = probe_rows(matrix)
    if fault := _find_fault(matrix, probe, summed):
        return False, f"Not counts: it {fault}."
    if not probe.nnz:
        return True, "Only zeros in the cells looked at."
    origin = "as salmon or RSEM estimate them" if summed else "as after ambient-RNA correction"
    return True, f"Fractional counts, {origin}." if np.any(probe.data % 1) else "Raw counts."


def _find_fault(matrix: Any, probe: sparse.csr_matrix, summed: bool) -> str | None:
    if summed:
        return why_not_sums(probe.toarray())
    return why_not_counts(probe) or _why_not_throughout(matrix)


def _precedence(name: str) -> int:
    return _OBVIOUS.index(name) if name in _OBVIOUS else len(_OBVIOUS)


def _why_not_throughout(matrix: Any) -> str | None:
    """Samples that were joined may be raw in part. Check cells with no whole value apart from the rest."""
    n_cells = matrix.shape[0]
    spots = np.unique(np.linspace(0, n_cells - 1, _SPOT_CHECKS).astype(int))
    suspects = spots[_lack_whole_values(read_runs(matrix, spots, 1))]
    if len(suspects) in (0, len(spots)):
        return None
    size = min(ROWS_PER_PROBE, n_cells)
    some = suspects[:: len(suspects) // _SUSPECTS + 1]
    cells = read_runs(matrix, np.clip(some - size // 2, 0, n_cells - size), size)
    cells = cells[_lack_whole_values(cells)]
    fault = why_not_counts(cells) if cells.shape[0] >= _FEWEST_UNLIKE else None
    return fault and f"{fault} in some cells, such as cell number {suspects[0] + 1:,}"


def _lack_whole_values(cells: sparse.csr_matrix) -> Mask:
    rows = np.split(cells.data, cells.indptr[1:-1])
    return np.array([len(row) >= _FEWEST_TO_TELL and np.mean(row == np.round(row)) < 0.01 for row in rows])


def why_not_counts(cells: sparse.csr_matrix) -> str | None:
    """Say how some cells' values differ from counts, whole or corrected for ambient RNA."""
    values = cells.data
    if not len(values):
        return None
    if np.mean(values != np.round(values)) < 0.001:
        is_rounded = _skips_values(cells) or _sums_to_a_round_total(cells)
        return _ROUNDED if is_rounded else None
    if np.mean(values < 0) > 0.02:
        return "is scaled (it has negative values)"
    cells = cells[np.diff(cells.indptr) > 0].astype(np.float64)
    totals = np.asarray(cells.sum(axis=1)).ravel()
    one, two, held = _lowest_values(cells)
    if len(one) >= max(np.sum(np.diff(cells.indptr) >= _FEWEST_VALUES) / 2, 1):
        # A cell's lowest values are what its counts of 1 and 2 became.
        if np.median(two / one) < 1.98:
            return "is log-transformed"
        spread = np.std(np.log(one))
        if spread > 0.02 and np.std(np.log(totals[held])) < 0.75 * np.std(np.log(totals[held] / one)):
            return "is normalised for depth"
    if len(totals) > 2 and np.std(totals) < 0.01 * np.mean(totals):
        return "is normalised for depth"
    if _varies_too_little(cells):
        return "is log-transformed"
    return "is scaled or normalised (it jumps from 0 to values above 1)" if _lacks_ones(cells) else None


def why_not_sums(samples: Floats) -> str | None:
    """Say how the values of samples × genes differ from counts, whole or estimated."""
    samples = samples[samples.any(axis=1)].astype(float)
    values = samples[samples != 0]
    if not len(values):
        return None
    if np.mean(values < 0) > 0.02:
        return "is scaled or log-transformed (it has negative values)"
    if looks_logged(samples.T) or logged_among_linear(samples.T):
        return "is log-transformed"
    totals = samples.sum(axis=1)
    whole_share = np.mean(values == np.round(values))
    is_whole = whole_share >= 0.999
    is_never_whole = whole_share < 0.05  # estimated counts lie between
    if _sum_to_a_million(totals, is_whole, is_never_whole):
        return "is normalised for depth, like TPM or CPM (each sample sums to about a million)"
    if not is_whole and len(totals) > 2 and np.std(totals) < 0.001 * np.mean(totals):
        return "is normalised for depth (all samples have the same total)"
    if _is_below_poisson(samples) or (is_never_whole and _has_another_unit(samples)):
        return "is normalised, like TPM, CPM or FPKM (its weak genes do not behave as counts do)"
    return _ROUNDED if is_whole and _skips_values(sparse.csr_matrix(samples)) else None


def _sum_to_a_million(totals: Floats, is_whole: bool, is_never_whole: bool) -> bool:
    if is_whole:  # rounding scatters totals less than sequencing does, and downsampling not at all
        return bool(len(totals) > 2 and np.allclose(totals, 1e6, rtol=0.01) and 0 < np.std(totals) < 400)
    lowest = 0.8e6 if is_never_whole else 0.98e6  # genes may have been left out since
    return bool(totals.min() > lowest and totals.max() < 1.02e6)


def _has_another_unit(samples: Floats) -> bool:
    """A gene that most samples lack has about one read in the others, unless the values were scaled."""
    rare = samples[:, np.count_nonzero(samples, axis=0) <= len(samples) / 2]
    values = rare[rare > 0]
    return len(values) >= _FEWEST_TO_TELL and not 0.4 < np.quantile(values, 0.25) < 4


def _is_below_poisson(samples: Floats) -> bool:
    """A value of 3 that stands for 100 reads is far steadier than a count of 3."""
    mean = samples.mean(axis=0)
    weak = (mean >= 1) & (mean <= 10)
    if len(samples) < 4 or weak.sum() < _FEWEST_TO_TELL:
        return False
    return bool(np.median(samples[:, weak].var(axis=0, ddof=1) / mean[weak]) < 0.6)


def _skips_values(cells: sparse.csr_matrix) -> bool:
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


def _lowest_values(cells: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two lowest values of each cell whose lowest is also its commonest, as 1 is; and those cells."""
    found = []
    for cell, row in enumerate(np.split(cells.data, cells.indptr[1:-1])):
        distinct, times = np.unique(row[row > 0], return_counts=True)
        if len(row) >= _FEWEST_VALUES and len(times) > 1 and times[0] >= max(times.max(), 2, 0.1 * len(row)):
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


def _varies_too_little(cells: sparse.csr_matrix) -> bool:
    """Counts vary at least as Poisson counts do. On a log scale, abundant genes fall far short."""
    mean = np.asarray(cells.mean(axis=0)).ravel()
    top = np.argsort(-mean)[:10]
    top = top[mean[top] > 0]
    abundant = cells[:, top].toarray()
    return bool(cells.data.max() < 25 and np.median(abundant.var(axis=0) / mean[top]) < 0.6)
