"""The part of all genes' estimates that shared axes explain, measured on the unchanged genes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, aligned_zeros, kernel, sorted_quantile
from genewinnow.elementary import exp32

_EM_STEPS = 15
_LEAST_CHANGED = 0.01
_MOST_CHANGED = 0.5
_LEAST_SPREAD = 4  # of the changes, in typical variances
_CONVERGED = 0.05**2  # a step of a twentieth of a standard error

# The genes that really change, as a normal component: share, centre and spread. They may all go one way.
_Changed = tuple[float, float, float]


@dataclass(frozen=True)
class Shift:
    """The shift along each axis, and the variance that its error adds to each gene's estimate."""

    along: Floats
    added_variance: Floats


def _first_guess(typical_variance: float) -> _Changed:
    return 0.1, 0.0, 16 * typical_variance


@kernel
def _em_step(
    residuals: Floats, variances: Floats, changed: _Changed, typical_variance: float, unchanged: Floats
) -> _Changed:
    """Fill in each gene's chance of being `unchanged`, and refit the others' component."""
    share, centre, spread = changed
    prior_odds = 1 / share - 1
    n_changed = pulls = pulled = weights = first = second = 0.0
    for gene in range(len(residuals)):
        residual = residuals[gene]
        variance = variances[gene]
        wide = 1 / (variance + spread)
        exponent = ((residual - centre) ** 2 * wide - residual**2 / variance) / 2
        spread_out = np.sqrt(variance * wide)
        chance = spread_out / (spread_out + prior_odds * exp32(np.float32(exponent)))
        unchanged[gene] = 1 - chance
        pull = chance * wide + 1e-12
        n_changed += chance
        pulls += pull
        pulled += pull * residual
        weights += pull * wide
        first += pull * wide * residual
        second += pull * wide * (residual**2 - variance)
    centre = pulled / pulls
    spread = (second - 2 * centre * first) / weights + centre**2
    share = min(max(n_changed / len(residuals), _LEAST_CHANGED), _MOST_CHANGED)
    return share, centre, max(spread, _LEAST_SPREAD * typical_variance)


def fit_shift(estimates: Floats, variances: Floats, axes: Floats) -> Shift:
    """Regress the estimates on the axes among the unchanged genes, which are sought near zero."""
    along = np.zeros(axes.shape[1])
    typical = sorted_quantile(np.sort(variances), 0.25)
    changed = _first_guess(typical)
    unchanged = aligned_zeros(len(estimates), dtype=float)
    ridge = 1e-6 * np.eye(len(along))
    rows = np.ascontiguousarray(axes.T)
    for _ in range(_EM_STEPS):
        changed = _em_step(estimates - along @ rows, variances, changed, typical, unchanged)
        weighted = rows * (unchanged / variances)
        information = weighted @ rows.T + ridge
        inverse = np.linalg.inv(information)
        step = inverse @ (weighted @ estimates) - along
        along += step
        if step @ information @ step < _CONVERGED * len(along):
            break
    return Shift(along, np.einsum("ag,ag->g", inverse @ rows, rows))


def share_not_removed(scores: Floats, removed: Floats) -> float:
    """The share of the variance said to be removed that the unchanged genes' z-scores still show.

    `removed` is the variance that adjustment took off, relative to what it left.
    """
    changed = _first_guess(1.0)
    ones = np.ones(len(scores))
    unchanged = aligned_zeros(len(scores), dtype=float)
    share = None
    improved = 0.0
    for _ in range(_EM_STEPS):
        if improved != share:  # it often rests at an end of its range
            share = improved
            factor = 1 + share * removed
            scaled = scores / np.sqrt(factor)
            squares = scaled**2
            terms = np.array([ones, squares, squares * removed / factor])
        changed = _em_step(scaled, ones, changed, 1.0, unchanged)
        n_unchanged, total, slope = (terms @ unchanged).tolist()
        improved = min(max(share + (total - n_unchanged) / (slope + 1e-9 * (n_unchanged + 1)), 0.0), 1.0)
    return improved
