"""Axes along which many genes move together from donor to donor.

Two arms of donors differ along such axes by chance. That difference can be measured across genes
and taken off, which leaves each gene with less noise.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.stats.donor_model.chunks import by_genes
from genewinnow.stats.donor_model.linear import Weighting
from genewinnow.stats.donor_model.model import DonorModel, fit_response
from genewinnow.stats.matrices import Design

GENES_PER_AXIS = 20
_MOST_HIDDEN = 8
_EDGE_MARGIN = 1.05


def noise_edge(rows: float, columns: float) -> float:
    """The largest squared singular value of a matrix of unit noise (Marchenko and Pastur)."""
    return (np.sqrt(rows) + np.sqrt(columns)) ** 2


def fit_with_axes(plain: DonorModel, cell_axes: Floats) -> DonorModel | None:
    """Refit without the donors' spread along the cell axes (genes × axes), and with any hidden factors.

    The factors join the design as random effects, and the directions gain one unit row for each.
    None if there is no axis of either kind.
    """
    weighting = plain.weighting
    residuals = plain.fit.residuals
    [gene_weights] = by_genes(
        lambda genes: [weighting.of_genes(genes).weights.mean(0)], *residuals.shape[::-1]
    )
    axes = np.column_stack([np.ones(len(cell_axes)), cell_axes])
    scores = scores_on(axes, residuals, gene_weights)

    def off_axes(values: Floats) -> Floats:
        along_axes = scores @ axes.T
        return np.subtract(values, along_axes, out=along_axes)

    factors = _hidden_factors(weighting, off_axes(residuals), gene_weights)
    n_random = factors.shape[1]
    if not n_random and not cell_axes.shape[1]:
        return None

    response = replace(plain.response, values=off_axes(plain.response.values))
    design = Design(np.column_stack([plain.design.matrix, factors]), plain.design.donor)
    tested = plain.fit.directions
    size = design.matrix.shape[1]
    directions = np.vstack([np.pad(tested, ((0, 0), (0, n_random))), np.eye(size)[size - n_random :]])
    variances: dict[str, Floats] = {name: variance / 2 for name, variance in plain.variances.items()}
    if n_random:
        variances["loading"] = np.sum(list(variances.values()), axis=0)
    first = fit_response(response, Weighting(design, response.sampling, variances, n_random), directions)
    return fit_response(response, first.weighting, directions, is_last=True)


def scores_on(axes: Floats, values: Floats, gene_weights: Floats) -> Floats:
    """Regress each row of values on the axes, across genes; rows × axes."""
    weighted = axes * gene_weights[:, None]
    return values @ weighted @ np.linalg.pinv(axes.T @ weighted, hermitian=True)


def _hidden_factors(weighting: Weighting, residuals: Floats, gene_weights: Floats) -> Floats:
    """The rows' scores on the residual axes that stand above noise, with total variance one."""
    n_rows, n_genes = residuals.shape
    df = n_rows - weighting.design.matrix.shape[1]

    def standardise(genes: slice) -> list[Floats]:
        white = weighting.of_genes(genes).whiten(residuals[:, genes])
        length = np.sqrt(np.einsum("rg,rg->g", white, white) + 1e-12)
        return [white / length, length]

    standard, lengths = by_genes(standardise, n_genes, n_rows)
    strength, vectors = np.linalg.eigh(standard @ standard.T)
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
    loadings = (vectors[:, :count].T @ standard * lengths).T
    loadings /= np.linalg.norm(loadings, axis=0) * np.sqrt(gene_weights)[:, None]
    factors = scores_on(loadings, residuals, gene_weights)
    return factors / np.sqrt((factors**2).sum() / n_rows)
