"""The upper tails of t and F, for many genes. Their logs stay exact where the tails themselves underflow."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import special

from genewinnow.arrays import Floats

_LEAST_EXACT = 1e-250  # SciPy's tails lose digits some way before they reach zero
_MOST_DF = 1e15  # as good as infinite
_NODES = 12
_LEAST_SIGNIFICANT = 1.9
_FEWEST_FITTED = 2


def log_t_tail(statistic: Floats, df: Floats) -> Floats:
    """log P(T > statistic)."""
    statistic, df = np.broadcast_arrays(statistic, df)
    logs, is_far = _logs(special.stdtr(df, -statistic), statistic)
    if is_far.any():
        logs[is_far] = _far_tail(2 * np.log(statistic[is_far]), 1, df[is_far]) - np.log(2)
    return logs


def normal_deviate(statistic: Floats, df: Floats) -> Floats:
    """The z with the tail of this t, by Wallace's approximation."""
    return np.sign(statistic) * np.sqrt(df * np.log1p(statistic**2 / df)) * (8 * df + 1) / (8 * df + 3)


def rough_log_t_tail(statistic: Floats, df: Floats) -> Floats:
    """`log_t_tail`, exact only where a two-sided p-value can be under 0.05. Elsewhere it is within 2%."""
    statistic, df = np.broadcast_arrays(statistic, df)
    is_exact = (statistic > _LEAST_SIGNIFICANT) | (df < 1)
    with np.errstate(divide="ignore"):
        logs = np.log(special.ndtr(-normal_deviate(statistic, df)))
    logs[is_exact] = log_t_tail(statistic[is_exact], df[is_exact])
    return logs


def t_half_width(df: Floats) -> Floats:
    """Half of a 95% interval, in standard errors. A polynomial in 1/df is exact to ten digits from 2 up."""
    has_few = df < _FEWEST_FITTED
    width = _half_width_series()(1 / np.where(has_few, np.inf, df))
    width[has_few] = special.stdtrit(df[has_few], 0.975)
    return width


@cache
def _half_width_series() -> np.polynomial.Chebyshev:
    domain = [0, 1 / _FEWEST_FITTED]
    return np.polynomial.Chebyshev.interpolate(lambda each: special.stdtrit(1 / each, 0.975), 12, domain)


def log_f_tail(statistic: Floats, n_effects: int, df: Floats) -> Floats:
    """log P(F > statistic)."""
    statistic, df = np.broadcast_arrays(statistic, df)
    logs, is_far = _logs(special.fdtrc(n_effects, df, statistic), statistic)
    if is_far.any():
        logs[is_far] = _far_tail(np.log(statistic[is_far]), n_effects, df[is_far])
    return logs


def _logs(tail: Floats, statistic: Floats) -> tuple[Floats, np.ndarray]:
    """The tail's logs, and which of them must be worked out another way."""
    with np.errstate(divide="ignore"):
        return np.log(tail), (tail < _LEAST_EXACT) & np.isfinite(statistic)


def _far_tail(log_f: Floats, n_effects: int, df: Floats) -> Floats:
    """Far out, the density of log F falls almost exponentially, which suits Gauss-Laguerre quadrature."""
    a = n_effects / 2
    b = np.minimum(df, _MOST_DF) / 2
    start = log_f + np.log(a / b)
    fall = (a + b) * special.expit(start) - a
    nodes, weights = np.polynomial.laguerre.laggauss(_NODES)
    at = start + nodes[:, None] / fall
    log_density = a * at - (a + b) * np.logaddexp(0, at) - special.betaln(a, b)
    return special.logsumexp(log_density + nodes[:, None], axis=0, b=weights[:, None]) - np.log(fall)
