"""Tests and diagnostics that go back to single cells. Counts are dense, cells × genes."""

from __future__ import annotations

import numpy as np
from scipy import special

from genewinnow.bulk.panel.anova import Test, without_types
from genewinnow.core.arrays import Floats, Ints
from genewinnow.core.design import independent_columns

_NEWTON_STEPS = 6
_LOG_DISPERSIONS = np.linspace(np.log(0.005), np.log(100), 15)


def fit_means(counts: Floats, depth: Floats, group: Ints, dispersion: Floats | float) -> Floats:
    """The means of a negative binomial model with one rate for each group, and depth as offset."""
    summing = np.eye(group.max() + 1)[group].T
    rate = np.maximum(summing @ counts, 1e-10) / (summing @ depth)[:, None]
    for _ in range(_NEWTON_STEPS):
        mean = rate[group] * depth[:, None]
        damping = 1 / (1 + dispersion * mean)
        score = summing @ ((counts - mean) * damping)
        information = summing @ (mean * (1 + dispersion * counts) * damping**2)
        rate *= np.exp(np.clip(score / information, -1, 1))
    return rate[group] * depth[:, None]


def _log_likelihood(counts: Floats, mean: Floats, dispersion: Floats | float) -> Floats:
    """Each count's log likelihood, but for the terms that do not depend on the mean."""
    return special.xlogy(counts, mean) - (counts + 1 / dispersion) * np.log1p(dispersion * mean)


def likelihood_ratio_test(counts: Floats, depth: Floats, cell_type: Ints, dispersion: Floats) -> Test:
    """The fall in deviance from one rate to one for each type, at known dispersions."""
    apart, together = (
        _log_likelihood(counts, fit_means(counts, depth, group, dispersion), dispersion).sum(axis=0)
        for group in (cell_type, 0 * cell_type)
    )
    statistic = np.maximum(2 * (apart - together), 0)
    return statistic, special.chdtrc(cell_type.max(), statistic)


def location_scale_test(counts: Floats, depth: Floats, cell_type: Ints) -> Test:
    """The likelihood ratio for each type having its own rate and its own dispersion."""
    apart, together = (_best_likelihood(counts, depth, group) for group in (cell_type, 0 * cell_type))
    statistic = np.maximum(2 * (apart - together), 0)
    return statistic, special.chdtrc(2 * cell_type.max(), statistic)


def _best_likelihood(counts: Floats, depth: Floats, group: Ints) -> Floats:
    """The likelihood at each group's best dispersion, from a grid and a parabola through its peak."""
    summing, seen, profile = np.eye(group.max() + 1)[group].T, counts > 0, []
    distinct, which = np.unique(counts[seen], return_inverse=True)
    for dispersion in np.exp(_LOG_DISPERSIONS):
        terms = _log_likelihood(counts, fit_means(counts, depth, group, dispersion), dispersion)
        size = 1 / dispersion
        terms[seen] += (special.gammaln(distinct + size) - special.gammaln(size) - distinct * np.log(size))[
            which
        ]
        profile.append(summing @ terms)
    peak = np.clip(np.argmax(profile, axis=0), 1, len(profile) - 2)
    before, at, after = (
        np.take_along_axis(np.array(profile), peak[None] + step, 0)[0] for step in (-1, 0, 1)
    )
    slope, bend = (after - before) / 2, np.minimum(before + after - 2 * at, -1e-12)
    step = np.clip(-slope / bend, -1, 1)
    return (at + slope * step + bend * step**2 / 2).sum(axis=0)


def permutation_test(residuals: Floats, design: Floats, n_types: int, orders: Ints) -> Test:
    """F against its values under reorderings of the cells, the same for all genes (Freedman and Lane).

    What is reordered is each gene's residual from the covariates, so with none the labels are permuted.
    """
    reduced = design @ without_types(n_types, design.shape[1])
    both = np.hstack([reduced, design])
    keep = independent_columns(both)
    basis, n_reduced = np.linalg.qr(both[:, keep])[0], int(keep[: reduced.shape[1]].sum())
    rest = (residuals - basis[:, :n_reduced] @ (basis[:, :n_reduced].T @ residuals)).astype(np.float32)
    total, basis = (rest**2).sum(axis=0), basis.astype(np.float32)

    def f_statistic(order: Ints) -> Floats:
        squares = (basis[order].T @ rest) ** 2
        within = np.maximum(total - squares.sum(axis=0), 1e-12) / (len(basis) - basis.shape[1])
        return squares[n_reduced:].mean(axis=0) / within

    statistic = f_statistic(np.arange(len(basis)))
    reached = np.sum([f_statistic(order) >= statistic * (1 - 1e-4) for order in orders], axis=0)
    return statistic.astype(float), (1 + reached) / (1 + len(orders))


def influence(counts: Floats, depth: Floats, cell_type: Ints, dispersion: Floats) -> tuple[Floats, Floats]:
    """Each count's leverage and Cook's distance in the model with a rate for each type."""
    n_types = cell_type.max() + 1
    mean = fit_means(counts, depth, cell_type, dispersion)
    weights = mean / (1 + dispersion * mean)
    leverage = weights / (np.eye(n_types)[cell_type].T @ weights)[cell_type]
    squares = (counts - mean) ** 2 * weights / mean**2
    scale = np.maximum(squares.sum(axis=0), 1e-12) / (len(counts) - n_types)
    return leverage, squares * leverage / (n_types * scale * (1 - leverage) ** 2)
