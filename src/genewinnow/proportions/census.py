"""From the design's rows, one for each sample and type, to a table of samples × types and its design."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.design.contrasts import Columns
from genewinnow.design.groups import combinations
from genewinnow.design.samples import ALL_CELLS, Samples
from genewinnow.design.subsets import Subset, describe_rows, select_rows
from genewinnow.design.variables import Variable
from genewinnow.errors import UntestableError
from genewinnow.proportions.settings import LIMITS
from genewinnow.stats.matrices import membership

_MOST_WITHIN = 0.5  # of the variance of a covariate that describes samples


@dataclass(frozen=True)
class Layout:
    """The design of the samples that are large enough, or the `reason` why they cannot be tested."""

    columns: Columns
    paired: bool
    subset: Subset | None = None
    reason: str = ""


@dataclass(frozen=True)
class Census:
    """`counts` is samples × types. `whole` is the design with a row for each sample, which `rows` describes.

    The covariates `of_cells` describe cells and not samples.
    """

    counts: Floats
    whole: Samples
    rows: pd.DataFrame
    of_cells: tuple[str, ...]

    def layout(self) -> Layout:
        """All that a test needs beside the counts."""
        whole = self.whole
        try:
            subset = select_rows(whole, self.rows, ALL_CELLS, LIMITS, np.asarray(whole.n_cells, float))
        except UntestableError as error:
            return Layout(whole.columns, whole.paired, reason=str(error))
        is_left_out = np.isin(whole.columns.terms, self.of_cells) & whole.columns.is_adjustment
        return Layout(whole.columns, whole.paired, replace(subset, matrix=subset.matrix * ~is_left_out))


def take_census(samples: Samples) -> Census:
    """Count the cells. A type that a sample has no row for has none there."""
    rows = samples.rows
    keys = [samples.unit, rows["donor"], *(values for _, values in samples.variables.items())]
    sample = combinations(*keys, rows["sample"], sort=True)
    first = np.unique(sample, return_index=True)[1]
    used = samples.used
    row = samples.group[used]
    cells = np.ones(len(used)) if samples.n_cells is None else samples.n_cells[used].astype(float)
    counts = np.zeros((len(first), len(samples.cell_types)))
    kind = pd.Index(samples.cell_types).get_indexer(rows["cell_type"])
    np.add.at(counts, (sample, kind), np.bincount(row, cells, len(rows)))

    of_cell = sample[row]
    adjustments = {name: values[used] for name, values in samples.adjustments.items()}
    tested = np.vstack([contrast.weights for contrast in samples.contrasts])
    of_cells = tuple(
        name
        for name, values in adjustments.items()
        if _varies_within(values, of_cell, cells) and not tested[:, samples.columns.of_term(name)].any()
    )
    part, merged = _merge(of_cell, adjustments, cells)
    group = np.zeros(part.max() + 1, dtype=int)
    group[part] = of_cell
    whole = replace(
        samples,
        rows=rows.iloc[first].assign(cell_type=ALL_CELLS).reset_index(drop=True),
        variables=samples.variables.iloc[first].reset_index(drop=True),
        comparison=samples.comparison[first],
        unit=samples.unit[first],
        group=group,
        adjustments=merged,
        n_cells=np.bincount(part, cells).astype(np.int64),
        cell_types=(ALL_CELLS,),
        summed=True,
    )
    return Census(counts, whole, describe_rows(whole, LIMITS), of_cells)


def _varies_within(values: Variable, sample: Ints, cells: Floats) -> bool:
    """A sample's mean of a property of cells follows its mix of types, so it would explain that away."""
    by_sample = membership(sample, cells)
    sizes = np.maximum(np.bincount(sample, cells), 1)
    if isinstance(values, pd.Categorical):
        sums = (by_sample @ membership(values.codes).T).toarray()
        squares = cells.sum()
    else:
        centred = values - values.mean()
        sums = (by_sample @ centred)[:, None]
        squares = cells @ centred**2
    within = squares - np.sum(sums**2 / sizes[:, None])
    total = squares - np.sum(sums.sum(axis=0) ** 2) / sizes.sum()
    return bool(within > _MOST_WITHIN * total + 1e-9 * squares)


def _merge(sample: Ints, adjustments: dict[str, Variable], cells: Floats) -> tuple[Ints, dict[str, Variable]]:
    """Merge a sample's cells that have the same labels, so that no design has a row for each cell."""
    part = sample
    for values in adjustments.values():
        if isinstance(values, pd.Categorical):
            part = pd.factorize(part * len(values.categories) + values.codes, sort=True)[0]
    member = np.zeros(part.max() + 1, dtype=int)
    member[part] = np.arange(len(part))
    merged = {name: values[member] for name, values in adjustments.items()}
    for name, values in adjustments.items():
        if not isinstance(values, pd.Categorical):  # a constant stays exactly constant
            excess = np.bincount(part, cells * (values - merged[name][part]))
            merged[name] = merged[name] + excess / np.maximum(np.bincount(part, cells), 1)
    return part, merged
