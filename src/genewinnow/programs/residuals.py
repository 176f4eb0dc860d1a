"""Pearson residuals of a sample of cells, clear of depth, donors, batches and covariates.

Arrays here are genes × cells, so that a gene's values lie together.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask, aligned_zeros, kernel
from genewinnow.cached import cached_property
from genewinnow.counts.outliers import deep_total, find_outlier_cells
from genewinnow.running.threads import parallel_map, spans

CLIP = 5.0
_KNOTS = (0, 0.03, 0.15, 0.38, 0.62, 0.85, 0.97, 1)  # quantiles of depth
_CELLS_PER_KNOT = 25
_TILE = 500_000  # values
_FEWEST_IN_TILE = 96  # genes; a matrix product on fewer spends its time on the other matrix
_DEPTH_POWER = 0.6  # deep cells show a program more clearly, and weigh more
_OUTLIER_DEPTH = 8  # times a deep cell's counts


def level_depths(depth: Floats, stratum: Ints) -> Floats:
    """The factors that scale any outlier cell down to a deep one's total, and leave the others.

    Gene rates are sums over cells. One such cell would set them for its whole stratum, whose other
    cells would then all stray alike, as in a program.
    """
    outliers = find_outlier_cells(depth, stratum, _OUTLIER_DEPTH)
    factors = np.ones(len(depth), np.float32)
    factors[outliers] = deep_total(depth) / depth[outliers]
    return factors


@dataclass(frozen=True)
class StratifiedCounts:
    """Counts of the cells that are fitted, sorted by stratum. Each stratum has gene rates of its own."""

    counts: sparse.csr_matrix
    stratum: Ints
    covariates: Floats  # cells × columns
    totals: Floats  # of each gene

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.stratum)

    def sums(self, values: Floats) -> Floats:
        """Sum along the last axis, stratum by stratum."""
        return np.add.reduceat(values, self.sizes.cumsum() - self.sizes, axis=-1)

    def spread(self, values: Floats) -> Floats:
        """Give each cell its stratum's value."""
        return np.repeat(values, self.sizes, axis=-1)

    def centred(self, values: Floats) -> Floats:
        """Subtract each stratum's mean."""
        return values - self.spread(self.sums(values) / self.sizes.astype(values.dtype))


@dataclass(frozen=True)
class GeneScales:
    """What turns a gene's count into a standardised residual without any label of the cell."""

    rate: Floats
    dispersion: Floats
    trend: Floats  # genes × knots: the mean residual at each knot of depth
    sd: Floats


@dataclass(frozen=True)
class Residuals:
    """Standardised residuals. `sensitivity` is what one unit of log fold change adds to them."""

    values: Floats
    scales: GeneScales
    sensitivity: Floats


def pearson(excess: Floats, mean: Floats, dispersion: Floats) -> Floats:
    """Clipped negative binomial residuals, from counts less their expectation."""
    return np.clip(excess / np.sqrt(mean + dispersion[:, None] * mean * mean), -CLIP, CLIP)


def depth_basis(size: Floats, knots: Floats) -> Floats:
    """Knots × cells: weights that interpolate in log size, and stay level beyond the outer knots."""
    return np.array([np.interp(np.log(size), knots, row) for row in np.eye(len(knots))], dtype=np.float32)


def size_factors(weighted_counts: Floats) -> Floats:
    """Half a count is added, so that a cell with none among the background genes has a size."""
    return (weighted_counts + 0.5).astype(np.float32)


