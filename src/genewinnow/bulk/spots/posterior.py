"""Each spot's posterior: a count likelihood, and a prior under which a type is absent or has some amount.

Expectation propagation stands a normal factor in for each type's prior, and refits the factors in turn.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, aligned_zeros, kernel
from genewinnow.bulk.spots import calibration
from genewinnow.bulk.spots.pools import Pools

_STEPS = 6
_LEARNING_ROUNDS = 12
_PRIOR_POOLS = 30.0  # steadies a spot's dispersion where its counts are few
_LEAST_DISPERSION = 0.5


@dataclass(frozen=True)
class Prior:
    """Each type's chance to be in a spot, and its mean share of the counts where it is."""

    presence: Floats
    share: Floats


class Posterior:
    """The types' shares of the counts in some spots; arrays are spots × types. Every spot needs a count.

    `variance` is that of each type's fraction of the cells, where a cell of each type gives `sizes` counts.
    """

    def __init__(self, pooled: Floats, pools: Pools, sizes: Floats, prior: Prior) -> None:
        self.pooled = pooled
        self.pools = pools
        self.sizes = sizes
        mean = prior.presence * prior.share
        spread = mean * (2 * prior.share - mean)
        each = (len(pooled), 1)
        self.shares = np.tile(mean / mean.sum(), each)
        self.factors = np.tile([1 / spread, mean / spread], (*each, 1))
        self.presence = np.zeros_like(self.shares)
        self.variance = np.zeros_like(self.shares)
        self.dispersion = np.ones(len(pooled))

    def refine(self, prior: Prior, steps: int = _STEPS) -> Posterior:
        """Go on from where the fit stands."""
        self.prior = prior
        _propagate(
            self.pooled,
            self.pools.profiles,
            self.pools.within,
            1 / self.sizes,
            prior.presence / (1 - prior.presence),
            1 / prior.share,
            calibration.POOL_VARIANCE,
            steps,
            self.shares,
            self.factors,
            self.presence,
            self.variance,
            self.dispersion,
            aligned_zeros(3, self.pools.profiles.shape[1]),
            aligned_zeros(len(self.sizes), dtype=float),
        )
        return self

    @property
    def cells(self) -> Floats:
        """The fractions of cells."""
        usual = self.presence * self.prior.share
        cells = self.shares * (usual / self.shares) ** calibration.SIZE_SHRINKAGE / self.sizes
        return cells / cells.sum(axis=1, keepdims=True)


def learn_prior(pooled: Floats, pools: Pools, sizes: Floats, tissue: Floats) -> tuple[Prior, Posterior]:
    """Fit the prior to some spots by EM, from the composition of the whole `tissue`."""
    start = np.clip(tissue**calibration.PRESENCE_POWER, 0.05, 0.9)
    prior = first = Prior(start, np.maximum(tissue / start, 0.02))
    fit = Posterior(pooled, pools, sizes, prior).refine(prior, 3)
    for _ in range(_LEARNING_ROUNDS):
        present = fit.presence.sum(axis=0) + calibration.PRIOR_SPOTS * first.presence
        amount = fit.shares.sum(axis=0) + calibration.PRIOR_SPOTS * first.presence * first.share
        prior = Prior(present / (len(pooled) + calibration.PRIOR_SPOTS), amount / present)
        fit.refine(prior, 1)
    return prior, fit


@kernel
def tilted(precision: float, shift: float, odds: float, rate: float) -> tuple[float, float, float]:
    """The chance of presence, the mean and the variance of an amount, whose prior is 0 or exponential.

    Its likelihood is exp(shift × amount − precision × amount² / 2).
    """
    scale = 1 / math.sqrt(precision)
    z = (shift - rate) * scale
    if z < -25:  # the normal's tail is an exponential
        hazard = -z - 1 / z
        mean = -1 / z
        square = 2 * mean * mean
    else:
        hazard = math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2)) * math.sqrt(2 / math.pi)
        mean = z + hazard
        square = 1 + z * mean
    slab = odds * rate * scale
    present = slab / (slab + hazard)
    return present, present * mean * scale, present * (square - present * mean * mean) / precision


@kernel
def _invert(matrix: Floats) -> None:
    """Invert a positive definite matrix in place, by sweeping."""
    size = len(matrix)
    for pivot in range(size):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        for column in range(size):
            matrix[pivot, column] *= scale
        for row in range(size):
            if row != pivot:
                factor = matrix[row, pivot]
                matrix[row, pivot] = 0
                for column in range(size):
                    matrix[row, column] -= factor * matrix[pivot, column]


