"""Covariances between a panel's genes, as diagonal plus low rank, so that few cells suffice."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.bulk.reference.cells import CellSample
from genewinnow.bulk.reference.moments import Reference, donor_weights
from genewinnow.running.threads import parallel_map
from genewinnow.stats.donor_model.shared_axes import noise_edge

_MOST_FACTORS = 8
_LEAST_UNSHARED = 0.1  # of a gene's variance, that factors never explain
_MOST_FACTORED = 100  # rows of a matrix whose eigenvalues are all found sooner than the largest alone
_FIRST_STEPS = 24  # of Lanczos
_MORE_STEPS = 12
_SETTLED = 1e-4  # an axis's residual, over its eigenvalue


@dataclass(frozen=True)
class LowRank:
    """diag(`diagonal`) + `factors` × `factors`ᵀ."""

    diagonal: Floats
    factors: Floats

    @property
    def variances(self) -> Floats:
        return self.diagonal + (self.factors**2).sum(axis=1)

    def of(self, genes: Ints, scale: Floats | float = 1.0) -> LowRank:
        """The covariance of some genes, each multiplied by its scale."""
        return LowRank(self.diagonal[genes] * scale**2, (self.factors[genes].T * scale).T)

    def dense(self) -> Floats:
        return np.diag(self.diagonal) + self.factors @ self.factors.T


@dataclass(frozen=True)
class Covariances:
    """For each type, on the scale of one cell's counts: between cells of a donor, and between donors."""

    within: tuple[LowRank, ...]
    between: tuple[LowRank, ...]

    def of(self, genes: Ints, scale: Floats | float = 1.0) -> Covariances:
        """Those of some genes, each multiplied by its scale."""
        within = tuple(part.of(genes, scale) for part in self.within)
        return Covariances(within, tuple(part.of(genes, scale) for part in self.between))

    def slopes(self, amounts: Floats, total: float, n_cells: float) -> list[LowRank]:
        """The derivative of a bulk's covariance in each type's amount, with the `total` held."""
        return [
            combine((between, within), np.array([2 * amount, total / n_cells]))
            for amount, between, within in zip(amounts, self.between, self.within, strict=True)
        ]


def mixing_weights(amounts: Floats, total: float, n_cells: float) -> tuple[Floats, Floats]:
    """What multiplies each Σ_B, and each Σ_W, in DeCovarT's covariance of a bulk of `n_cells`."""
    return amounts**2, amounts * total / n_cells


def combine(parts: tuple[LowRank, ...], weights: Floats) -> LowRank:
    """The weighted sum of covariances."""
    diagonal = weights @ np.array([part.diagonal for part in parts])
    return LowRank(diagonal, np.hstack([p.factors * np.sqrt(w) for p, w in zip(parts, weights, strict=True)]))


def column_squares(values: Floats) -> Floats:
    """Each column's sum of squares."""
    return np.einsum("cg,cg->g", values, values).astype(float)


def standardised(values: Floats, squares: Floats) -> Floats:
    """Columns of length one or zero, in the values' precision."""
    return values * (np.where(squares > 0, squares, 1) ** -0.5).astype(values.dtype)


def smaller_gram(values: Floats) -> Floats:
    """The products of the rows or of the columns, which have the same eigenvalues."""
    return values @ values.T if len(values) < values.shape[1] else values.T @ values


def leading_axes(standard: Floats, floor: float) -> tuple[Floats, Floats]:
    """The largest few eigenvalues of the columns' products that are above `floor`, rising, and their axes."""
    is_small = min(standard.shape) <= _MOST_FACTORED
    values, axes = (
        np.linalg.eigh(smaller_gram(standard).astype(float)) if is_small else _lanczos(standard, floor)
    )
    strong = np.flatnonzero(values > floor)[-_MOST_FACTORS:]
    values, axes = values[strong], axes[:, strong]
    return values, axes if len(axes) == standard.shape[1] else standard.T @ axes / np.sqrt(values)


def _lanczos(standard: Floats, floor: float) -> tuple[Floats, Floats]:
    """Steps go on until each of the largest eigenvalues has settled, or lies below `floor`."""
    standard = np.ascontiguousarray(standard, np.float32)
    size = standard.shape[1]
    rng = np.random.default_rng(0)
    basis = rng.standard_normal((1, size), np.float32)
    basis /= np.linalg.norm(basis)
    diagonal, beside = np.zeros((2, size))
    while True:
        start = len(basis) - 1
        stop = min(start + _MORE_STEPS if start else _FIRST_STEPS, size)
        basis = np.vstack([basis, rng.standard_normal((stop - start, size), np.float32)])
        _extend_basis(standard, start, _SETTLED * floor, np.empty(size, np.float32), basis, diagonal, beside)
        values, mixes = np.linalg.eigh(np.diag(diagonal[:stop]) + np.diag(beside[: stop - 1], -1))
        values, mixes = values[-_MOST_FACTORS:], mixes[:, -_MOST_FACTORS:]
        doubt = beside[stop - 1] * np.abs(mixes[-1])
        if stop == size or np.all((doubt < _SETTLED * values) | (values + doubt < floor)):
            return values, basis[:stop].T @ mixes