@dataclass(frozen=True)
class Normaliser:
    """A cell's size is its counts times `gene_weights`, which are zero for genes that follow programs."""

    sample: StratifiedCounts
    gene_weights: Floats

    @cached_property
    def size(self) -> Floats:
        counts = self.sample.counts
        sums = np.zeros(counts.shape[1])
        genes = np.flatnonzero(self.gene_weights)
        _add_genes(counts.data, counts.indices, counts.indptr, genes, self.gene_weights, sums)
        return size_factors(sums)

    @cached_property
    def knots(self) -> Floats:
        few = len(self.size) < _CELLS_PER_KNOT * len(_KNOTS)
        return np.unique(np.quantile(np.log(self.size), (0, 0.5, 1) if few else _KNOTS))

    @cached_property
    def cell_weights(self) -> Floats:
        return np.minimum(self.size, np.quantile(self.size, 0.98)) ** np.float32(_DEPTH_POWER)

    @cached_property
    def _depth(self) -> Floats:
        return depth_basis(self.size, self.knots)

    @cached_property
    def _nuisance(self) -> tuple[Floats, Floats]:
        """An orthonormal basis within strata, and the map from its coefficients to those of depth."""
        covariates = self.sample.covariates.T
        logs = np.log(self.size)
        # A fold change shows more in the residuals of deep cells, hence the products.
        columns = np.vstack([self._depth, covariates, covariates * (logs - logs.mean())]).astype(float)
        left, strength, basis = np.linalg.svd(self.sample.centred(columns), full_matrices=False)
        kept = strength > 1e-5 * np.sqrt(len(logs))
        to_depth = (left[: len(self.knots), kept] / strength[kept]).T
        return basis[kept].astype(np.float32), to_depth.astype(np.float32)

    @property
    def free_share(self) -> float:
        """The share of the cells' degrees of freedom that the adjustments leave."""
        return 1 - (len(self.sample.sizes) + len(self._nuisance[0])) / len(self.size)

    def tiles(self, n_genes: int) -> list[slice]:
        """Runs of genes whose residuals fit in the cache."""
        return spans(n_genes, max(_TILE // len(self.size), _FEWEST_IN_TILE))

    def tile(self, genes: Ints) -> Residuals:
        """The residuals of a few genes."""
        sample = self.sample
        size = self.size
        counts = sample.counts
        bounds = np.append(0, sample.sizes.cumsum())
        values = aligned_zeros(len(genes), len(size))
        rate, dispersion, level = moments = np.empty((3, len(genes)), np.float32)
        arrays = counts.data, counts.indices, counts.indptr
        _fill_residuals(*arrays, genes.astype(np.int64), size, bounds, self.free_share, values, moments)
        basis, to_depth = self._nuisance
        coefficients = values @ basis.T
        values -= coefficients @ basis
        sd = np.maximum(np.sqrt(np.einsum("gc,gc->g", values, values) / len(size)), 1e-3)
        values /= sd[:, None]
        trend = coefficients @ to_depth
        trend += (level - trend @ self._depth.mean(axis=1))[:, None]
        mean = rate * size.mean()
        sensitivity = np.sqrt(mean / (1 + dispersion * mean))
        return Residuals(values, GeneScales(rate, dispersion, trend, sd), sensitivity)

    def residuals(self, genes: Ints, weighted: Ints | None = None) -> Residuals:
        """The residuals of many genes: as they are, or those of some cells, `weighted` for the search."""
        values = np.empty((len(genes), len(self.size if weighted is None else weighted)), np.float32)

        def fill(span: slice) -> list[Floats]:
            tile = self.tile(genes[span])
            if weighted is None:
                values[span] = tile.values
            else:
                weigh(tile.values, weighted, self.cell_weights[weighted], values[span])
            return [*vars(tile.scales).values(), tile.sensitivity]

        parts = parallel_map(fill, self.tiles(len(genes)))
        rate, dispersion, trend, sd, sensitivity = map(np.concatenate, zip(*parts, strict=True))
        return Residuals(values, GeneScales(rate, dispersion, trend, sd), sensitivity)

    def refitted(self, genes: Ints) -> Normaliser:
        """With the weights of these genes measured anew, as their Poisson variance over their variance."""
        genes = genes[self.gene_weights[genes] > 0]
        weights = self.gene_weights.copy()
        tiles = self.tiles(len(genes))
        for span, scales in zip(
            tiles, parallel_map(lambda s: self.tile(genes[s]).scales, tiles), strict=True
        ):
            weights[genes[span]] = 1 / (1 + scales.dispersion * scales.rate * self.size.mean())
        return Normaliser(self.sample, weights)

    def size_noise(self, genes: Ints, sensitivity: Floats) -> Floats:
        """Genes × 2: error in the sizes gives two genes the covariance a₀b₀ − a₁b₁."""
        counted: Mask = self.gene_weights[genes] > 0
        return np.column_stack([~counted, counted]) * (sensitivity / np.sqrt(self.size.mean()))[:, None]


@kernel
def _add_genes(data: Floats, indices: Ints, indptr: Ints, genes: Ints, weights: Floats, sums: Floats) -> None:
    """`weights @ counts` in double precision, for which SciPy would copy the counts."""
    for gene in genes:
        for at in range(np.uint64(indptr[gene]), np.uint64(indptr[gene + 1])):
            sums[np.uint32(indices[at])] += weights[gene] * data[at]


@kernel
def _fill_residuals(
    data: Floats,
    indices: Ints,
    indptr: Ints,
    genes: Ints,
    size: Floats,
    bounds: Ints,
    free_share: float,
    values: Floats,
    moments: Floats,
) -> None:
    """`pearson`, centred in each stratum, while a gene is in the cache; and its rate, dispersion and mean."""
    total_size = squared_size = 0.0
    for cell in range(len(size)):
        total_size += size[cell]
        squared_size += size[cell] * size[cell]
    for index in range(len(genes)):
        for at in range(indptr[genes[index]], indptr[genes[index] + 1]):
            values[index, indices[at]] = data[at]
        total = squares = level = 0.0
        for stratum in range(len(bounds) - 1):
            row = values[index, bounds[stratum] : bounds[stratum + 1]]
            sizes = size[bounds[stratum] :]
            counted = depth = spread = np.float32(0)
            for cell in range(len(row)):
                counted += row[cell]
                depth += sizes[cell]
            for cell in range(len(row)):
                row[cell] -= counted / depth * sizes[cell]
                spread += row[cell] * row[cell]
            total = total + np.float64(counted)
            squares = squares + np.float64(spread)
        rate = np.float32(max(total, 1e-3) / total_size)
        dispersion = np.float32(max(squares / free_share - total, 0.0) / (rate * rate * squared_size))
        for stratum in range(len(bounds) - 1):
            row = values[index, bounds[stratum] : bounds[stratum + 1]]
            sizes = size[bounds[stratum] :]
            summed = np.float32(0)
            limit = np.float32(CLIP)
            for cell in range(len(row)):
                mean = rate * sizes[cell]
                row[cell] = min(max(row[cell] / np.sqrt(mean + dispersion * mean * mean), -limit), limit)
                summed += row[cell]
            for cell in range(len(row)):
                row[cell] -= summed / np.float32(len(row))
            level += np.float64(summed)
        moments[0, index] = rate
        moments[1, index] = dispersion
        moments[2, index] = level / len(size)


def weigh(values: Floats, cells: Ints, cell_weights: Floats, out: Floats | None = None) -> Floats:
    """Take some cells (sorted), weigh them, and bring each gene back to a mean square of one."""
    weighted = np.empty((len(values), len(cells)), np.float32) if out is None else out
    _fill_weighted(values, cells.astype(np.uint32), np.sqrt(cell_weights), weighted)
    return weighted


@kernel
def _fill_weighted(values: Floats, cells: Ints, roots: Floats, weighted: Floats) -> None:
    for gene in range(len(values)):
        source, row = values[gene], weighted[gene]
        if len(cells) == len(source):  # all of them, in a loop that vectorises
            for at in range(len(cells)):
                row[at] = source[at] * roots[at]
        else:
            for at in range(len(cells)):
                row[at] = source[cells[at]] * roots[at]
        squares = np.float32(0)
        for at in range(len(row)):
            squares += row[at] * row[at]
        factor = np.float32(1 / max(np.sqrt(squares / len(row)), 1e-6))
        for at in range(len(row)):
            row[at] *= factor


def weight_inflation(cell_weights: Floats) -> float:
    """By how much unequal weights raise the variance of a correlation."""
    return float(np.mean(cell_weights**2) / np.mean(cell_weights) ** 2)
