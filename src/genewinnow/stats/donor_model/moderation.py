"""Empirical Bayes for one variance: genes of like abundance lend one another a prior of free shape."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.linear import Stratum

_LOG_RANGE = np.log([2e-4, 16.0])
_EM_STEPS = 30
_TAIL_RANGE = (3.0, 9.0)
_RATIOS = np.geomspace(500, 1e-3, 300)  # of z²/ν
_GENES_PER_KNOT = 150
_MOST_KNOTS = 4
_MOST_GENES = 5000  # genes that the prior is learnt from


@dataclass(frozen=True)
class Moderated:
    """The posterior of a variance: `weights` (grid × genes) on `grid`, and a value to refit with."""

    grid: Floats
    weights: Floats
    assumed: Floats
    variance: Floats


@dataclass(frozen=True)
class Scaled:
    """The posterior of the factor m on a variance, of which the moderated one makes up `share`."""

    posterior: Moderated
    share: Floats

    @cached_property
    def _precision(self) -> Floats:
        return 1 / _multipliers(self.posterior.grid, self.posterior.assumed, self.share)

    @cached_property
    def multiplier(self) -> Floats:
        """The harmonic mean of m, which scales a t statistic."""
        return 1 / np.einsum("vg,vg->g", self.posterior.weights, self._precision)

    def df_at(self, statistic: Floats) -> Floats:
        """The degrees of freedom of the t whose tail at this statistic is as heavy as the posterior's.

        For a t, the mean of exp(−z²/2m) is (1 + z²/ν)^(−ν/2), which is solved for ν.
        """
        squared = np.clip(np.abs(statistic), *_TAIL_RANGE).astype(np.float32) ** 2
        decay = np.exp(np.maximum(self._precision * (-squared * self.multiplier / 2), -45))
        log_decay = np.log(np.einsum("vg,vg->g", self.posterior.weights, decay))
        return squared / np.interp(-2 * log_decay / squared, np.log1p(_RATIOS) / _RATIOS, _RATIOS)


def moderate(stratum: Stratum, assumed: Floats, abundance: Floats) -> Moderated:
    """Learn the prior from all genes, and give each gene's posterior."""
    # Many donors make a sharp likelihood, which needs a finer grid.
    spacing = min(0.4, 1.3 * np.sqrt(2 / max(stratum.df.max(), 1)))
    log_grid = np.arange(_LOG_RANGE[0], _LOG_RANGE[1], spacing, dtype=np.float32)
    grid = np.exp(log_grid)
    precision = 1 / _multipliers(grid, assumed, stratum.share)
    deviance = precision * stratum.squares.astype(np.float32) - np.log(precision) * stratum.df.astype(
        np.float32
    )
    # The floor keeps float32 clear of subnormal numbers, which are slow.
    likelihood = np.exp(np.maximum((deviance.min(axis=0) - deviance) / 2, -28))
    stride = -(-len(abundance) // _MOST_GENES)
    sampled = np.lexsort((stratum.squares, abundance))[::stride] if stride > 1 else slice(None)
    nearness = nearness_to_knots(abundance, _MOST_KNOTS)
    weights = likelihood * (_learn_prior(likelihood[:, sampled], log_grid, nearness[:, sampled]) @ nearness)
    weights /= weights.sum(axis=0)
    precision *= weights
    return Moderated(grid, weights, assumed, (grid @ precision / precision.sum(axis=0)).astype(float))


def _multipliers(grid: Floats, assumed: Floats, share: Floats) -> Floats:
    share = np.clip(share, 1e-9, 1 - 1e-6)
    return np.outer(grid, (share / assumed).astype(np.float32)) + (1 - share).astype(np.float32)


def _learn_prior(likelihood: Floats, log_grid: Floats, nearness: Floats) -> Floats:
    """Mixture weights by EM at a few knots of abundance, between which genes lie; grid × knots."""
    centres = np.arange(_LOG_RANGE[0], _LOG_RANGE[1], 1.2 * calibration.BUMP_WIDTH, dtype=np.float32)
    bumps = np.exp(np.maximum(-0.5 * ((log_grid - centres[:, None]) / calibration.BUMP_WIDTH) ** 2, -30))
    bumps /= bumps.sum(axis=1, keepdims=True)
    n_knots, n_genes = nearness.shape
    evidence = bumps @ likelihood
    weights: Floats = np.full((n_knots, len(centres)), 1 / len(centres), dtype=np.float32)
    for _ in range(_EM_STEPS):
        # A little of a flat prior keeps every variance possible.
        weights = weights * (nearness / np.einsum("kg,kg->g", nearness, weights @ evidence) @ evidence.T)
        weights += (1 + calibration.FLAT_PRIOR * n_genes / n_knots) / len(centres)
        weights /= weights.sum(axis=1, keepdims=True)
    return (weights @ bumps).T


def nearness_to_knots(abundance: Floats, most: int) -> Floats:
    """Each gene's share in evenly spaced quantiles of abundance, knots × genes. A gene's sum to one."""
    n_knots = int(np.clip(len(abundance) // _GENES_PER_KNOT, 1, most))
    knots = np.unique(np.quantile(abundance, (np.arange(n_knots) + 0.5) / n_knots))
    return np.array([np.interp(abundance, knots, row) for row in np.eye(len(knots))], dtype=np.float32)