@kernel
def _linearise(
    pooled: Floats,
    profiles: Floats,
    within: Floats,
    shares: Floats,
    pool_variance: float,
    work: Floats,
    information: Floats,
    shift: Floats,
) -> float:
    """Fill in the normal likelihood that matches the counts' at these shares, and give the dispersion."""
    n_types, n_pools = profiles.shape
    counts, scores = pooled[:n_pools], pooled[n_pools:]
    expected, weights, weighted = work[0], work[1], work[2]
    expected[:] = 0
    for kind in range(n_types):
        share = np.float32(shares[kind])
        for pool in range(n_pools):
            expected[pool] += share * profiles[kind, pool]
    depth = np.float32(counts.sum() / expected.sum())
    together = np.float32(pool_variance)
    misfit = np.float32(0)
    for pool in range(n_pools):
        mean = depth * expected[pool]
        gap = counts[pool] - mean
        weights[pool] = np.float32(1) / (mean + together * mean * mean)
        misfit += gap * gap * weights[pool]
    # Pools that expect well under one count say little of the dispersion.
    freedom = min(max(n_pools - n_types, 1), counts.sum())
    measured = misfit / max(n_pools - n_types, 1)
    dispersion = max((freedom * measured + _PRIOR_POOLS) / (freedom + _PRIOR_POOLS), _LEAST_DISPERSION)
    unit = depth * shares.sum()
    scale = unit / dispersion
    for kind in range(n_types):
        total = np.float32(0)
        for pool in range(n_pools):
            weighted[pool] = weights[pool] * profiles[kind, pool]
            total += weighted[pool] * counts[pool]
        shift[kind] = scale * total + scores[kind] / dispersion
        for other in range(kind + 1):
            total = np.float32(0)
            for pool in range(n_pools):
                total += weighted[pool] * profiles[other, pool]
            information[kind, other] = information[other, kind] = scale * (unit * total + within[kind, other])
        information[kind, kind] *= 1 + 1e-5  # above the rounding of the sums, should two types be the same
    return float(dispersion)


@kernel
def _propagate(
    pooled: Floats,
    profiles: Floats,
    within: Floats,
    cells_per_count: Floats,
    odds: Floats,
    rates: Floats,
    pool_variance: float,
    steps: int,
    all_shares: Floats,
    factors: Floats,
    presence: Floats,
    variance: Floats,
    dispersion: Floats,
    work: Floats,
    column: Floats,
) -> None:
    n_types = len(profiles)
    covariance = np.empty((n_types, n_types))
    shift = np.empty(n_types)
    for spot in range(len(pooled)):
        shares = all_shares[spot]
        precisions, shifts = factors[spot, 0], factors[spot, 1]
        for _ in range(steps):
            dispersion[spot] = _linearise(
                pooled[spot], profiles, within, shares, pool_variance, work, covariance, shift
            )
            for kind in range(n_types):
                covariance[kind, kind] += precisions[kind]
                shift[kind] += shifts[kind]
            _invert(covariance)
            for kind in range(n_types):
                mean = 0.0
                for other in range(n_types):
                    column[other] = covariance[kind, other]
                    mean += column[other] * shift[other]
                # What the counts and the other types' priors say of this type.
                precision = max(1 / column[kind] - precisions[kind], 1e-6)
                pull = mean / column[kind] - shifts[kind]
                presence[spot, kind], mean, spread = tilted(precision, pull, odds[kind], rates[kind])
                shares[kind] = max(mean, 1e-9)
                # A factor may not be so wide that it is improper, nor so narrow that it hides the counts.
                new = min(
                    max(1 / spread - precision, 0.1 * rates[kind] ** 2), 1e3 * precision + rates[kind] ** 2
                )
                change = new - precisions[kind]
                moved = mean * (precision + new) - pull - shifts[kind]
                precisions[kind] = new
                shifts[kind] += moved
                shift[kind] += moved
                change /= 1 + change * column[kind]
                for row in range(n_types):
                    for other in range(n_types):
                        covariance[row, other] -= change * column[row] * column[other]
        _of_fractions(shares, covariance, cells_per_count, column, variance[spot])


@kernel
def _of_fractions(
    shares: Floats, covariance: Floats, per_count: Floats, work: Floats, variance: Floats
) -> None:
    """The variances of the fractions of cells, by the delta method."""
    cells = 0.0
    of_total = 0.0
    for kind in range(len(shares)):
        cells += shares[kind] * per_count[kind]
        work[kind] = 0
        for other in range(len(shares)):
            work[kind] += per_count[kind] * covariance[kind, other] * per_count[other]
        of_total += work[kind]
    for kind in range(len(shares)):
        fraction = shares[kind] * per_count[kind] / cells
        own = covariance[kind, kind] * per_count[kind] ** 2
        variance[kind] = max(own - 2 * fraction * work[kind] + fraction**2 * of_total, 0) / cells**2
