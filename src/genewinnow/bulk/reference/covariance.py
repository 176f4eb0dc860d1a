"""Covariances between a panel's genes, as diagonal plus low rank, so that few cells suffice."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.reference.moments import Reference, donor_weights
from genewinnow.running.threads import parallel_map
from genewinnow.stats.donor_model.shared_axes import noise_edge
from genewinnow.stats.matrices import membership

_MOST_FACTORS = 8
_LEAST_UNSHARED = 0.1  # of a gene's variance, that factors never explain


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


def shrink(deviations: Floats, df: int, variances: Floats) -> LowRank:
    """Keep the correlations' axes that stand above noise, each shrunk by how much of it is noise.

    `deviations` is observations × genes. The axes follow the spiked model, with the eigenvalues
    that minimise the Frobenius loss (Donoho, Gavish and Johnstone 2018).
    """
    squares = (deviations**2).sum(axis=0)
    n_genes = int((squares > 0).sum())
    if df < 2 or n_genes < 2:
        return LowRank(variances, np.empty((len(variances), 0)))
    standard = deviations / np.sqrt(np.where(squares > 0, squares, 1))
    is_wide = len(standard) < standard.shape[1]
    values, vectors = np.linalg.eigh(standard @ standard.T if is_wide else standard.T @ standard)
    strong = np.flatnonzero(values > noise_edge(df, n_genes) / df)[-_MOST_FACTORS:]
    values = values[strong]
    vectors = vectors[:, strong]
    axes = standard.T @ vectors / np.sqrt(values) if is_wide else vectors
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
    group = np.unique(donor, return_inverse=True)[1]
    means = membership(group) @ counts / np.bincount(group)[:, None]
    return counts - means[group], len(counts) - len(means)


def estimate_covariances(
    reference: Reference,
    genes: Ints,
    cells: tuple[sparse.csr_matrix, Ints, Ints],
    rows: tuple[Floats, Floats, Ints],
) -> Covariances:
    """Both covariances of every type, for some genes.

    `cells` are sampled cells' counts of those genes, with each cell's donor and type. `rows` are each
    donor's shares of them, with its number of cells and type. Sorted populations have one 'cell' a donor.
    """
    (counts, donor, cell_type) = cells
    (shares, n_cells, row_type) = rows
    means = reference.mean[genes].T

    def estimate(index: int) -> tuple[LowRank, LowRank]:
        mean = means[index]
        own = counts[cell_type == index].toarray().astype(float)
        deviations, df = within_donors(own, donor[cell_type == index])
        # A gene never seen in a type still has its Poisson variance, which keeps the matrix invertible.
        variances = np.maximum((deviations**2).sum(axis=0) / df, mean) if df else np.zeros(len(genes))
        within = shrink(deviations, df, variances)

        of_type = row_type == index
        weights = np.sqrt(donor_weights(n_cells[of_type]))[:, None]
        deviations = (
            shares[of_type] - np.average(shares[of_type], axis=0, weights=weights[:, 0] ** 2)
        ) * weights
        return within, shrink(deviations, of_type.sum() - 1, reference.between[genes, index] * mean**2)

    within, between = zip(*parallel_map(estimate, range(len(means))), strict=True)
    return Covariances(within, between)


def selection_effect(
    reference: Reference, groups: dict[str, tuple[Ints, Floats]], donor: Ints, cell_type: Ints
) -> pd.DataFrame:
    """Variances and correlations within each type, for named groups of genes and their sampled counts.

    Choosing genes for a small spread within types can leave a panel with less covariance than genes have.
    """
    records = []
    for name, (genes, counts) in groups.items():
        for index, kind in enumerate(reference.types):
            deviations, df = within_donors(counts[cell_type == index], donor[cell_type == index])
            squares = (deviations**2).sum(axis=0)
            if df < 2 or (squares > 0).sum() < 2:
                continue
            standard = (deviations[:, squares > 0] / np.sqrt(squares[squares > 0])).astype(np.float32)
            count = standard.shape[1]
            gram = standard @ standard.T if len(standard) < count else standard.T @ standard
            mean_square = (float((gram**2).sum()) - count) / (count * (count - 1))
            records.append(
                {
                    "cell_type": kind,
                    "genes": name,
                    "n_genes": count,
                    "median_variance": np.median(squares[squares > 0]) / df,
                    "median_overdispersion": np.median(reference.overdispersion[genes[squares > 0], index]),
                    "rms_correlation": np.sqrt(max(mean_square - 1 / df, 0)),  # beyond that of noise
                }
            )
    names = ["cell_type", "genes", "n_genes", "median_variance", "median_overdispersion", "rms_correlation"]
    return pd.DataFrame(records, columns=names)
