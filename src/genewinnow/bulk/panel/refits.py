"""Tests and diagnostics that go back to single cells. Counts are dense, cells × genes."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.bulk.panel.anova import Tested, without_types
from genewinnow.bulk.panel.residuals import DepthNodes
from genewinnow.cached import cached_property
from genewinnow.running.threads import spans
from genewinnow.stats.matrices import independent_columns

_NEWTON_STEPS = 6
_LAST_STEP = 1e-4  # in log rates; the next would be about its square
_LOG_DISPERSIONS = np.linspace(np.log(0.005), np.log(100), 8)


class _Fit:
    """Negative binomial fits with a rate for each group and depth as offset, from a few sums for each gene.

    A cell adds a smooth function of log depth, and its count times another. So each group's sums of both
    come from a few Chebyshev nodes. Rates and dispersions are groups × genes.
    """

    def __init__(self, counts: Floats, depth: Floats, group: Ints) -> None:
        nodes = DepthNodes.spanning(depth, 12, more_per_log=10)
        weights = nodes.weights(nodes.basis(depth))
        members: list[Any] = (
            [group == index for index in range(group.max() + 1)] if group.any() else [np.s_[:]]
        )
        self._counts = counts
        self._group = group
        self._nodes = nodes.depths[:, None, None]
        self._cells_at = np.stack([weights[cells].sum(axis=0) for cells in members], axis=1)[..., None]
        of_counts = weights.astype(np.promote_types(counts.dtype, np.float32))
        self._counts_at = np.stack([of_counts[cells].T @ counts[cells] for cells in members], 1, dtype=float)
        totals = self._counts_at.sum(axis=0)
        self._has_counts = totals > 0
        self._start = np.maximum(totals, 1e-10) / np.bincount(group, depth)[:, None]

    def rates(self, dispersion: Floats | float) -> Floats:
        rate = self._start.copy()
        for _ in range(_NEWTON_STEPS):
            mean = rate * self._nodes
            damping = 1 / (1 + dispersion * mean)
            score = np.einsum("nkg,nkg->kg", self._counts_at - self._cells_at * mean, damping)
            held = self._cells_at + dispersion * self._counts_at
            step = score / np.einsum("nkg,nkg->kg", held, mean * damping**2)
            rate *= np.exp(np.clip(step, -1, 1))
            if np.abs(step[self._has_counts]).max(initial=0) < _LAST_STEP:
                break
        return rate

    @cached_property
    def _larger_counts(self) -> tuple[Floats, Ints]:
        """The counts other than 0 and 1, and each one's place among groups × genes."""
        cell, gene = np.nonzero((self._counts != 0) & (self._counts != 1))
        return self._counts[cell, gene], self._group[cell] * self._counts.shape[1] + gene

    def likelihood(self, dispersion: Floats, whole: bool = False) -> Floats:
        """At the best rates. Unless `whole`, without the terms that do not depend on the rates."""
        mean = self.rates(dispersion) * self._nodes
        crowding = np.log1p(dispersion * mean)
        total = (self._counts_at * (np.log(mean) - crowding) - self._cells_at * crowding / dispersion).sum(0)
        if whole:
            counts, place = self._larger_counts  # for the others, these terms cancel
            size = 1 / np.broadcast_to(dispersion, total.shape)
            terms = special.gammaln(counts + size.take(place))
            terms -= special.gammaln(size).take(place) + counts * np.log(size).take(place)
            total += np.bincount(place, terms, total.size).reshape(total.shape)
        return total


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


def most_influential(
    counts: Floats, depth: Floats, dispersion: Floats
) -> tuple[Ints, Floats, Floats, Floats]:
    """Each gene's cell of greatest influence on one type's rate, with its leverage h and r²h / (1 − h)².

    Last comes Σr², the squared Pearson residuals, which turns the latter into Cook's distance.
    """
    [rate] = _Fit(counts, depth, np.zeros(len(depth), int)).rates(dispersion)
    cell = np.zeros(len(rate), np.int32)
    weights, squares, leverage, pull = np.zeros((4, len(rate)), np.float32)
    pull -= 1  # so that some cell is higher
    depth, rate, dispersion = (values.astype(np.float32) for values in (depth, rate, dispersion))
    _find_influence(counts, depth, rate, dispersion, weights, squares, cell, leverage, pull)
    return cell, leverage.astype(float), pull.astype(float), squares.astype(float)


@kernel
def _find_influence(
    counts: Floats,
    depth: Floats,
    rate: Floats,
    dispersion: Floats,
    weights: Floats,
    squares: Floats,
    cells: Ints,
    leverages: Floats,
    pulls: Floats,
) -> None:
    one = np.float32(1)
    for cell in range(len(depth)):
        for gene in range(len(rate)):
            mean = depth[cell] * rate[gene]
            weights[gene] += mean / (one + dispersion[gene] * mean)
    for cell in range(len(depth)):
        row, size = counts[cell], depth[cell]
        for gene in range(len(rate)):
            mean = size * rate[gene]
            damping = one / (one + dispersion[gene] * mean)
            square = (row[gene] - mean) * (row[gene] / mean - one) * damping
            leverage = mean * damping / weights[gene]
            pull = square * leverage / ((one - leverage) * (one - leverage))
            squares[gene] += square
            is_higher = pull > pulls[gene]
            cells[gene] = np.int32(cell) if is_higher else cells[gene]
            leverages[gene] = leverage if is_higher else leverages[gene]
            pulls[gene] = pull if is_higher else pulls[gene]
