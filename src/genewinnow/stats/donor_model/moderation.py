"""Empirical Bayes for one variance: genes of like abundance lend one another a prior of free shape."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from genewinnow.arrays import Floats, kernel, sorted_quantile
from genewinnow.cached import cached_property
from genewinnow.elementary import exp32, log32
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.linear import Stratum
from genewinnow.stats.mixtures import weights_at_knots

_LOG_RANGE = np.log([2e-4, 16.0])
_EM_STEPS = 30
_LEAST_LIKELY = np.float32(np.exp(-28))
_TAIL_RANGE = (3.0, 9.0)
_RATIOS = np.geomspace(1e-3, 500, 100)  # of z²/ν
_ODDS = _RATIOS / np.log1p(_RATIOS) - 1
_LOG_RATIO_SERIES = np.polyfit(np.log(_ODDS), np.log(_RATIOS), 12).astype(np.float32)  # undoes the line above
_STEEPEST_DECAY = np.float32(-45)
_GENES_PER_KNOT = 150
_MOST_KNOTS = 4
_MOST_GENES = 5000  # genes that the prior is learnt from


@dataclass(frozen=True)
class Moderated:
    """The posterior of a variance on `grid`, in proportion to `weights` (grid × genes).

    The variance was `assumed`, and then made up `share` of its stratum's.
    """

    grid: Floats
    weights: Floats
    assumed: Floats
    share: Floats

    @cached_property
    def variance(self) -> Floats:
        """The value to refit with."""
        return self.scaled().variance

    def scaled(self, share: Floats | None = None) -> Scaled:
        """The factor on a variance of which this one makes up `share`; by default, on its stratum's."""
        return Scaled(self, _factor_line(self.assumed, self.share if share is None else share))


@dataclass(frozen=True)
class Scaled:
    """The posterior of the factor m on a variance. `line` gives m at each point of the grid."""

    posterior: Moderated
    line: Floats

    def _means(self, rate: Floats) -> Floats:
        """The posterior means of 1/m, of the variance over m, and of exp(−rate/m)."""
        sums = np.zeros((4, len(rate)), np.float32)
        _sum_posterior(self.posterior.grid, self.line, self.posterior.weights, rate, sums)
        return sums[1:] / sums[0]

    @cached_property
    def _moments(self) -> Floats:
        return self._means(np.zeros(self.line.shape[1], np.float32))

    @property
    def multiplier(self) -> Floats:
        """The harmonic mean of m, which scales a t statistic."""
        return 1 / self._moments[0]

    @property
    def variance(self) -> Floats:
        """The variance at which m is that mean."""
        return (self._moments[1] / self._moments[0]).astype(float)

    def df_at(self, statistic: Floats) -> Floats:
        """The degrees of freedom of the t whose tail at this statistic is as heavy as the posterior's.

        For a t, the mean of exp(−z²/2m) is (1 + z²/ν)^(−ν/2), which is solved for ν.
        """
        half_square = np.clip(np.abs(statistic), *_TAIL_RANGE).astype(np.float32) ** 2 / 2
        decay = self._means(half_square * self.multiplier)[2]
        odds = np.clip(half_square / -np.log(decay) - 1, *_ODDS[[0, -1]].astype(np.float32))
        return (2 * half_square / np.exp(np.polyval(_LOG_RATIO_SERIES, np.log(odds)))).astype(float)


def known_variance(variance: float, n_genes: int) -> Moderated:
    """A posterior that leaves no doubt."""
    ones = np.ones((1, n_genes), np.float32)
    return Moderated(np.full(1, variance, np.float32), ones, np.full(n_genes, variance), np.ones(n_genes))


