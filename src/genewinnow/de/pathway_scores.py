"""Each sample's score for a gene set. They are worked out when asked for, as sets can be many thousands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from genewinnow.de.pathways import SetMatrix
from genewinnow.de.refit import refitted
from genewinnow.de.result import DEResult, stored_set
from genewinnow.errors import InputError, not_found, option
from genewinnow.stats.gene_sets import gene_changes, set_scores


def require_sets(result: DEResult, names: Sequence[str] = ()) -> None:
    """Refuse a result that has no gene sets, or lacks one of these."""
    if not result.gene_sets:
        raise InputError(f"This result has no gene sets. Give some to `retest` with {option('gene_sets')}.")
    for name in names:
        if name not in result.gene_sets:
            raise not_found(name, "a gene set of this result", result.gene_sets)


def sample_scores(
    result: DEResult, cell_type: str, wanted: Mapping[str, Sequence[str]]
) -> dict[str, pd.DataFrame]:
    """For tested contrasts and the names of sets in each: scores in log2, as rows of the census × sets.

    A set with no tested gene has missing scores.
    """
    tables = {}
    for contrast, fit, direction in refitted(result, cell_type, wanted):
        chosen = {name: stored_set(result, name) for name in wanted[contrast]}
        sets = SetMatrix.of(chosen, result.census.names).among(fit.cohort.genes)
        scores = set_scores(gene_changes(fit.model, direction), sets.weights, fit.model.response.values)
        scores[np.diff(sets.weights.indptr) == 0] = np.nan
        tables[contrast] = pd.DataFrame(scores.T / np.log(2), fit.cohort.rows, list(chosen))
    return tables
