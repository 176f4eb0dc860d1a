"""Empirical Bayes for one variance: genes of like abundance lend one another a prior of free shape."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.linear import Stratum

_LOG_RANGE = np.log([2e-4, 16.0])
_EM_STEPS = 30
_LEAST_LIKELY = np.float32(-28)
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
        return _precisions(self.posterior.grid, self.posterior.assumed, self.share)

    @cached_property
    def multiplier(self) -> Floats:
        """The harmonic mean of m, which scales a t statistic."""
        return 1 / np.einsum("vg,vg->g", self.posterior.weights, self._precision)

    def df_at(self, statistic: Floats) -> Floats:
        """The degrees of freedom of the t whose tail at this statistic is as heavy as the posterior's.

        For a t, the mean of exp(−z²/2m) is (1 + z²/ν)^(−ν/2), which is solved for ν.
        """
        squared = np.clip(np.abs(statistic), *_TAIL_RANGE).astype(np.float32) ** 2
        decay = _exp_above(self._precision * (-squared * self.multiplier / 2), -45)
        log_decay = np.log(np.einsum("vg,vg->g", self.posterior.weights, decay))
        return squared / np.interp(-2 * log_decay / squared, np.log1p(_RATIOS) / _RATIOS, _RATIOS)


def moderate(stratum: Stratum, assumed: Floats, abundance: Floats) -> Moderated:
    """Learn the prior from all genes, and give each gene's posterior."""
    # Many donors make a sharp likelihood, which needs a finer grid.
    spacing = min(0.4, 1.3 * np.sqrt(2 / max(stratum.df.max(), 1)))
    log_grid = np.arange(_LOG_RANGE[0], _LOG_RANGE[1], spacing, dtype=np.float32)
    grid = np.exp(log_grid)
    precision = _precisions(grid, assumed, stratum.share)
    weights = np.log(precision)
    weights *= (stratum.df / 2).astype(np.float32)
    spare = precision * (stratum.squares / 2).astype(np.float32)
    weights -= spare
    weights -= weights.max(axis=0)
    _exp_above(weights, _LEAST_LIKELY)
    # Left in, the floor would be the posterior's far tail, and cost large statistics degrees of freedom.
    weights -= np.exp(_LEAST_LIKELY)
    # Ties go by the data, so that the genes' order does not matter.
    order = np.argsort(abundance + 1e-9 * stratum.squares / (1 + stratum.squares))
    sampled = order[:: -(-len(abundance) // _MOST_GENES)]
    nearness = nearness_to_knots(abundance, _MOST_KNOTS)
    weights *= np.matmul(_learn_prior(weights, log_grid, nearness, sampled), nearness, out=spare)
    weights *= 1 / weights.sum(axis=0)
    precision *= weights
    return Moderated(grid, weights, assumed, (grid @ precision / precision.sum(axis=0)).astype(float))


def _exp_above(logs: Floats, floor: float | np.float32) -> Floats:
    """In place. The floor keeps float32 clear of subnormal numbers, which are slow."""
    return np.exp(np.maximum(logs, floor, out=logs), out=logs)


def _precisions(grid: Floats, assumed: Floats, share: Floats) -> Floats:
    """One over the factor on the whole variance, grid × genes."""
    share = np.clip(share, 1e-9, 1 - 1e-6)
    factors = np.outer(grid, (share / assumed).astype(np.float32))
    factors += (1 - share).astype(np.float32)
    return np.reciprocal(factors, out=factors)


def _learn_prior(likelihood: Floats, log_grid: Floats, nearness: Floats, sampled: Ints) -> Floats:
    """Mixture weights by EM at a few knots of abundance, between which genes lie; grid × knots.

    They are learnt from the `sampled` genes, which are in order of abundance.
    """
    centres = np.arange(_LOG_RANGE[0], _LOG_RANGE[1], 1.2 * calibration.BUMP_WIDTH, dtype=np.float32)
    bumps = _exp_above(-0.5 * ((log_grid - centres[:, None]) / calibration.BUMP_WIDTH) ** 2, -30)
    bumps /= bumps.sum(axis=1, keepdims=True)
    nearness = nearness.take(sampled, axis=1)
    is_near = nearness > 0
    reach = np.array([is_near.argmax(axis=1), len(sampled) - is_near[:, ::-1].argmax(axis=1)], np.uint64)
    weights = np.full((len(nearness), len(centres)), 1 / len(centres), dtype=np.float32)
    # A little of a flat prior keeps every variance possible.
    flat = (1 + calibration.FLAT_PRIOR * len(sampled) / len(nearness)) / len(centres)
    evidence = bumps @ likelihood.take(sampled, axis=1)
    _run_em(evidence, nearness, reach, flat, weights, np.empty(len(sampled), np.float32))
    return (weights @ bumps).T


@kernel
def _run_em(
    evidence: Floats, nearness: Floats, reach: Ints, flat: float, weights: Floats, whole: Floats
) -> None:
    """Improve `weights`, knots × bumps. `reach` has each knot's first gene, and the one after its last."""
    n_knots, n_bumps = weights.shape
    for _ in range(_EM_STEPS):
        for gene in range(len(whole)):
            whole[gene] = 0
        for knot in range(n_knots):
            for bump in range(n_bumps):
                weight = weights[knot, bump]
                for gene in range(reach[0, knot], reach[1, knot]):
                    whole[gene] += weight * nearness[knot, gene] * evidence[bump, gene]
        for gene in range(len(whole)):
            whole[gene] = np.float32(1) / whole[gene]
        for knot in range(n_knots):
            total = 0.0
            for bump in range(n_bumps):
                pull = np.float32(0)
                for gene in range(reach[0, knot], reach[1, knot]):
                    pull += nearness[knot, gene] * evidence[bump, gene] * whole[gene]
                weights[knot, bump] = weights[knot, bump] * pull + flat
                total += weights[knot, bump]
            for bump in range(n_bumps):
                weights[knot, bump] /= total


def nearness_to_knots(abundance: Floats, most: int) -> Floats:
    """Each gene's share in evenly spaced quantiles of abundance, knots × genes. A gene's sum to one."""
    n_knots = min(max(len(abundance) // _GENES_PER_KNOT, 1), most)
    ranks = (np.arange(n_knots) + 0.5) / n_knots * (len(abundance) - 1)
    knots = np.unique(np.interp(ranks, np.arange(len(abundance)), np.sort(abundance)))
    passed = np.zeros((len(knots) + 1, len(abundance)), np.float32)  # of the way from the knot before
    passed[0] = 1
    passed[1:-1] = np.clip((abundance - knots[:-1, None]) / np.diff(knots)[:, None], 0, 1)
    return passed[:-1] - passed[1:]
