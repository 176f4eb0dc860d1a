"""A glance at the counts, for what labels cannot tell: which column is the cell type, and which is sex."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import read_rows
from genewinnow.design.identity import expressed_sex, sex_genes
from genewinnow.genes import GeneNames
from genewinnow.inspection.columns import Grouping
from genewinnow.stats.matrices import membership

_RUNS, _CELLS_PER_RUN = 40, 25
_GENES, _AXES = 300, 5
_FEWEST_GENES = 10


@dataclass(frozen=True)
class Glance:
    """Some cells' counts, and their places among the cells inspected."""

    counts: sparse.csr_matrix
    cells: Ints
    names: GeneNames
    has_bad_values: bool

    @property
    def fault(self) -> str:
        """What these cells alone show that no analysis would accept, or ''."""
        if self.has_bad_values:
            return (
                "Some counts are negative, missing or infinite. Correct them, or choose others with --layer."
            )
        if not self.counts.data.any():
            return "The cells looked at have only zeros. Remove empty cells, or choose counts with --layer."
        if self.counts.shape[1] < _FEWEST_GENES:
            return f"The analyses need at least {_FEWEST_GENES} genes. Give all genes, not a selection."
        return ""

    @cached_property
    def _axes(self) -> Floats:
        """The cells on the main axes of their most variable genes."""
        depth = np.maximum(np.asarray(self.counts.sum(axis=1)).ravel(), 1)
        logs = (sparse.diags(np.median(depth) / depth) @ self.counts).log1p()
        variance = np.asarray(logs.power(2).mean(axis=0) - np.square(logs.mean(axis=0))).ravel()
        values = logs[:, np.argsort(-variance, kind="stable")[:_GENES]].toarray()
        values -= values.mean(axis=0)
        return values @ np.linalg.eigh(values.T @ values)[1][:, -_AXES:]

    def explained(self, column: Grouping) -> float:
        """The share of variance along the main axes that lies between the column's groups."""
        codes = column.labels.codes[self.cells]
        return explained_by_groups(self._axes[codes >= 0], codes[codes >= 0])

    def shows_sex(self, column: Grouping) -> bool:
        """Whether one of the column's two groups expresses XIST, and the other Y genes."""
        codes = column.labels.codes[self.cells]
        if len(column.levels) != 2:
            return False
        sums = np.vstack([np.asarray(self.counts[codes == code].sum(axis=0)) for code in (0, 1)])
        xist, y = (sums[:, genes].sum(axis=1) for genes in sex_genes(self.names))
        return set(expressed_sex(xist, y)) == {"female", "male"}


def explained_by_groups(values: Floats, codes: Ints) -> float:
    """R² of rows × variables on groups, less what that many groups explain by chance."""
    group, distinct = pd.factorize(codes)
    if not 1 < len(distinct) < len(group):
        return 0.0
    means = membership(group) @ values / np.bincount(group)[:, None]
    within = np.square(values - means[group]).sum() / (len(group) - len(distinct))
    total = values.var(axis=0, ddof=1).sum()
    return max(float(1 - within / total), 0.0) if total > 0 else 0.0


def take_glance(matrix: object, kept: Ints, names: GeneNames) -> Glance:
    """Read short runs of rows, spread evenly over the `kept` ones."""
    starts = kept[np.linspace(0, len(kept), _RUNS, endpoint=False).astype(int)]
    stops = np.minimum(starts + _CELLS_PER_RUN, np.append(starts[1:], kept[-1] + 1))
    runs = [(int(start), int(stop)) for start, stop in zip(starts, stops, strict=True) if stop > start]
    rows = np.concatenate([np.arange(*run) for run in runs])
    places = np.searchsorted(kept, rows)
    is_kept = kept[places] == rows
    counts = sparse.vstack([read_rows(matrix, *run) for run in runs], format="csr")[is_kept]
    is_bad = ~(np.isfinite(counts.data) & (counts.data >= 0))
    counts.data[is_bad] = 0
    return Glance(counts, places[is_kept], names, bool(is_bad.any()))
