"""Testing each type's log ratio to a reference, which is a weighted mean of the other types.

Cells give only shares, so no change is known but relative to something. By default the reference is
the largest group of types that keep their ratios to one another.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.cached import cached_property
from genewinnow.proportions import calibration
from genewinnow.stats.compare import compare, least_squares
from genewinnow.stats.matrices import independent_columns, membership

_TINY = 1e-9
_ROUNDS = 3
_WEIGHT_STEP = 4  # types whose noise differs by less than this factor share their samples' weights
_GRID = 500
_DRIFTS = np.array([0, 0.1, 0.2, 0.4, 0.8])  # standard deviations of natural log changes
_STEADY_DRIFT = 0.1  # types that drift apart by more are not described as steady


@dataclass(frozen=True)
class Cohort:
    """`counts` is samples × types. Samples of one `unit` are not independent.

    `repeats` is how many samples each one's donor has under its condition. Samples with one number in
    `pair` are weighted alike, so that their donor's own level cancels.
    """

    counts: Floats
    matrix: Floats
    unit: Ints
    repeats: Floats
    pair: Ints

    @cached_property
    def basis(self) -> Floats:
        return np.linalg.qr(self.matrix[:, independent_columns(self.matrix)])[0]

    @property
    def df(self) -> int:
        return len(self.basis) - self.basis.shape[1]


@dataclass(frozen=True)
class Changes:
    """For each type: its natural log change, and its `weight` in the reference of the others.

    With `drift`, all types changed somewhat, so the reference is their middle and no steady group.
    """

    effect: Floats
    variance: Floats
    df: Floats
    weight: Floats
    drift: bool = False

    @property
    def pvalue(self) -> Floats:
        return 2 * special.stdtr(self.df, -np.abs(self.effect) / np.sqrt(self.variance))


def estimate_changes(cohort: Cohort, contrast: Floats, reference: int | None = None) -> Changes:
    """Estimate one contrast. A type that is the `reference` gets missing values."""
    weight, between = _noise(cohort)
    if reference is not None:
        return _against(cohort, contrast, np.eye(len(weight))[reference], between)
    first = _against(cohort, contrast, weight, between)
    # Against the mean of all types, itself included, each has only its own noise.
    steady, doubt, drift = steady_types(first.effect * (1 - weight), first.variance * (1 - weight))
    changes = _against(cohort, contrast, steady, between)
    return replace(changes, variance=changes.variance + doubt, drift=drift)


def _expected(counts: Floats, weight: Floats) -> Floats:
    """The counts if nothing differed between samples but their sizes, as measured by the weighted types."""
    sizes = np.maximum(counts.sum(axis=1), 0.5)  # a sample may have only types that are too rare to test
    totals = counts.sum(axis=0)
    for _ in range(_ROUNDS):
        sizes = sizes * np.exp(_log_ratios(counts, np.outer(sizes / sizes.sum(), totals)) @ weight)
    return np.outer(sizes / sizes.sum(), totals)


def _log_ratios(counts: Floats, means: Floats) -> Floats:
    return np.log((counts + calibration.LINEAR_BELOW) / (means + calibration.LINEAR_BELOW))


def response(counts: Floats, means: Floats, floor: float = 0) -> Floats:
    """log(n/μ) for large counts and (n − μ)/μ for small ones, with a mean near zero at any depth.

    Counts are also small below `floor` × μ.
    """
    offset = calibration.LINEAR_BELOW + floor * means
    padded = means + offset
    return np.log((counts + offset) / padded) * padded / means + 1 / (2 * padded)


def _noise(cohort: Cohort) -> tuple[Floats, Floats]:
    """Each type's weight by how little it varies within groups, and its variance beyond sampling."""
    counts = cohort.counts
    basis = cohort.basis
    df = cohort.df
    weight = np.full(counts.shape[1], 1 / counts.shape[1])
    for _ in range(_ROUNDS):
        means = _expected(counts, weight)
        ratios = _log_ratios(counts, means)
        ratios -= (ratios @ weight)[:, None]
        squares = np.sum((ratios - basis @ (basis.T @ ratios)) ** 2, axis=0) / (1 - weight)
        sampling = np.mean(1 / (means + calibration.LINEAR_BELOW / 4), axis=0)
        own = np.maximum(squares / df - sampling, 0)
        usual = max(np.median(own), calibration.LEAST_VARIANCE)
        between = (df * own + calibration.NOISE_PRIOR_DF * usual) / (df + calibration.NOISE_PRIOR_DF)
        weight = 1 / (between + sampling)
        weight /= weight.sum()
    return weight, np.maximum(between, usual / 2)


