"""Empirical Bayes for one variance: genes of like abundance lend one another a prior of free shape."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.core.arrays import Floats
from genewinnow.core.donor_model.linear import Stratum

_LOG_RANGE = np.log([2e-4, 16.0])
_BUMP_WIDTH = 0.55  # the prior is a mixture of log-normal bumps, and so never narrower than this
_EM_STEPS = 30
_TAIL = 5.0
_GENES_PER_KNOT, _MOST_KNOTS = 150, 4


@dataclass(frozen=True)
class Moderated:
    """A posterior, as the scaled inverse χ² that matches it.

    The stratum's whole variance is `multiplier` times the assumed one, on `df` degrees of freedom.
    `variance` is the value of the component that gives this multiplier.
    """

    variance: Floats
    multiplier: Floats
    df: Floats


def moderate(stratum: Stratum, assumed: Floats, abundance: Floats) -> Moderated:
    """Learn the prior from all genes, and give each gene's posterior."""
    # Many donors make a sharp likelihood, which needs a finer grid.
    spacing = min(0.3, 1.3 * np.sqrt(2 / max(stratum.df.max(), 1)))
    log_grid = np.arange(_LOG_RANGE[0], _LOG_RANGE[1], spacing, dtype=np.float32)
    grid = np.exp(log_grid)
    share = np.clip(stratum.share, 1e-9, 1 - 1e-6)
    multiplier = np.outer(grid, (share / assumed).astype(np.float32)) + (1 - share).astype(np.float32)
    precision, log_multiplier = 1 / multiplier, np.log(multiplier)
    deviance = log_multiplier * stratum.df.astype(np.float32) + precision * stratum.squares.astype(np.float32)
    # The floor keeps float32 clear of subnormal numbers, which are slow.
    likelihood = np.exp(np.maximum((deviance.min(axis=0) - deviance) / 2, -40))

    posterior = likelihood * _learn_prior(likelihood, log_grid, abundance)
    posterior /= posterior.sum(axis=0)
    mean_precision = np.einsum("vg,vg->g", posterior, precision)
    variance = grid @ (posterior * precision) / mean_precision
    decay = np.exp(np.maximum(precision * (-(_TAIL**2) / 2 / mean_precision), -40))
    return Moderated(
        variance.astype(float),
        1 / mean_precision.astype(float),
        _df_with_tail(np.einsum("vg,vg->g", posterior, decay)),
    )


def _df_with_tail(decay: Floats) -> Floats:
    """Match the posterior where calls are decided: for a t, E exp(−z²/2m) is (1 + z²/ν)^(−ν/2)."""
    df = np.geomspace(1e4, 0.5, 200)
    return np.exp(np.interp(np.log(decay), -df / 2 * np.log1p(_TAIL**2 / df), np.log(df)))


def _learn_prior(likelihood: Floats, log_grid: Floats, abundance: Floats) -> Floats:
    """Mixture weights by EM at a few knots of abundance, interpolated between them; grid × genes."""
    centres = np.arange(_LOG_RANGE[0], _LOG_RANGE[1], 1.2 * _BUMP_WIDTH, dtype=np.float32)
    bumps = np.exp(np.maximum(-0.5 * ((log_grid - centres[:, None]) / _BUMP_WIDTH) ** 2, -30))
    bumps /= bumps.sum(axis=1, keepdims=True)
    n_knots = int(np.clip(len(abundance) // _GENES_PER_KNOT, 1, _MOST_KNOTS))
    knots = np.quantile(abundance, (np.arange(n_knots) + 0.5) / n_knots)
    nearness = np.array([np.interp(abundance, knots, row) for row in np.eye(n_knots)], dtype=np.float32)
    evidence = (nearness[:, None, :] * (bumps @ likelihood)).reshape(-1, len(abundance))
    weights = np.full((n_knots, len(centres)), 1 / len(centres), dtype=np.float32)
    for _ in range(_EM_STEPS):
        # One gene's worth of a flat prior keeps every variance possible.
        weights = weights * (evidence @ (1 / (weights.ravel() @ evidence))).reshape(weights.shape)
        weights += 1 / len(centres)
        weights /= weights.sum(axis=1, keepdims=True)
    return (weights @ bumps).T @ nearness
