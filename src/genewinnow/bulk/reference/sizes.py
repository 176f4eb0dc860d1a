"""RNA per cell, which turns shares of RNA into shares of cells.

A cell's counts show its RNA only beside other cells of its library, and only if they count molecules.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.bulk import calibration
from genewinnow.bulk.reference.moments import CellSizes, Reference, donor_weights, rna_content
from genewinnow.errors import InputError, as_text, listing, option
from genewinnow.io.sources import PathLike, is_path
from genewinnow.io.text import table_from

GIVEN = "given"
READS = "reads"
APART = "apart"
_ANY_DEPTH = 1e-4  # the precision of a prior that lets a library have any depth
_FEWEST_RARE_GENES = 20
_MOST_MOLECULES = 5  # of a rarely seen gene, in a cell that has it. UMIs give 1 to 2, and reads over 10


def lacks_umis(reference: Reference, detection: Floats) -> Mask:
    """The types whose counts are amplified: a gene that most cells lack is abundant in the others."""
    found = []
    for mean, share in zip(reference.mean.T, detection.T, strict=True):
        rare = (share > 0) & (share < 0.5)
        found.append(
            rare.sum() >= _FEWEST_RARE_GENES and np.median(mean[rare] / share[rare]) > _MOST_MOLECULES
        )
    return np.array(found)


def measure_sizes(
    reference: Reference, depth: Floats, cell_type: Ints, library: Ints, is_reads: Mask
) -> CellSizes:
    """Compare types within libraries. Groups of types that no library links get the same mean size."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    n_types = len(reference.types)
    keys, row = np.unique(library.astype(np.int64) * n_types + cell_type, return_inverse=True)
    of_library, of_type = np.divmod(keys, n_types)
    n_cells = np.bincount(row)
    mean = np.bincount(row, depth) / n_cells
    variation = np.average(np.bincount(row, depth**2) / n_cells / mean**2 - 1, weights=n_cells - 1 + 1e-9)
    holds = sparse.csr_matrix((1.0 * ~is_reads[of_type], (of_library, of_type)))
    group = connected_components((holds.T @ holds) > 0, directed=False)[1]

    sizes = np.ones(n_types)
    error = np.zeros(n_types)
    members = np.bincount(group)
    for linked in np.flatnonzero(members > 1):
        rows = group[of_type] == linked
        kinds = np.unique(of_type[rows], return_inverse=True)[1]
        weights = donor_weights(n_cells[rows])
        weights /= np.bincount(kinds, weights)[kinds]
        content, error[group == linked], _ = rna_content(
            mean[rows], variation / n_cells[rows], weights, of_library[rows], kinds, _ANY_DEPTH
        )
        sizes[group == linked] = content / np.exp(np.log(content).mean())
    is_measured = (group == members.argmax()) & (members.max() > 1)
    return CellSizes(
        values=sizes * np.exp(np.log(reference.rna_content).mean()),
        error=error + calibration.UNMEASURED_SIZE * ~is_measured,
        sources=tuple(np.select([is_reads, ~is_measured], [READS, APART], "").tolist()),
    )


def with_given_sizes(
    reference: Reference, given: Mapping[str, float] | pd.Series | pd.DataFrame | PathLike
) -> Reference:
    """The reference with the user's RNA per cell, in any unit. A table has the types, and then the sizes."""
    name = option("cell_sizes")
    if isinstance(given, Mapping | pd.Series):
        pairs = list(given.items())
    elif is_path(given) or isinstance(given, pd.DataFrame):
        table = table_from(given)
        table = table.reset_index() if table.shape[1] == 1 else table
        if table.shape[1] != 2:
            raise InputError(f"{name} needs two columns: the cell types, and their RNA per cell.")
        pairs = list(table.itertuples(index=False, name=None))
    else:
        raise InputError(f"{name} must map each cell type to its RNA per cell, or be a table of the two.")
    sizes = pd.Series([size for _, size in pairs], [as_text(kind) for kind, _ in pairs], dtype=object)
    if sizes.index.has_duplicates:
        raise InputError(f"{name} has {listing(sizes.index[sizes.index.duplicated()])} twice. Keep one.")
    if lacking := [kind for kind in reference.types if kind not in sizes.index]:
        raise InputError(
            f"{name} has no size for {listing(lacking)}. Name every type as the reference does, "
            "under a header row if it is a table."
        )
    values = pd.to_numeric(sizes[list(reference.types)], errors="coerce").to_numpy(dtype=float)
    if (is_bad := ~(np.isfinite(values) & (values > 0))).any():
        raise InputError(f"{name} needs a number above 0 for {listing(np.array(reference.types)[is_bad])}.")
    values = values * np.exp(np.log(reference.rna_content / values).mean())
    return replace(reference, sizes=CellSizes(values, np.zeros(len(values)), (GIVEN,) * len(values)))


def describe_sizes(reference: Reference) -> list[str]:
    """A sentence for each reason why some types' RNA per cell is only assumed."""
    reasons = {
        READS: "their counts are reads without UMIs",
        APART: "they share no donor, batch or file with the other types, and depth differs between those",
    }
    sources = np.array(reference.cell_sizes.sources)
    return [
        f"RNA per cell cannot be measured for {listing(np.array(reference.types)[sources == source])}: "
        f"{why}. It is taken to be average, and the intervals allow for that. "
        f"If you know it, give {option('cell_sizes')}."
        for source, why in reasons.items()
        if (sources == source).any()
    ]