def _against(cohort: Cohort, contrast: Floats, weight: Floats, between: Floats) -> Changes:
    """Test each type against the weighted mean of the others."""
    others = weight[:, None] * (1 - np.eye(len(weight)))
    tested = np.flatnonzero(others.any(axis=0))
    mixing = np.eye(len(weight))[:, tested] - others[:, tested] / others[:, tested].sum(axis=0)
    means = _expected(cohort.counts, weight)
    # Few samples cannot average out a near-empty one, so their scale tames it. `stretch` leads back to logs.
    values = response(cohort.counts, means, calibration.FLOOR / cohort.df) @ mixing
    logs = response(cohort.counts, means) @ mixing
    sampling = 1 / means @ mixing**2

    # A type's sampling variance in a sample is `scarcity` × its variance between donors ÷ the sample's size.
    sizes = means.sum(axis=1)
    scarcity = np.clip(sampling[0] * sizes[0] / between[tested], sizes.min() / 16, sizes.max() * 16)
    steps = np.round(np.log(scarcity / np.median(sizes)) / np.log(_WEIGHT_STEP))
    found = np.empty((5, len(tested)))
    for step in np.unique(steps):
        noise = cohort.repeats + _WEIGHT_STEP**step * np.median(sizes) / sizes
        precision = (np.bincount(cohort.pair) / (membership(cohort.pair) @ noise))[cohort.pair]
        alike = steps == step
        found[:, alike] = _fit(cohort, contrast, values[:, alike], sampling[:, alike], precision)
    effect, *errors = found
    variance, df = moderate(*errors)
    stretch = _slopes(logs, values, 1 / (between[tested] + sampling))
    filled = np.full((3, len(weight)), np.nan)
    filled[:, tested] = effect * stretch, variance * stretch**2, df
    return Changes(filled[0], filled[1], filled[2], weight)


def _slopes(values: Floats, on: Floats, weights: Floats) -> Floats:
    """The weighted regression slope in each column, or one where nothing varies."""
    centred = on - np.average(on, axis=0, weights=weights)
    products, squares = (np.sum(weights * centred * each, axis=0) + _TINY for each in (values, centred))
    return products / squares


def _fit(cohort: Cohort, contrast: Floats, values: Floats, sampling: Floats, precision: Floats) -> Floats:
    """The effects; their variances with degrees of freedom; and those that sampling and unit noise give.

    Each group's own variance holds where groups differ in spread. But shares are skewed, and a small group
    that lacks its tail looks both shifted and tight, so the variance is never below the pooled one.
    """
    design = cohort.matrix, cohort.unit, contrast, precision
    own = compare(values, *design)
    pooled = compare(values, *design, pooled=True)
    variance = np.maximum(own.se, pooled.se) ** 2
    share = pooled.se**2 / variance
    df = 1 / (share / pooled.df + (1 - share) / own.df)
    root = np.sqrt(precision)
    squared = (least_squares(cohort.matrix * root[:, None], contrast)[0][0] * root) ** 2
    return np.array([own.effect, variance, df, squared @ sampling, np.full(len(df), squared.sum())])


def moderate(variance: Floats, df: Floats, sampling: Floats, unit: Floats) -> tuple[Floats, Floats]:
    """Shrink variances toward what is usual for types that are as rare (Smyth 2004), and add to their df."""
    variance = np.maximum(variance, sampling / 100)  # equal counts by chance must not look exact
    if len(variance) < 3:  # these are all one or two ratios
        return np.maximum(variance, sampling), df
    usual = sampling + unit * max(np.median((variance - sampling) / unit), calibration.LEAST_VARIANCE)
    logs = np.log(variance / usual) - special.digamma(df / 2) + np.log(df / 2)
    excess = logs.var(ddof=1) - special.polygamma(1, df / 2).mean()
    # The prior cannot know more than the other types do.
    grid = np.geomspace(0.25, min(calibration.MOST_PRIOR_DF, (len(df) - 2) * df.mean()), 60)
    prior_df = np.interp(-excess, -special.polygamma(1, grid / 2), grid)
    prior = usual * np.exp(logs.mean() + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    # A type far more variable than the rest, as one that a single donor has, keeps its own variance.
    lent = prior_df * np.minimum(
        len(df) * special.fdtrc(df, prior_df, variance / prior) / calibration.OUTLYING, 1
    )
    return np.maximum((df * variance + lent * prior) / (df + lent), sampling), df + lent


def steady_types(effect: Floats, variance: Floats) -> tuple[Floats, float, bool]:
    """Weights on the types that share the commonest change, its variance of doubt, and whether all drift.

    Each type either has the common change, give or take a drift, or differs from it by much. Where no
    group of types stands together, a large drift fits best, and the reference becomes the middle of all.
    """
    margin = 3 * np.sqrt(variance.min())
    centres = np.linspace(effect.min() - margin, effect.max() + margin, _GRID)
    squares = (effect - centres[:, None]) ** 2
    near = variance + _DRIFTS[:, None, None] ** 2  # drifts × centres × types
    wide = variance + calibration.CHANGE_SPREAD**2
    steady = np.log1p(-calibration.CHANGED_SHARE) - (squares / near + np.log(near)) / 2
    # Cauchy's tails keep one vast change from pulling the centre toward itself.
    changed = np.log(calibration.CHANGED_SHARE * np.sqrt(2 / np.pi / wide)) - np.log1p(squares / wide)
    either = np.logaddexp(steady, changed)
    prior = np.where(_DRIFTS > 0, calibration.DRIFTING / (len(_DRIFTS) - 1), 1 - calibration.DRIFTING)
    posterior = special.softmax(either.sum(axis=2) + np.log(prior)[:, None])
    precision = np.maximum(np.exp(steady - either), 1e-12) / near
    weight = np.einsum("dc,dct->t", posterior / precision.sum(axis=2), precision)
    of_centre = posterior.sum(axis=0)
    spread = of_centre @ (centres - of_centre @ centres) ** 2
    # The tests already carry the noise of the weighted mean.
    drifts = posterior.sum(axis=1) @ _DRIFTS > _STEADY_DRIFT
    return weight, float(max(spread - weight**2 @ variance, 0)), bool(drifts)
