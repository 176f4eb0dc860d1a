"""Negative binomial Pearson residuals under depth alone, summed in one pass that skips the zeros."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev

from genewinnow.arrays import Floats, Ints, Mask, kernel
from genewinnow.bulk.reference.cells import ReferenceCells, SampledRows, sampled_rows
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.counts.sums import GroupSums
from genewinnow.design.variables import standardise

_NODES = 20
_TREND_POINTS = 40
_TREND_WIDTH = 0.6
_DISPERSION_RANGE = (0.01, 20.0)


@dataclass(frozen=True)
class DepthNodes:
    """`count` Chebyshev nodes for log depths that lie within `half_width` of `middle`."""

    middle: float
    half_width: float
    count: int

    @classmethod
    def spanning(cls, depth: Floats, count: int, more_per_log: int = 0) -> DepthNodes:
        logs = np.log(depth)
        half_width = max(np.ptp(logs) / 2, 1e-3)
        return cls((logs.max() + logs.min()) / 2, half_width, count + int(more_per_log * half_width))

    @property
    def depths(self) -> Floats:
        return np.exp(self.middle + self.half_width * chebyshev.chebpts1(self.count))

    def basis(self, depth: Floats) -> Floats:
        """Cells × polynomials."""
        return chebyshev.chebvander((np.log(depth) - self.middle) / self.half_width, self.count - 1)

    def weights(self, summed_basis: Floats) -> Floats:
        """Turn sums of `basis` over cells into the weights of the values at `depths`."""
        at_nodes = chebyshev.chebvander(chebyshev.chebpts1(self.count), self.count - 1)
        return summed_basis @ np.linalg.inv(at_nodes)


@dataclass(frozen=True)
class DepthModel:
    """A cell's count has mean m = depth × `rate` and variance m + `dispersion` × m²."""

    rate: Floats
    dispersion: Floats

    def residuals(self, counts: Floats, depth: Floats, genes: Ints) -> Floats:
        """Pearson residuals of dense counts, cells × genes."""
        mean = np.outer(depth, self.rate[genes])
        return (counts - mean) / np.sqrt(mean + self.dispersion[genes] * mean**2)


@dataclass(frozen=True)
class CellDesign:
    """Indicators of the types, then covariates, with each cell's few non-zero columns and their values."""

    columns: Ints
    values: Floats
    n_types: int
    n_columns: int

    def dense(self, cells: Ints | slice) -> Floats:
        columns = self.columns[cells]
        matrix = np.zeros((len(columns), self.n_columns))
        np.put_along_axis(matrix, columns, self.values[cells], axis=1)
        return matrix


@dataclass(frozen=True)
class ResidualSums:
    """With Z the design and r a gene's residuals: ZᵀZ, Zᵀr, and by type Σr² and the cells with a count."""

    gram: Floats
    projections: Floats
    squares: Floats
    detected: Floats


def fit_depth_model(sums: GroupSums, rows: Ints) -> DepthModel:
    """Pooled rates, and dispersions within rows, smoothed over the genes' means."""
    totals = sums.totals(rows)[0]
    rate = np.maximum(totals, 1e-3) / totals.sum()
    excess, exposure = sums.excess_variance(rows)
    of_gene = np.clip(excess / np.maximum(exposure, 1e-9), -1, _DISPERSION_RANGE[1])
    level = np.log(rate)
    points = np.linspace(level.min(), level.max(), _TREND_POINTS)
    # Rare genes say little about dispersion, and take that of their better-measured neighbours.
    weights = (
        np.exp(-0.5 * ((level - points[:, None]) / _TREND_WIDTH) ** 2) * np.minimum(exposure, 20) + 1e-12
    )
    trend = np.clip(weights @ of_gene / weights.sum(axis=1), *_DISPERSION_RANGE)
    return DepthModel(rate, np.interp(level, points, trend))


def cell_design(cells: ReferenceCells) -> CellDesign:
    """Lay out the types and covariates. Redundant columns are harmless: fits use a pseudo-inverse."""
    n_types = size = len(cells.cell_type.categories)
    columns = [cells.cell_type.codes.astype(int)]
    values: list[Floats] = [np.ones(len(cells.cells))]
    for variable in cells.adjustments.values():
        if isinstance(variable, pd.Categorical):
            columns.append(size + variable.codes.astype(int))
            values.append(np.ones(len(variable)))
            size += len(variable.categories)
        else:
            columns.append(np.full(len(variable), size))
            values.append(standardise(variable))
            size += 1
    return CellDesign(np.column_stack(columns), np.column_stack(values), n_types, size)


