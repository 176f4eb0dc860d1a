"""Testing several directions of the design at once."""

from __future__ import annotations

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.stats.donor_model.chunks import by_genes
from genewinnow.stats.donor_model.linear import LinearFit
from genewinnow.stats.donor_model.model import DonorModel


def joint_statistic(fit: LinearFit, directions: list[int], scores: Floats, genes: slice | Ints) -> Floats:
    """F from the directions' t statistics (directions first, genes last) and their correlation."""
    covariance = (fit.directions[directions] @ fit.solved[..., genes][directions]).transpose(2, 1, 0)
    spread = np.sqrt(np.einsum("gaa->ga", covariance))
    inverse = np.linalg.inv(covariance / spread[:, :, None] / spread[:, None, :])
    return np.einsum("a...g,gab,b...g->...g", scores, inverse, scores) / len(directions)


def joint_test(model: DonorModel) -> tuple[Floats, Floats]:
    """The F and p-value of all directions as measured, where all draw on the same strata alike."""
    directions = list(range(len(model.fit.directions)))
    uncertainty = model.uncertainty(model.fit.mixes[0])
    assumed = np.einsum("ap,apg->ag", model.fit.directions, model.fit.solved)
    variances = assumed * uncertainty.variance / assumed[0]
    scores = model.fit.directions @ model.fit.coefficients / np.sqrt(variances)
    [statistic] = by_genes(
        lambda genes: [joint_statistic(model.fit, directions, scores[:, genes], genes)],
        scores.shape[1],
        len(directions) ** 2,
    )
    df = model.bounded(uncertainty.df_at(np.sqrt(statistic)))
    return statistic, special.fdtrc(len(directions), df, statistic)
