"""Comparing any values between groups: least squares, with errors that are robust to clusters.

The errors are Bell and McCaffrey's (2002). Two unpaired groups give Welch's test, whole pairs the paired
t-test, and a joint test within donors gives Hotelling's T² (Pustejovsky and Tipton 2018).
A donor that the model fits exactly, or nearly, shows no error of its own, and takes the pooled variance.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.stats.matrices import independent_columns

_TINY = 1e-9
_LEAST_SE = 1e-12
_MOST_LEVERAGE = 0.7  # a group of two has 0.5, and keeps its own variance as in Welch's test
_POOLED = 2  # a stratum beside the sides of a contrast, which are -1, 0 and 1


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


def compare(
    values: Floats,
    matrix: Floats,
    donor: Ints,
    contrast: Floats,
    precision: Floats | None = None,
    pooled: bool = False,
    cautious: bool = False,
) -> Comparison:
    """Test a contrast in each column of `values`, rows × quantities.

    `matrix` is the design, and may have redundant columns. Rows with one `donor` may be correlated.
    `contrast` has estimable weights on the design's columns, which a constant does not move. Several
    rows of them make a joint test. `precision` weights the rows. With `pooled`, all donors are taken to
    have one variance, as in Student's test. If `cautious`, the degrees of freedom are at most those that
    equal variances would give: Welch's rise just when a small group happens to look tight.
    """
    root = np.ones((len(matrix), 1)) if precision is None else np.sqrt(precision / precision.max())[:, None]
    weights, basis = least_squares(matrix * root, contrast)
    values = (values - values[0]) * root  # so that a constant has no effect by rounding
    members = [np.flatnonzero(donor == each) for each in np.unique(donor)]
    if pooled:
        influence = _pooled_influence([weights[:, rows] for rows in members], basis, members)
        influence = influence[:, influence.any(axis=(0, 2))]
        sides = np.full(influence.shape[:2], _POOLED)
    else:
        influence, sides = _own_influence(weights, basis, members)
    tests = [_t_test(values, *each, cautious) for each in zip(weights, influence, sides, strict=True)]
    return tests[0] if len(tests) == 1 else _joint_test(values, influence, tests)


def least_squares(matrix: Floats, contrast: Floats) -> tuple[Floats, Floats]:
    """The weights on the rows that estimate a contrast, and the design's orthonormal basis."""
    kept = independent_columns(matrix)
    norms = np.linalg.norm(matrix[:, kept], axis=0)
    basis, triangle = np.linalg.qr(matrix[:, kept] / norms)
    return np.atleast_2d(contrast)[:, kept] / norms @ np.linalg.solve(triangle, basis.T), basis


def _own_influence(weights: Floats, basis: Floats, members: Sequence[Ints]) -> tuple[Floats, Floats]:
    """Each donor's part in the errors, and the side of the contrast that it is on."""
    parts = [_influence(weights, basis, rows) for rows in members]
    pooled = _pooled_influence([unseen for _, unseen in parts], basis, members)
    influence = np.concatenate([np.stack([seen for seen, _ in parts], axis=1), pooled], axis=1)
    sums = np.stack([weights[:, rows].sum(axis=1) for rows in members], axis=1)
    sides = np.sign(sums) * (np.abs(sums) > _TINY * np.abs(weights).max(axis=1, keepdims=True))
    return influence, np.pad(sides, ((0, 0), (0, pooled.shape[1])), constant_values=_POOLED)


def _residual_maker(basis: Floats, rows: Ints) -> Floats:
    """The weights on all values that give the residuals of some rows."""
    maker = -basis[rows] @ basis.T
    maker[np.arange(len(rows)), rows] += 1
    return maker


def _influence(weights: Floats, basis: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """The weights on all values that give one donor's part in each estimate's error.

    Second comes the part of the donor's own weights whose error its residuals cannot show.
    """
    maker = _residual_maker(basis, rows)
    strength, vectors = np.linalg.eigh(maker[:, rows])
    is_seen = strength > 1 - _MOST_LEVERAGE
    inverse_root = (vectors * is_seen / np.sqrt(np.maximum(strength, _TINY))) @ vectors.T
    unseen = weights[:, rows] @ (vectors * ~is_seen) @ vectors.T
    unseen[np.abs(unseen) < _TINY * np.abs(weights).max(axis=1, keepdims=True)] = 0
    return weights[:, rows] @ inverse_root @ maker, unseen


def _pooled_influence(unseen: list[Floats], basis: Floats, members: Sequence[Ints]) -> Floats:
    """Further parts of the errors, which give the unseen weights the variance of all donors' residuals.

    A donor's mean takes the variance between donors, and the rest the variance within them.
    """
    parts = [np.empty((len(unseen[0]), 0, len(basis)))]
    if not any(weights.any() for weights in unseen):
        return parts[0]
    makers = [_residual_maker(basis, rows) for rows in members]
    between = np.stack([maker.mean(axis=0) for maker in makers])
    within = np.vstack([maker - maker.mean(axis=0) for maker in makers])
    of_means = np.column_stack([weights.sum(axis=1) for weights in unseen])
    of_rest = np.hstack([weights - weights.mean(axis=1, keepdims=True) for weights in unseen])
    variance_of_mean = np.mean([1 / len(rows) for rows in members])
    for weights, residuals, variance in ((of_means, between, variance_of_mean), (of_rest, within, 1)):
        if np.sum(residuals**2) < _TINY:
            residuals = np.vstack(makers)
        directions, lengths, _ = np.linalg.svd(weights, full_matrices=False)
        scale = np.sqrt(variance / max(np.sum(residuals**2), _TINY))
        parts += [
            np.multiply.outer(root, scale * residuals) for root in (directions * lengths).T[lengths > 0]
        ]
    return np.concatenate(parts, axis=1)


def _t_test(values: Floats, weights: Floats, influence: Floats, side: Floats, cautious: bool) -> Comparison:
    effect = weights @ values
    squares = (influence @ values) ** 2
    se = np.maximum(np.sqrt(squares.sum(axis=0)), _LEAST_SE)
    gram = influence @ influence.T
    df = _satterthwaite(gram, squares, side)
    if cautious:
        df = np.minimum(df, np.trace(gram) ** 2 / np.sum(gram**2))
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
