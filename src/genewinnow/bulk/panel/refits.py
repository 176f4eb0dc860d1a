"""Tests and diagnostics that go back to single cells. Counts are dense, cells × genes."""

from __future__ import annotations

import numpy as np
from scipy import special

from genewinnow.bulk.panel.anova import Test, without_types
from genewinnow.core.arrays import Floats, Ints
from genewinnow.core.design import independent_columns

_NEWTON_STEPS = 6
_LOG_DISPERSIONS = np.linspace(np.log(0.005), np.log(100), 8)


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
    """The likelihood ratio for each type having its own rate and its own dispersion.

    Bursts make counts vary more than any negative binomial allows, so the p-value divides the ratio by
    how far the scores' variance exceeds the information (Kent 1982).
    """
    apart, _ = _best_likelihood(counts, depth, cell_type)
    together, log_dispersion = _best_likelihood(counts, depth, 0 * cell_type)
    statistic = np.maximum(2 * (apart - together), 0)
    inflation = _score_inflation(counts, depth, log_dispersion[0])
    return statistic, special.chdtrc(2 * cell_type.max(), statistic / inflation)


def _profile_terms(counts: Floats, depth: Floats, group: Ints, log_dispersion: Floats) -> Floats:
    """Each count's log likelihood at given dispersions (groups × genes), and the best rates for those."""
    dispersion, seen = np.exp(log_dispersion)[group], counts > 0
    terms = _log_likelihood(counts, fit_means(counts, depth, group, dispersion), dispersion)
    size = 1 / dispersion[seen]
    terms[seen] += special.gammaln(counts[seen] + size) - special.gammaln(size) - counts[seen] * np.log(size)
    return terms


def _best_likelihood(counts: Floats, depth: Floats, group: Ints) -> tuple[Floats, Floats]:
    """The greatest likelihood and each group's log dispersion there, from a grid and then parabolas."""
    summing = np.eye(group.max() + 1)[group].T

    def profile(points: Floats) -> Floats:
        return summing @ _profile_terms(counts, depth, group, points)

    grid = [profile(np.full((len(summing), counts.shape[1]), point)) for point in _LOG_DISPERSIONS]
    best, at = _LOG_DISPERSIONS[np.argmax(grid, axis=0)], np.max(grid, axis=0)
    for width in (0.5, 0.1):
        before, after = profile(best - width), profile(best + width)
        step = (after - before) / 2 / np.maximum(2 * at - before - after, 1e-12)
        best = np.clip(best + width * np.clip(step, -2, 2), *_LOG_DISPERSIONS[[0, -1]])
        at = profile(best)
    return at.sum(axis=0), best


def _score_inflation(counts: Floats, depth: Floats, log_dispersion: Floats) -> Floats:
    """The scores' variance over the information, for the rate or the dispersion; the larger, or one."""
    group, dispersion = np.zeros(len(counts), dtype=int), np.exp(log_dispersion)
    mean = fit_means(counts, depth, group, dispersion)
    damping = 1 / (1 + dispersion * mean)
    of_rate = (((counts - mean) * damping) ** 2).sum(axis=0) / (mean * damping).sum(axis=0)
    before, at, after = (
        _profile_terms(counts, depth, group, log_dispersion[None] + h) for h in (-0.1, 0, 0.1)
    )
    # As a function of the dispersion itself, the curvature stays informative at the Poisson end.
    scores = (after - before) / 2
    information = (2 * at - before - after + 0.1 * scores).sum(axis=0)
    of_dispersion = (scores**2).sum(axis=0) / np.where(information > 0, information, np.inf)
    return np.maximum(np.maximum(of_rate, of_dispersion), 1)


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
