"""Student-t regression of log bulk on the log of the mixed profiles, for many samples at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.stats.donor_model.response import log_ratio

_TAIL_DF = 4.5
_MOST_STEPS, _TOLERANCE = 40, 2e-4
_SCALE_RANGE = (1e-3, 30.0)

# From the amounts and the fitted values to two variances, genes × samples: one known, one up to a scale.
Variances = Callable[[Floats, Floats], tuple[Floats, Floats | float]]


@dataclass(frozen=True)
class Regression:
    """Amounts are samples × types; residuals, their variances and weights are genes × samples."""

    amounts: Floats
    fitted: Floats
    residuals: Floats
    variances: Floats
    weights: Floats
    scale: Floats

    def cross(self, left: Floats, right: Floats, power: int) -> Floats:
        """Σ weight × left × rightᵀ / fittedᵖ over genes, for each sample."""
        products = (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
        return ((self.weights / self.fitted**power).T @ products).reshape(-1, left.shape[1], right.shape[1])


def regress(
    signature: Floats, bulk: Floats, start: Floats, variances: Variances, rna: Floats, pull: float
) -> Regression:
    """Fit non-negative amounts by Gauss-Newton steps on their logarithms, and each sample's scale.

    `pull` weighs a prior Σ log p on the cell fractions p, which are amounts over `rna`. It decides
    among types that the genes cannot tell apart, and keeps the logarithms finite.
    """
    amounts, scale, n_types = start, np.full(len(start), 0.3), signature.shape[1]
    diagonal = np.arange(n_types)
    for step in range(_MOST_STEPS):
        fitted = signature @ amounts.T
        residuals = log_ratio(bulk, fitted, 1.0)
        known, scaled = variances(amounts, fitted)
        total = known + 1 / fitted + scale * scaled
        weights = (_TAIL_DF + 1) / (_TAIL_DF * total + residuals**2)
        fit = Regression(amounts, fitted, residuals, total, weights, scale)
        if step >= 2:
            share = scaled / total
            change = (weights * residuals**2 * share).sum(axis=0) / share.sum(axis=0)
            scale = np.clip(scale * change**1.5, *_SCALE_RANGE)

        cells = amounts / rna / (amounts / rna).sum(axis=1, keepdims=True)
        gradient = (weights * residuals / fitted).T @ signature * amounts
        hessian = fit.cross(signature, signature, 2) * amounts[:, :, None] * amounts[:, None, :]
        hessian -= pull * n_types * cells[:, :, None] * cells[:, None, :]
        hessian[:, diagonal, diagonal] += np.maximum(-gradient, 0) + pull * n_types * cells + 1e-6
        move = np.linalg.solve(hessian, (gradient + pull * (1 - n_types * cells))[..., None])[..., 0]
        if step > 4 and np.abs(move * cells).max() < _TOLERANCE:
            break
        amounts = amounts * np.exp(np.clip(move, -1.5, 1))
    return fit
