"""Keeping the dimensions apart, and principal components to start from and to compare with."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from genewinnow.arrays import Floats

_COLLAPSE_WEIGHT, _LEAST_SD, _PADDING = 0.1, 0.25, 1e-4


def orthogonalised(targets: Floats) -> Floats:
    """The nearest orthogonal columns, each as long as before."""
    left, _, right = np.linalg.svd(targets, full_matrices=False)
    return left @ right * np.linalg.norm(targets, axis=0)


def correlation_penalty(scores: Floats) -> tuple[float, Floats]:
    """The mean squared correlation of the dimensions, plus a term against collapse; and its gradient."""
    n, k = scores.shape
    centred = scores - scores.mean(axis=0, dtype=float)
    covariance = centred.T @ centred / n
    if k < 2 or not covariance.any():
        return 0.0, np.zeros_like(scores)
    sd = np.sqrt(np.diag(covariance) + _PADDING * np.diag(covariance).mean())
    correlation = covariance / np.outer(sd, sd) * (1 - np.eye(k))
    shortfall, pairs = np.maximum(_LEAST_SD - sd / sd.mean(), 0), k * (k - 1)
    penalty = (correlation**2).sum() / pairs + _COLLAPSE_WEIGHT * (shortfall**2).mean()
    by_variance = -2 * (correlation**2).sum(axis=0) / (pairs * sd**2)
    by_variance -= _COLLAPSE_WEIGHT * shortfall / (k * sd * sd.mean())
    by_covariance = 2 * correlation / (pairs * np.outer(sd, sd)) + np.diag(by_variance)
    return float(penalty), (centred @ by_covariance * (2 / n)).astype(scores.dtype)


def principal_components(x: Floats, k: int) -> tuple[Floats, float]:
    """The scores of the first k, and the share of the variance that they explain."""
    centred = x - x.mean(axis=0)
    is_wide = x.shape[1] > len(x)
    gram = (centred @ centred.T if is_wide else centred.T @ centred).astype(float)
    values, vectors = linalg.eigh(gram, subset_by_index=(max(len(gram) - k, 0), len(gram) - 1))
    scores = vectors * np.sqrt(np.maximum(values, 0)) if is_wide else centred @ vectors.astype(x.dtype)
    return scores[:, ::-1], float(values.sum() / np.trace(gram))
