"""The part of all genes' estimates that shared axes explain, and whether chance can account for it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from genewinnow.core.arrays import Floats

_EM_STEPS = 15
_MOST_CHANGED = 0.5
_MOST_INFLATION = 1.2
_ALWAYS_GIVEN_BACK = 0.22


@dataclass(frozen=True)
class Shift:
    """The shift along each axis, and the variance that its error adds to each gene's estimate."""

    along: Floats
    added_variance: Floats


@dataclass(frozen=True)
class _Changed:
    """The genes that really change, as a normal component. Its own mean lets them all go one way."""

    share: float
    centre: float
    spread: float
    least_spread: float

    @classmethod
    def first_guess(cls, typical_variance: float) -> _Changed:
        return cls(0.1, 0.0, 16 * typical_variance, 4 * typical_variance)

    def em_step(self, residuals: Floats, variances: Floats) -> tuple[Floats, _Changed]:
        """Each gene's chance of being unchanged, and the component refitted."""
        wide = variances + self.spread
        log_odds = np.log(variances / wide) + residuals**2 / variances - (residuals - self.centre) ** 2 / wide
        changed = special.expit(log_odds / 2 + special.logit(self.share))
        pull = changed / wide + 1e-12
        centre = float(pull @ residuals / pull.sum())
        spread = float((pull / wide) @ ((residuals - centre) ** 2 - variances) / (pull / wide).sum())
        share = float(np.clip(changed.mean(), 0.01, _MOST_CHANGED))
        return 1 - changed, _Changed(share, centre, max(spread, self.least_spread), self.least_spread)


def fit_shift(estimates: Floats, variances: Floats, axes: Floats, prior_precision: Floats) -> Shift:
    """Regress the estimates on the axes, of which the first is constant, among the unchanged genes."""
    precise = variances <= np.median(variances)
    along = np.zeros(axes.shape[1])
    along[0] = np.median(estimates[precise])
    changed = _Changed.first_guess(float(np.median(variances[precise])))
    prior = np.diag(prior_precision + 1e-6)
    for _ in range(_EM_STEPS):
        unchanged, changed = changed.em_step(estimates - axes @ along, variances)
        weighted = axes.T * (unchanged / variances)
        inverse = np.linalg.inv(weighted @ axes + prior)
        along = inverse @ (weighted @ estimates)
    return Shift(along, np.einsum("ga,ga->g", axes @ inverse, axes))


def remaining_inflation(statistics: Floats, df: Floats, removed: Floats) -> Floats:
    """The factor on each variance that gives the unchanged genes' z-scores a variance of one.

    `removed` is the variance that adjustment took off, relative to what it left. That is given back
    first, and always in part, as the axes were chosen on the same donors. Beyond it the factor is
    bounded, so that widespread real change is not taken for noise. It is never below one.
    """
    # Wallace's normal approximation to t.
    scores = np.sign(statistics) * np.sqrt(df * np.log1p(statistics**2 / df)) * (8 * df + 1) / (8 * df + 3)
    changed, given_back, beyond = _Changed.first_guess(1.0), 0.0, 1.0
    for _ in range(_EM_STEPS):
        factor = 1 + given_back * removed
        unchanged, changed = changed.em_step(scores / np.sqrt(beyond * factor), np.ones(len(scores)))
        squares = unchanged * scores**2 / (unchanged.sum() + 1e-9)
        beyond = float(np.clip(squares @ (1 / (1 + removed)), 1, _MOST_INFLATION))
        newton = (squares @ (1 / factor) - 1) / (squares @ (removed / factor**2) + 1e-9)
        given_back = float(np.clip(given_back + newton, 0, 1))
    return beyond * (1 + min(given_back + _ALWAYS_GIVEN_BACK, 1) * removed)


def chance_of_shift(along: Floats, covariance: Floats, df: float) -> float:
    """How often donors dealt at random would differ this much, along one axis or over all of them.

    `covariance` is that of the shift under chance, estimated on `df` degrees of freedom.
    """
    spread = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    tails = np.maximum(special.stdtr(df, -np.abs(along / spread)), 1e-300)
    count = len(along)
    squared = (covariance / np.outer(spread, spread))[~np.eye(count, dtype=bool)] ** 2
    # Correlated axes make the sum of squares more variable; 1/df of each r² is noise.
    inflation = 1 + max(float((squared - (1 - squared) ** 2 / df).sum()), 0) / count
    overall = special.chdtrc(count / inflation, (special.ndtri(tails) ** 2).sum() / inflation)
    return float(min(2 * min(overall, 2 * count * tails.min()), 1))
