"""Tests and diagnostics that go back to single cells. Counts are dense, cells × genes."""

from __future__ import annotations

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.panel.anova import Tested, without_types
from genewinnow.bulk.panel.residuals import DepthNodes
from genewinnow.running.threads import spans
from genewinnow.stats.matrices import independent_columns

_NEWTON_STEPS = 6
_LOG_DISPERSIONS = np.linspace(np.log(0.005), np.log(100), 8)


class _Fit:
    """Negative binomial fits with a rate for each group and depth as offset, at the cost of the non-zeros.

    What a cell adds whatever its count is a smooth function of log depth, so each group's sum of it
    comes from a few Chebyshev nodes. Rates and dispersions are groups × genes.
    """

    def __init__(self, counts: Floats, depth: Floats, group: Ints) -> None:
        summing = np.eye(group.max() + 1)[group].T
        nodes = DepthNodes.spanning(depth, 12, more_per_log=10)
        self._weights = nodes.weights(summing @ nodes.basis(depth))
        self._nodes = nodes.depths[:, None, None]
        cell, gene = np.nonzero(counts)
        self._counts = counts[cell, gene]
        self._depth = depth[cell]
        self._place = group[cell] * counts.shape[1] + gene
        self._start = np.maximum(summing @ counts, 1e-10) / (summing @ depth)[:, None]

    def _sum(self, of_counts: Floats, at_nodes: Floats) -> Floats:
        of_non_zeros = np.bincount(self._place, of_counts, self._start.size).reshape(self._start.shape)
        return of_non_zeros + np.einsum("kn,nkg->kg", self._weights, at_nodes)

    def rates(self, dispersion: Floats | float) -> Floats:
        rate = self._start.copy()
        for _ in range(_NEWTON_STEPS):
            excess = (dispersion * rate).take(self._place) * self._depth
            mean = rate * self._nodes
            damped = self._counts / (1 + excess)
            damping = 1 / (1 + dispersion * mean)
            score = self._sum(damped, -mean * damping)
            information = self._sum(damped * excess / (1 + excess), mean * damping**2)
            rate *= np.exp(np.clip(score / information, -1, 1))
        return rate

    def likelihood(self, dispersion: Floats, whole: bool = False) -> Floats:
        """At the best rates. Unless `whole`, without the terms that do not depend on the rates."""
        rate = self.rates(dispersion)
        counts = self._counts
        mean = rate.take(self._place) * self._depth
        of_count = np.broadcast_to(dispersion, rate.shape).take(self._place)
        terms = counts * np.log(mean / (1 + of_count * mean))
        if whole:
            some = counts != 1  # for the commonest count, these terms cancel
            more = counts[some]
            size = 1 / of_count[some]
            terms[some] += special.gammaln(more + size) - special.gammaln(size) - more * np.log(size)
        return self._sum(terms, -np.log1p(dispersion * rate * self._nodes) / dispersion)


def fit_means(counts: Floats, depth: Floats, group: Ints, dispersion: Floats | float) -> Floats:
    """The means of a negative binomial model with one rate for each group, and depth as offset."""
    return _Fit(counts, depth, group).rates(dispersion)[group] * depth[:, None]


def _log_likelihood(counts: Floats, mean: Floats, dispersion: Floats | float) -> Floats:
    """Each count's log likelihood, but for the terms that do not depend on the mean."""
    return special.xlogy(counts, mean) - (counts + 1 / dispersion) * np.log1p(dispersion * mean)


def likelihood_ratio_test(counts: Floats, depth: Floats, cell_type: Ints, dispersion: Floats) -> Tested:
    """The fall in deviance from one rate to one for each type, at known dispersions."""
    apart, together = (
        _Fit(counts, depth, group).likelihood(dispersion).sum(axis=0)
        for group in (cell_type, np.zeros_like(cell_type))
    )
    statistic = np.maximum(2 * (apart - together), 0)
    return statistic, special.chdtrc(cell_type.max(), statistic)


