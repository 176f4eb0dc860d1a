"""Going back from a finished result to its single cells, whose counts it does not keep."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.errors import InputError, option
from genewinnow.io.sources import PathLike

if TYPE_CHECKING:
    from genewinnow.de.result import DEResult
    from genewinnow.io.cells import CellSource


def require_fit(result: DEResult, purpose: str) -> None:
    """Refuse a result without a fit to single cells. `purpose` begins the message."""
    if result.question.summed:
        raise InputError(f"{purpose} the fit to single cells, and summed rows have none. Give the cells.")
    if result.settings.method == "pseudobulk":
        raise InputError(
            f"{purpose} the fit to single cells, and the method 'pseudobulk' makes none. "
            f"Run again with {option('method', 'esvd')}."
        )


@contextmanager
def open_analysed(
    result: DEResult, data: CellSource, metadata: pd.DataFrame | PathLike | None
) -> Iterator[Counts]:
    """The counts that a result came from, cell for cell."""
    # The readers are slow to import, and a page needs none.
    from genewinnow.de.prepare import require_same_counts
    from genewinnow.io.cells import open_counts

    census = result.census
    keys = result.question.units
    with open_counts(data, layer=census.matrix_name, metadata=metadata, metadata_keys=keys) as counts:
        require_same_counts(counts, census)
        yield counts


def counts_at(counts: Counts, cells: Ints, genes: Ints) -> Floats:
    """The counts of some pairs of input cell (sorted, with repeats) and input gene."""

    def read(block: Block) -> Floats:
        own = slice(*np.searchsorted(cells, [block.cells[0], block.cells[-1] + 1]))
        return np.asarray(block.counts[np.searchsorted(block.cells, cells[own]), genes[own]]).ravel()

    return np.concatenate(list(counts.map_blocks(read, np.unique(cells))))