def sum_residuals(
    counts: Counts, cells: Ints, depth: Floats, design: CellDesign, model: DepthModel, sample: Ints
) -> tuple[ResidualSums, list[SampledRows]]:
    """Sum the residuals of all genes over all cells, and in the same pass keep the counts of a sample.

    A zero's residual is a smooth function of depth, so the sums as if all counts were zero come from
    a few Chebyshev nodes. Each non-zero count then adds its difference.
    """
    nodes = DepthNodes.spanning(depth, _NODES)
    is_sampled = np.zeros(len(cells), bool)
    is_sampled[sample] = True
    summarise = _Summariser(cells, depth, is_sampled, design, model, nodes)
    blocks = counts.map_blocks(summarise, cells, "Screening genes")
    totals, first = next(blocks)
    sampled = [first]
    for parts, rows in blocks:
        sampled.append(rows)
        for total, part in zip(totals, parts, strict=True):
            total += part
    by_type, others, gram, at_nodes = totals
    mean = np.outer(nodes.depths, model.rate)
    zero_squares = mean / (1 + model.dispersion * mean)
    weights = nodes.weights(at_nodes)
    projections = np.vstack([by_type[..., 0], others]) - weights @ np.sqrt(zero_squares)
    squares = by_type[..., 1] + weights[: design.n_types] @ zero_squares
    return ResidualSums(gram, projections, squares, by_type[..., 2]), sampled


@dataclass(frozen=True)
class _Summariser:
    """A block's part of the sums, and its sampled cells."""

    cells: Ints
    depth: Floats
    is_sampled: Mask
    design: CellDesign
    model: DepthModel
    nodes: DepthNodes

    def __call__(self, block: Block) -> tuple[list[Floats], SampledRows]:
        design = self.design
        matrix = block.counts
        places = np.searchsorted(self.cells, block.cells)
        by_type = np.zeros((design.n_types, matrix.shape[1], 3))
        others = np.zeros((design.n_columns - design.n_types, matrix.shape[1]))
        depth = self.depth[places]
        parameters = np.column_stack([self.model.rate, self.model.dispersion])
        order = np.argsort(design.columns[places, 0], kind="stable")  # one type's sums fit in cache
        arrays = (matrix.data, matrix.indices, matrix.indptr, order)
        work = np.empty((2, matrix.shape[1]))
        _add_counts(
            *arrays, depth, parameters, design.columns[places], design.values[places], work, by_type, others
        )
        dense = design.dense(places)
        at_nodes = dense.T @ self.nodes.basis(depth)
        return [by_type, others, dense.T @ dense, at_nodes], sampled_rows(matrix, self.is_sampled[places])


@kernel
def _add_counts(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    order: Ints,
    depth: Floats,
    parameters: Floats,
    columns: Ints,
    values: Floats,
    work: Floats,
    by_type: Floats,
    others: Floats,
) -> None:
    """A count x adds x/√v to its residual and (x² − 2xm)/v to its square, where v is its variance."""
    rises, squares = work[0], work[1]
    for cell in order:
        counts, genes = data[indptr[cell] : indptr[cell + 1]], indices[indptr[cell] : indptr[cell + 1]]
        size = depth[cell]
        for at in range(len(genes)):
            rises[at] = parameters[np.uint32(genes[at]), 0]
            squares[at] = parameters[np.uint32(genes[at]), 1]
        for at in range(len(genes)):  # in a loop of their own, roots are taken several at a time
            mean = size * rises[at]
            scale = 1 / math.sqrt(mean + squares[at] * mean * mean)
            rises[at] = counts[at] * scale
            squares[at] = rises[at] * (counts[at] - 2 * mean) * scale
        of_type = by_type[columns[cell, 0]]
        for at in range(len(genes)):
            gene = np.uint32(genes[at])
            of_type[gene, 0] += rises[at]
            of_type[gene, 1] += squares[at]
            of_type[gene, 2] += 1
        for term in range(1, columns.shape[1]):
            of_term = others[columns[cell, term] - len(by_type)]
            for at in range(len(genes)):
                of_term[np.uint32(genes[at])] += rises[at] * values[cell, term]
