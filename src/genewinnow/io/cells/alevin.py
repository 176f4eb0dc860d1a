"""What alevin-fry writes: cells × genes, or in its USA mode three columns for each gene."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

from genewinnow.io.cells.contents import Contents

# Each layer's thirds of the columns, which are spliced, unspliced and ambiguous.
_LAYERS = {"X": (0, 1, 2), "spliced": (0, 2), "unspliced": (1,)}


def with_genes_summed(contents: Contents) -> Contents:
    """Give each gene one column, if the columns run 'A', 'B', 'A-U', 'B-U', 'A-A', 'B-A'."""
    var = contents.read_var("X")
    n_genes = len(var) // 3
    genes = list(var.index[:n_genes])
    if list(var.index) != [f"{gene}{mark}" for mark in ("", "-U", "-A") for gene in genes]:
        return contents
    whole = cache(contents.matrices["X"])

    def summed(thirds: tuple[int, ...]) -> Any:
        first, *others = (whole()[:, third * n_genes : (third + 1) * n_genes] for third in thirds)
        return sum(others, first)

    note = (
        "'X' is each gene's spliced, unspliced and ambiguous counts together. Layer 'spliced' leaves out "
        "the unspliced."
    )
    matrices = {name: partial(summed, thirds) for name, thirds in _LAYERS.items()}
    return Contents(matrices, contents.obs, lambda _: var.iloc[:n_genes], (note,))
