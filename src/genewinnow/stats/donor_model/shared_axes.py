"""Axes along which many genes move together from donor to donor.

Two arms of donors differ along such axes by chance. That difference can be measured across genes
and taken off, which leaves each gene with less noise.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.stats.donor_model.chunks import by_genes
from genewinnow.stats.donor_model.linear import Weighting
from genewinnow.stats.donor_model.model import DonorModel, fit_response
from genewinnow.stats.donor_model.response import Response
from genewinnow.stats.matrices import Design

GENES_PER_AXIS = 20
_MOST_HIDDEN = 8
_EDGE_MARGIN = 1.05


def noise_edge(rows: float, columns: float) -> float:
    """The largest squared singular value of a matrix of unit noise (Marchenko and Pastur)."""
    return (np.sqrt(rows) + np.sqrt(columns)) ** 2


@dataclass(frozen=True)
class SharedAxes:
    """The axes that a fit's residuals show: those of cells (genes × axes), and hidden factors (rows × axes).

    `response` lacks the donors' spread along the former, and `variances` are what both kinds leave.
    They serve a design with further columns too, as a column's shift along them is measured afterwards.
    """

    cell_axes: Floats
    factors: Floats
    response: Response
    variances: dict[str, Floats]

    @property
    def count(self) -> int:
        return self.cell_axes.shape[1] + self.factors.shape[1]

    def fit(self, plain: DonorModel, is_last: bool = True) -> DonorModel:
        """Refit with the factors as random effects. The directions gain one unit row for each."""
        n_random = self.factors.shape[1]
        design = Design(np.column_stack([plain.design.matrix, self.factors]), plain.design.donor)
        size = design.matrix.shape[1]
        tested = plain.fit.directions @ np.eye(size - n_random, size)
        weighting = Weighting(design, self.response.sampling, self.variances, n_random)
        return fit_response(
            self.response, weighting, np.vstack([tested, np.eye(size)[size - n_random :]]), is_last
        )


def find_axes(plain: DonorModel, cell_axes: Floats) -> SharedAxes | None:
    """The shared axes of a model that was fitted for testing. None if there is no axis of either kind."""
    cell_axes = cell_axes[:, : len(cell_axes) // GENES_PER_AXIS]
    weighting = plain.weighting
    residuals = plain.fit.by_genes(lambda part: [part.residuals.astype(np.float32)])[0]
    [gene_weights] = by_genes(
        lambda genes: [weighting.of_genes(genes).weights.mean(0)], *residuals.shape[::-1]
    )
    axes = np.column_stack([np.ones(len(cell_axes)), cell_axes])
    scores = scores_on(axes, residuals, gene_weights).astype(np.float32)
    loadings = axes.T.astype(np.float32)

    def off_axes(values: Floats, into: list[Floats] | None = None) -> Floats:
        n_rows, n_genes = values.shape
        return by_genes(
            lambda genes: [values[:, genes] - scores @ loadings[:, genes]], n_genes, n_rows, into
        )[0]

    left = off_axes(residuals)
    factors = _hidden_factors(weighting, left, gene_weights)
    if not factors.shape[1] and not cell_axes.shape[1]:
        return None

    variances: dict[str, Floats] = {name: variance / 2 for name, variance in plain.variances.items()}
    if factors.shape[1]:
        variances["loading"] = np.sum(list(variances.values()), axis=0)
    response = replace(plain.response, values=off_axes(plain.response.values, [left]))
    first = SharedAxes(cell_axes, factors, response, variances)
    return replace(first, variances=first.fit(plain, is_last=False).variances)


def scores_on(axes: Floats, values: Floats, gene_weights: Floats) -> Floats:
    """Regress each row of values on the axes, across genes; rows × axes."""
    weighted = axes * gene_weights[:, None]
    return values @ weighted.astype(values.dtype) @ np.linalg.pinv(axes.T @ weighted, hermitian=True)


def _hidden_factors(weighting: Weighting, residuals: Floats, gene_weights: Floats) -> Floats:
    """The rows' scores on the residual axes that stand above noise, with total variance one."""
    n_rows, n_genes = residuals.shape
    df = n_rows - weighting.design.matrix.shape[1]

    def standardise(genes: slice) -> list[Floats]:
        white = weighting.of_genes(genes).whiten(residuals[:, genes])
        length = np.sqrt(np.einsum("rg,rg->g", white, white) + 1e-12)
        return [(white / length).astype(np.float32), length]

    standard, lengths = by_genes(standardise, n_genes, n_rows)
    strength, vectors = np.linalg.eigh((standard @ standard.T).astype(float))
    strength = strength[::-1]
    vectors = vectors[:, ::-1]
    count = 0
    most = min(_MOST_HIDDEN, df // 2, n_genes // GENES_PER_AXIS)
    while count < most:
        noise = strength[count:].sum() / ((df - count) * n_genes)
        if strength[count] <= _EDGE_MARGIN * noise * noise_edge(n_genes, df - count):
            break
        count += 1
    if not count:
        return np.empty((n_rows, 0))
    loadings = (vectors[:, :count].T.astype(np.float32) @ standard * lengths).T
    loadings /= np.linalg.norm(loadings, axis=0) * np.sqrt(gene_weights)[:, None]
    factors = scores_on(loadings, residuals, gene_weights)
    return factors / np.sqrt((factors**2).sum() / n_rows)