@kernel
def _extend_basis(
    standard: Floats, start: int, least: float, work: Floats, basis: Floats, diagonal: Floats, beside: Floats
) -> None:
    """The rows of `basis` after `start` are random. One serves only where the axes so far are exact."""
    for step in range(start, len(basis) - 1):
        for gene in range(len(work)):
            work[gene] = 0
        _add_projections(standard, basis[step], np.float32(1), work)
        diagonal[step] = _dot(work, basis[step])
        _add_projections(basis[: step + 1], work, np.float32(-1), work)
        beside[step] = math.sqrt(_dot(work, work))
        following = basis[step + 1]
        if beside[step] > least:
            for gene in range(len(work)):
                following[gene] = work[gene]
        else:
            beside[step] = 0
        _add_projections(basis[: step + 1], following, np.float32(-1), following)  # what rounding left
        length = np.float32(math.sqrt(_dot(following, following)))
        for gene in range(len(work)):
            following[gene] /= length


@kernel
def _add_projections(rows: Floats, vector: Floats, sign: np.float32, out: Floats) -> None:
    for at in range(len(rows)):
        row = rows[at]
        along = sign * _dot(row, vector)
        for gene in range(len(out)):
            out[gene] += along * row[gene]


@kernel
def _dot(one: Floats, other: Floats) -> np.float32:
    total = np.float32(0)
    for at in range(len(one)):
        total += one[at] * other[at]
    return total


def shrink(deviations: Floats, df: int, variances: Floats) -> LowRank:
    """Keep the correlations' axes that stand above noise, each shrunk by how much of it is noise.

    `deviations` is observations × genes. The axes follow the spiked model, with the eigenvalues
    that minimise the Frobenius loss (Donoho, Gavish and Johnstone 2018).
    """
    squares = column_squares(deviations)
    n_genes = int((squares > 0).sum())
    if df < 2 or n_genes < 2:
        return LowRank(variances, np.empty((len(variances), 0)))
    values, axes = leading_axes(standardised(deviations, squares), noise_edge(df, n_genes) / df)
    # Strong axes take up much of the genes' unit variance, and only the rest is noise.
    ratio = n_genes / df
    spare = (n_genes - len(values)) * (1 - len(values) / df)
    noise = np.clip((n_genes - values.sum()) / spare, _LEAST_UNSHARED, 1) if spare > 0 else 1
    middle = values / noise - 1 - ratio
    spike = (middle + np.sqrt(np.maximum(middle**2 - 4 * ratio, 0))) / 2
    alignment = np.maximum(1 - ratio / spike**2, 0) / (1 + ratio / spike)
    loadings = axes * np.sqrt(noise * spike * alignment)
    shared = (loadings**2).sum(axis=1)
    kept = np.minimum(shared, 1 - _LEAST_UNSHARED)
    scale = np.sqrt(variances * kept / np.maximum(shared, 1e-12))
    return LowRank(variances * (1 - kept), loadings * scale[:, None])


def within_donors(counts: Floats, donor: Ints) -> tuple[Floats, int]:
    """Cells' deviations from their donor's mean, and their degrees of freedom."""
    _, group, sizes = np.unique(donor, return_inverse=True, return_counts=True)
    members = group == np.arange(len(sizes))[:, None]
    means = members.astype(counts.dtype) @ counts / sizes[:, None].astype(counts.dtype)
    deviations = means.take(group, axis=0)
    return np.subtract(counts, deviations, out=deviations), len(counts) - len(means)


def estimate_covariances(
    reference: Reference,
    genes: Ints,
    sample: CellSample,
    rows: tuple[Floats, Floats, Ints],
) -> Covariances:
    """Both covariances of every type, for some genes.

    `rows` are each donor's shares of those genes, with its number of cells and type. The `sample` of
    sorted populations has one 'cell' a donor.
    """
    (shares, n_cells, row_type) = rows
    means = reference.mean[genes].T

    def estimate(index: int) -> tuple[LowRank, LowRank]:
        mean = means[index]
        own = sample.of_type(index, genes)
        deviations, df = within_donors(own.counts, own.donor)
        # A gene never seen in a type still has its Poisson variance, which keeps the matrix invertible.
        variances = np.maximum(column_squares(deviations) / df, mean) if df else np.zeros(len(genes))
        within = shrink(deviations, df, variances)

        of_type = row_type == index
        weights = np.sqrt(donor_weights(n_cells[of_type]))[:, None]
        deviations = (
            shares[of_type] - np.average(shares[of_type], axis=0, weights=weights[:, 0] ** 2)
        ) * weights
        return within, shrink(deviations, of_type.sum() - 1, reference.between[genes, index] * mean**2)

    within, between = zip(*parallel_map(estimate, range(len(means))), strict=True)
    return Covariances(within, between)


def spread_within(counts: Floats, donor: Ints, overdispersion: Floats) -> dict[str, float] | None:
    """The variances and correlations of one type's sampled counts, if enough cells and genes vary."""
    deviations, df = within_donors(counts, donor)
    squares = column_squares(deviations)
    varies = squares > 0
    if df < 2 or (count := int(varies.sum())) < 2:
        return None
    gram = smaller_gram(standardised(deviations, squares))
    mean_square = (column_squares(gram).sum() - count) / (count * (count - 1))
    return {
        "n_genes": count,
        "median_variance": float(np.median(squares[varies])) / df,
        "median_overdispersion": float(np.median(overdispersion[varies])),
        "rms_correlation": np.sqrt(max(mean_square - 1 / df, 0)),  # beyond that of noise
    }
