"""Comparing any values between groups: least squares, with errors that are robust to clusters.

The errors are Bell and McCaffrey's (2002). Two unpaired groups give Welch's test, whole pairs the paired
t-test, and a joint test within donors gives Hotelling's T² (Pustejovsky and Tipton 2018).
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.stats.matrices import independent_columns

_TINY = 1e-9
_LEAST_SE = 1e-12


@dataclass(frozen=True)
class Comparison:
    """One value for each quantity. A joint test has an F `statistic`, and no effect or interval."""

    effect: Floats
    se: Floats
    ci_low: Floats
    ci_high: Floats
    statistic: Floats
    df: Floats
    pvalue: Floats


def compare(values: Floats, matrix: Floats, donor: Ints, contrast: Floats) -> Comparison:
    """Test a contrast in each column of `values`, rows × quantities.

    `matrix` is the design, and may have redundant columns. Rows with one `donor` may be correlated.
    `contrast` has estimable weights on the design's columns, which a constant does not move. Several
    rows of them make a joint test.
    """
    kept = independent_columns(matrix)
    norms = np.linalg.norm(matrix[:, kept], axis=0)
    basis, triangle = np.linalg.qr(matrix[:, kept] / norms)
    weights = np.atleast_2d(contrast)[:, kept] / norms @ np.linalg.solve(triangle, basis.T)
    values = values - values[0]  # so that a constant has no effect by rounding
    members = [np.flatnonzero(donor == each) for each in np.unique(donor)]
    influence = np.stack([_influence(weights, basis, rows) for rows in members], axis=1)
    sides = np.stack([weights[:, rows].sum(axis=1) for rows in members], axis=1)
    tests = [_t_test(values, *parts) for parts in zip(weights, influence, sides, strict=True)]
    return tests[0] if len(tests) == 1 else _joint_test(values, influence, tests)


def _influence(weights: Floats, basis: Floats, rows: Ints) -> Floats:
    """The weights on all values that give one donor's part in each estimate's error."""
    residual_maker = -basis[rows] @ basis.T
    residual_maker[np.arange(len(rows)), rows] += 1
    strength, vectors = np.linalg.eigh(residual_maker[:, rows])
    inverse_root = (vectors * (strength > _TINY) / np.sqrt(np.maximum(strength, _TINY))) @ vectors.T
    return weights[:, rows] @ inverse_root @ residual_maker


def _t_test(values: Floats, weights: Floats, influence: Floats, sides: Floats) -> Comparison:
    effect = weights @ values
    squares = (influence @ values) ** 2
    se = np.maximum(np.sqrt(squares.sum(axis=0)), _LEAST_SE)
    side = np.sign(sides) * (np.abs(sides) > _TINY * np.abs(weights).max())
    df = _satterthwaite(influence @ influence.T, squares, side)
    half_width = special.stdtrit(df, 0.975) * se
    pvalue = 2 * special.stdtr(df, -np.abs(effect) / se)
    return Comparison(effect, se, effect - half_width, effect + half_width, effect / se, df, pvalue)


def _satterthwaite(gram: Floats, squares: Floats, side: Floats) -> Floats:
    """Degrees of freedom if donors on each side of the contrast, and those on both, have one variance."""
    strata = (side == np.unique(side)[:, None]).astype(float)
    expected = strata @ np.diag(gram)
    informative = expected > _TINY * expected.sum()
    strata = strata[informative]
    observed = strata @ squares + _LEAST_SE**2
    scale = observed / expected[informative, None]
    spread = np.einsum("sq,st,tq->q", scale, strata @ gram**2 @ strata.T, scale)
    return observed.sum(axis=0) ** 2 / spread


def _joint_test(values: Floats, influence: Floats, tests: list[Comparison]) -> Comparison:
    rank = len(tests)
    missing = np.full(values.shape[1], np.nan)
    df = _wishart_df(influence) - rank + 1
    if df < 1 - _TINY:  # too few donors to estimate the covariance, which Bonferroni's bound does not need
        pvalue = np.minimum(rank * np.min([test.pvalue for test in tests], axis=0), 1)
        return Comparison(missing, missing, missing, missing, missing, missing, pvalue)
    scores = np.array([test.statistic for test in tests])
    parts = influence @ values / np.array([test.se for test in tests])[:, None]
    correlation = np.einsum("sdq,tdq->qst", parts, parts) + _TINY**1.5 * np.eye(rank)
    wald = np.einsum("sq,qst,tq->q", scores, np.linalg.inv(correlation), scores)
    statistic = wald * df / (df + rank - 1) / rank
    pvalue = special.fdtrc(rank, df, statistic)
    return Comparison(missing, missing, missing, missing, statistic, np.full(len(wald), df), pvalue)


def _wishart_df(influence: Floats) -> float:
    """The degrees of freedom of the Wishart law that varies as much as the estimated covariance does."""
    rank = len(influence)
    strength, vectors = np.linalg.eigh(np.einsum("sdr,tdr->st", influence, influence))
    if strength[0] <= _TINY * strength[-1]:
        return 0
    whitened = np.einsum("st,sdr->tdr", vectors / np.sqrt(strength), influence)
    variance = np.sum(sum(part @ part.T for part in whitened) ** 2)
    for first, second in product(whitened, repeat=2):
        cross = first @ second.T
        variance += np.sum(cross * cross.T)
    return float(rank * (rank + 1) / variance)
