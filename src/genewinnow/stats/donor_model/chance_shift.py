"""The part of all genes' estimates that shared axes explain, measured on the unchanged genes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats

_EM_STEPS = 15
_MOST_CHANGED = 0.5
_CONVERGED = 0.05**2  # a step of a twentieth of a standard error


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
        changed = 1 / (1 + np.exp(np.minimum(np.log(1 / self.share - 1) - log_odds / 2, 200)))
        pull = changed / wide + 1e-12
        centre = float(pull @ residuals / pull.sum())
        spread = float((pull / wide) @ ((residuals - centre) ** 2 - variances) / (pull / wide).sum())
        share = float(np.clip(changed.mean(), 0.01, _MOST_CHANGED))
        return 1 - changed, _Changed(share, centre, max(spread, self.least_spread), self.least_spread)


def fit_shift(estimates: Floats, variances: Floats, axes: Floats) -> Shift:
    """Regress the estimates on the axes among the unchanged genes, which are sought near zero."""
    along = np.zeros(axes.shape[1])
    changed = _Changed.first_guess(float(np.quantile(variances, 0.25)))
    ridge = 1e-6 * np.eye(len(along))
    rows = np.ascontiguousarray(axes.T)
    for _ in range(_EM_STEPS):
        unchanged, changed = changed.em_step(estimates - along @ rows, variances)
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
    changed = _Changed.first_guess(1.0)
    share = 0.0
    for _ in range(_EM_STEPS):
        factor = 1 + share * removed
        unchanged, changed = changed.em_step(scores / np.sqrt(factor), np.ones(len(scores)))
        squares = unchanged * scores**2 / (unchanged.sum() + 1e-9)
        newton = (squares @ (1 / factor) - 1) / (squares @ (removed / factor**2) + 1e-9)
        share = float(np.clip(share + newton, 0, 1))
    return share
