"""Which of a file's matrices holds the raw counts."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Mask
from genewinnow.counts.blocks import ROWS_PER_PROBE, compress, probe_rows, read_runs
from genewinnow.counts.kinds import (
    DOUBTS,
    OFTEN_NEGATIVE,
    RARELY_WHOLE,
    ROUNDED,
    skips_values,
    why_not_counts,
)
from genewinnow.errors import InputError, listing, not_found, option
from genewinnow.io.bulk.layout import logged_among_linear, looks_logged

# Where counts are conventionally kept, most telling name first.
_OBVIOUS = ("counts", "raw_counts", "X", "raw")
_SUSPECTS = 4  # cells around which to look
_SPOT_CHECKS = 48  # cells
_FEWEST_UNLIKE = 10  # cells
_FEWEST_TO_TELL = 30  # values, for a cell to be checked apart from the rest
_LEAST_OVERLAP = 0.97  # of two matrices' non-zero places
_ONE_READ = (0.4, 4)  # what an estimate of it lies between
_SAME_FLOOR = 0.7  # the weakest rare genes' mean, over the weakest common ones'
_SAYS_COUNTS = re.compile(r"(raw|umis?|counts?|rna|original|[\W_])+", re.IGNORECASE)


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
    derived = []
    found: dict[str, tuple[Any, sparse.csr_matrix]] = {}
    for name in names:
        matrix = matrices[name]()
        probe = probe_rows(matrix)
        fault = _find_fault(matrix, probe, summed)
        if fault and not (fault.startswith(DOUBTS) and layer is not None):
            faults[name] = fault
            derived.append(probe)
        elif name in _OBVIOUS or layer is not None:
            return name, matrix
        elif not any(_are_equal(probe, other) for _, other in found.values()):
            found[name] = matrix, probe
    if len(found) > 1:
        raise InputError(f"Layers {listing(found)} hold different counts. Choose one with {option('layer')}.")
    if not found:
        raise _no_counts(faults)
    [(name, (matrix, probe))] = found.items()
    if len(matrices) > 1 and not _is_plainly_the_counts(name, probe, derived):
        raise InputError(
            f"No raw counts were found: {_reasons(faults)}. Layer '{name}' holds counts, but nothing shows "
            f"that they are all of the cells' RNA. If they are, pass {option('layer', name)}. Otherwise save "
            "the counts from before normalisation as layer 'counts'."
        )
    return name, matrix


def _are_equal(one: sparse.csr_matrix, other: sparse.csr_matrix) -> bool:
    return bool(one.shape == other.shape and (one != other).nnz == 0)


def _reasons(faults: Mapping[str, str]) -> str:
    return "; ".join(f"'{name}' {fault}" for name, fault in faults.items()) or "there is no matrix 'X'"


def _no_counts(faults: Mapping[str, str]) -> InputError:
    doubted = [name for name, fault in faults.items() if fault.startswith(DOUBTS)]
    insist = [f" If '{name}' holds counts all the same, pass {option('layer', name)}." for name in doubted]
    return InputError(
        f"No raw counts were found: {_reasons(faults)}. Save the counts from before normalisation "
        f"as layer 'counts', or name their layer with {option('layer')}.{''.join(insist[:1])}"
    )


def _is_plainly_the_counts(name: str, probe: sparse.csr_matrix, derived: list[sparse.csr_matrix]) -> bool:
    """Normalising and scaling keep zeros at the bottom, so they show which counts they started from.

    Spliced, ambiguous or ambient counts are zero in other places.
    """
    if _SAYS_COUNTS.fullmatch(name):
        return True
    counts = probe.toarray()
    is_held = counts > counts.min(axis=0)
    has_zeros = counts.min(axis=0) == 0
    for other in derived:
        if other.shape == probe.shape:
            values = other.toarray()
            is_raised = values > values.min(axis=0)
            differing = np.sum((is_held != is_raised) & has_zeros)
            if is_held.any() and differing <= (1 - _LEAST_OVERLAP) * np.sum(is_held & has_zeros):
                return True
    return False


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
    sizes = np.diff(cells.indptr)
    n_whole = np.diff(np.append(0, np.cumsum(cells.data == np.round(cells.data)))[cells.indptr])
    return (sizes >= _FEWEST_TO_TELL) & (n_whole < RARELY_WHOLE * sizes)


def why_not_sums(samples: Floats) -> str | None:
    """Say how the values of samples × genes differ from counts, whole or estimated."""
    samples = samples[samples.any(axis=1)]
    values = samples[samples != 0]
    samples = samples.astype(float)
    if not len(values):
        return None
    if np.mean(values < 0) > OFTEN_NEGATIVE:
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
    return ROUNDED if is_whole and skips_values(compress(samples, 0, len(samples))) else None


def _sum_to_a_million(totals: Floats, is_whole: bool, is_never_whole: bool) -> bool:
    if is_whole:  # rounding scatters totals less than sequencing does, and downsampling not at all
        return bool(len(totals) > 2 and np.allclose(totals, 1e6, rtol=0.01) and 0 < np.std(totals) < 400)
    lowest = 0.8e6 if is_never_whole else 0.98e6  # genes may have been left out since
    return bool(totals.min() > lowest and totals.max() < 1.02e6)


def _has_another_unit(samples: Floats) -> bool:
    """A gene that most samples lack has about one read in the others, unless the values were scaled."""
    is_rare = np.count_nonzero(samples, axis=0) <= len(samples) / 2
    values = samples[:, is_rare][samples[:, is_rare] > 0]
    if len(values) < _FEWEST_TO_TELL:
        return False
    unit = np.quantile(values, 0.25)
    # A filter on the mean leaves only those rare genes that have many reads, and gives all genes one floor.
    mean = samples.mean(axis=0)
    floors = [np.quantile(part, 0.01) for part in (mean[is_rare & (mean > 0)], mean[~is_rare]) if len(part)]
    is_filtered = len(floors) == 2 and floors[0] > _SAME_FLOOR * floors[1]
    return bool(unit <= _ONE_READ[0] or (unit >= _ONE_READ[1] and not is_filtered))


def _is_below_poisson(samples: Floats) -> bool:
    """A value of 3 that stands for 100 reads is far steadier than a count of 3."""
    mean = samples.mean(axis=0)
    weak = (mean >= 1) & (mean <= 10)
    if len(samples) < 4 or weak.sum() < _FEWEST_TO_TELL:
        return False
    return bool(np.median(samples[:, weak].var(axis=0, ddof=1) / mean[weak]) < 0.6)
