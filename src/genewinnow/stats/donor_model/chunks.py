"""Working on a rows × genes table a few genes at a time, so that intermediate values stay in cache."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.running.threads import parallel_map, spans

VALUES_PER_CHUNK = 120_000
_FEWEST_GENES = 64
_MOST_GENES = 4096


def by_genes(
    function: Callable[[slice], Sequence[Floats]],
    n_genes: int,
    per_gene: int,
    into: list[Floats] | None = None,
) -> list[Floats]:
    """Join the arrays that a function gives for each run of genes, along their last axis.

    `per_gene` is the most values that it holds in one array for each gene. The result may go `into` arrays
    of which the function reads only its own genes.
    """
    first, *others = spans(n_genes, min(max(VALUES_PER_CHUNK // per_gene, _FEWEST_GENES), _MOST_GENES))
    parts = function(first)
    if not others:
        return list(parts)
    wholes = into or [np.empty((*part.shape[:-1], n_genes), part.dtype) for part in parts]

    def fill(genes: slice, parts: Sequence[Floats]) -> None:
        for whole, part in zip(wholes, parts, strict=True):
            whole[..., genes] = part

    fill(first, parts)
    list(parallel_map(lambda genes: fill(genes, function(genes)), others))
    return wholes