def location_scale_test(counts: Floats, depth: Floats, cell_type: Ints) -> Tested:
    """The likelihood ratio for each type having its own rate and its own dispersion.

    Bursts make counts vary more than any negative binomial allows, so the p-value divides the ratio by
    how far the scores' variance exceeds the information (Kent 1982).
    """
    apart, _ = _best_likelihood(counts, depth, cell_type)
    together, log_dispersion = _best_likelihood(counts, depth, np.zeros_like(cell_type))
    statistic = np.maximum(2 * (apart - together), 0)
    inflation = _score_inflation(counts, depth, log_dispersion[0])
    return statistic, special.chdtrc(2 * cell_type.max(), statistic / inflation)


def _profile_terms(counts: Floats, depth: Floats, group: Ints, log_dispersion: Floats) -> Floats:
    """Each count's log likelihood at given dispersions (groups × genes), and the best rates for those."""
    dispersion = np.exp(log_dispersion)[group]
    seen = counts > 0
    terms = _log_likelihood(counts, fit_means(counts, depth, group, np.exp(log_dispersion)), dispersion)
    size = 1 / dispersion[seen]
    terms[seen] += special.gammaln(counts[seen] + size) - special.gammaln(size) - counts[seen] * np.log(size)
    return terms


def _best_likelihood(counts: Floats, depth: Floats, group: Ints) -> tuple[Floats, Floats]:
    """The greatest likelihood and each group's log dispersion there, from a grid and then parabolas."""
    fit = _Fit(counts, depth, group)

    def profile(points: Floats) -> Floats:
        return fit.likelihood(np.exp(points), whole=True)

    grid = [profile(np.full((group.max() + 1, counts.shape[1]), point)) for point in _LOG_DISPERSIONS]
    best = _LOG_DISPERSIONS[np.argmax(grid, axis=0)]
    at = np.max(grid, axis=0)
    for width in (0.5, 0.1):
        before = profile(best - width)
        after = profile(best + width)
        step = (after - before) / 2 / np.maximum(2 * at - before - after, 1e-12)
        best = np.clip(best + width * np.clip(step, -2, 2), *_LOG_DISPERSIONS[[0, -1]])
        at = profile(best)
    return at.sum(axis=0), best


def _score_inflation(counts: Floats, depth: Floats, log_dispersion: Floats) -> Floats:
    """The scores' variance over the information, for the rate or the dispersion; the larger, or one."""
    group = np.zeros(len(counts), dtype=int)
    dispersion = np.exp(log_dispersion)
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


def permutation_test(residuals: Floats, design: Floats, n_types: int, orders: Ints) -> Tested:
    """F against its values under reorderings of the cells, the same for all genes (Freedman and Lane).

    What is reordered is each gene's residual from the covariates, so with none the labels are permuted.
    """
    reduced = design @ without_types(n_types, design.shape[1])
    both = np.hstack([reduced, design])
    keep = independent_columns(both)
    basis = np.linalg.qr(both[:, keep])[0]
    n_reduced = int(keep[: reduced.shape[1]].sum())
    rest = (residuals - basis[:, :n_reduced] @ (basis[:, :n_reduced].T @ residuals)).astype(np.float32)
    total = (rest**2).sum(axis=0)
    basis = basis.astype(np.float32)

    def f_statistics(some: Ints) -> Floats:
        """Several orders share one matrix product."""
        stacked = basis.take(some.T, axis=0).reshape(len(basis), -1)
        squares = (stacked.T @ rest).reshape(len(some), basis.shape[1], -1) ** 2
        within = np.maximum(total - squares.sum(axis=1), 1e-12) / (len(basis) - basis.shape[1])
        return squares[:, n_reduced:].mean(axis=1) / within

    statistic = f_statistics(np.arange(len(basis))[None])[0]
    batches = spans(len(orders), 256 // basis.shape[1] + 1)
    reached = np.sum(
        [(f_statistics(orders[batch]) >= statistic * (1 - 1e-4)).sum(axis=0) for batch in batches], axis=0
    )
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