def moderate(stratum: Stratum, assumed: Floats, abundance: Floats) -> Moderated:
    """Learn the prior from all genes, and give each gene's posterior."""
    # Many donors make a sharp likelihood, which needs a finer grid.
    spacing = min(0.4, 1.3 * np.sqrt(2 / max(stratum.df.max(), 1)))
    grid, bumps = _grid_and_bumps(spacing, calibration.BUMP_WIDTH)
    weights = np.empty((len(grid), len(abundance)), np.float32)
    halves = np.array([stratum.df, stratum.squares], np.float32) / 2
    best = np.full(len(abundance), -np.inf, np.float32)
    _fill_likelihood(grid, _factor_line(assumed, stratum.share), halves, best, weights)

    # Ties go by the data, so that the genes' order does not matter.
    order = np.argsort(abundance + 1e-9 * stratum.squares / (1 + stratum.squares))
    sampled = order[:: -(-len(abundance) // _MOST_GENES)]
    nearness = nearness_to_knots(abundance, _MOST_KNOTS)
    # A little of a flat prior keeps every variance possible.
    flat = (1 + calibration.FLAT_PRIOR * len(sampled) / len(nearness)) / len(bumps)
    evidence = (bumps @ weights).take(sampled, axis=1)
    prior = weights_at_knots(evidence, nearness.take(sampled, axis=1), _EM_STEPS, flat) @ bumps
    weights *= prior.T @ nearness
    return Moderated(grid, weights, assumed, stratum.share)


@lru_cache(1)
def _grid_and_bumps(spacing: float, width: float) -> tuple[Floats, Floats]:
    """The variances that are tried, and the log-normal parts of their prior, bumps × grid."""
    log_grid = np.arange(_LOG_RANGE[0], _LOG_RANGE[1], spacing, dtype=np.float32)
    centres = np.arange(_LOG_RANGE[0], _LOG_RANGE[1], 1.2 * width, dtype=np.float32)
    bumps = np.exp(np.maximum(-0.5 * ((log_grid - centres[:, None]) / width) ** 2, -30))
    return np.exp(log_grid), bumps / bumps.sum(axis=1, keepdims=True)


def _factor_line(assumed: Floats, share: Floats) -> Floats:
    """The factor on the whole variance is the first row plus the second × the moderated variance."""
    share = np.minimum(np.maximum(share, 1e-9), 1 - 1e-6)
    return np.array([1 - share, share / assumed], np.float32)


@kernel
def _fill_likelihood(grid: Floats, line: Floats, halves: Floats, best: Floats, likelihood: Floats) -> None:
    """Each gene's likelihood over its `best` one. `halves` are of its degrees of freedom and its squares."""
    for point in range(len(grid)):
        variance = grid[point]
        for gene in range(len(best)):
            factor = line[0, gene] + line[1, gene] * variance
            log = -halves[0, gene] * log32(factor) - halves[1, gene] / factor
            likelihood[point, gene] = log
            best[gene] = max(best[gene], log)
    for point in range(len(grid)):
        for gene in range(len(best)):
            # A floor would be the posterior's far tail, and cost large statistics degrees of freedom.
            above_floor = exp32(likelihood[point, gene] - best[gene]) - _LEAST_LIKELY
            likelihood[point, gene] = max(above_floor, np.float32(0))


@kernel
def _sum_posterior(grid: Floats, line: Floats, weights: Floats, rate: Floats, sums: Floats) -> None:
    """Each gene's sum of weights, and then the weighted sums for `Scaled._means`."""
    total, precisions, variances, decays = sums[0], sums[1], sums[2], sums[3]
    for point in range(len(grid)):
        variance = grid[point]
        for gene in range(len(rate)):
            weight = weights[point, gene]
            precision = np.float32(1) / (line[0, gene] + line[1, gene] * variance)
            total[gene] += weight
            precisions[gene] += weight * precision
            variances[gene] += weight * precision * variance
            decays[gene] += weight * exp32(max(-rate[gene] * precision, _STEEPEST_DECAY))


def nearness_to_knots(abundance: Floats, most: int) -> Floats:
    """Each gene's share in evenly spaced quantiles of abundance, knots × genes. A gene's sum to one."""
    n_knots = min(max(len(abundance) // _GENES_PER_KNOT, 1), most)
    ordered = np.sort(abundance)
    knots = np.array(sorted({sorted_quantile(ordered, (knot + 0.5) / n_knots) for knot in range(n_knots)}))
    return nearness_to(abundance, knots)


def nearness_to(abundance: Floats, knots: Floats) -> Floats:
    """The same for given knots, which rise."""
    passed = np.zeros((len(knots) + 1, len(abundance)), np.float32)  # of the way from the knot before
    passed[0] = 1
    np.divide(abundance - knots[:-1, None], (knots[1:] - knots[:-1])[:, None], out=passed[1:-1])
    passed.clip(0, 1, out=passed)
    return passed[:-1] - passed[1:]
