"""Each gene's effect along a direction of the design, with its standard error and degrees of freedom."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from genewinnow.core.arrays import Floats, Ints
from genewinnow.core.donor_model.chance_shift import chance_of_shift, fit_shift, remaining_inflation
from genewinnow.core.donor_model.linear import Stratum, delete_donors
from genewinnow.core.donor_model.model import DonorModel
from genewinnow.core.donor_model.moderation import moderate
from genewinnow.core.donor_model.shared_axes import GENES_PER_AXIS, fit_with_axes, scores_on

_BEYOND_CHANCE = 0.01
_PRIOR_WIDTH = 4.0  # the shift's prior variance, in units of its variance under chance
_AXES_MARGIN = 1.12  # variance allowed for having chosen the axes on the same donors


@dataclass(frozen=True)
class Estimate:
    """Effects on the natural log scale, and the model and mix of its directions that gave them.

    `n_axes` shared axes were taken off. None are if `shift_is_real`: the arms then differ along
    them by more than chance allows, and that difference is part of the effects.
    """

    effect: Floats
    se: Floats
    df: Floats
    model: DonorModel
    mix: Floats
    n_axes: int = 0
    shift_is_real: bool = False

    def without_each_donor(self, genes: Ints) -> tuple[Floats, Floats, Floats]:
        """Effect, standard error and degrees of freedom with one donor left out; donors × genes."""
        shift, added = delete_donors(self.model.fit, self.mix, genes)
        assumed = sum(self.model.fit.variance_parts(self.mix).values())[genes]
        multiplier, df = self.se[genes] ** 2 / assumed, self.df[genes]
        remaining = np.maximum(df - 1, 0.5)
        # The donor takes its squared residual with it, but not the variance of sampling cells.
        floor = np.minimum(1 - self.model.fit.strata["row"].share[genes], multiplier / 4)
        multiplier = np.maximum((df * multiplier - shift**2 / added) / remaining, floor)
        return self.effect[genes] + shift, np.sqrt(multiplier * (assumed + added)), remaining


def estimate_effects(plain: DonorModel, cell_axes: Floats) -> list[Estimate]:
    """Estimate each of the model's directions, free of chance differences along shared axes."""
    cell_axes = cell_axes[:, : len(cell_axes) // GENES_PER_AXIS]
    adjusted = fit_with_axes(plain, cell_axes)
    estimates = []
    for mix in np.eye(len(plain.fit.directions)):
        estimate = (
            _as_measured(plain, mix) if adjusted is None else _adjusted(plain, adjusted, cell_axes, mix)
        )
        if not estimate.shift_is_real:
            inflation = remaining_inflation(estimate.effect / estimate.se, estimate.df)
            inflation *= _AXES_MARGIN if estimate.n_axes else 1
            estimate = replace(estimate, se=estimate.se * np.sqrt(inflation))
        estimates.append(estimate)
    return estimates


def donor_contributions(model: DonorModel, mix: Floats) -> tuple[Floats, Floats]:
    """Each donor's weighted residual in an estimate, and its part of the estimate's variance."""
    influence, weighting = model.fit.influence(mix), model.fit.weighting
    variance = model.design.by_donor(influence**2 / weighting.weights)
    if model.design.repeated:
        variance += model.design.by_donor(influence) ** 2 * weighting.variances["donor"]
    return model.design.by_donor(influence * model.fit.residuals), variance


def _as_measured(plain: DonorModel, mix: Floats) -> Estimate:
    """Take off only what all genes share, which is the error of the rows' sizes."""
    raw = mix @ plain.fit.directions @ plain.fit.coefficients
    variance, df = _variance(plain, mix)
    shift = fit_shift(raw, variance, np.ones((len(raw), 1)), np.zeros(1))
    return Estimate(raw - shift.along[0], np.sqrt(variance + shift.added_variance), df, plain, mix)


def _adjusted(plain: DonorModel, adjusted: DonorModel, cell_axes: Floats, mix: Floats) -> Estimate:
    n_random = adjusted.fit.weighting.n_random
    hidden = adjusted.fit.coefficients[plain.design.matrix.shape[1] :].T
    axes = np.column_stack([np.ones(len(hidden)), cell_axes, hidden])
    covariance, df = _covariance_under_chance(plain, mix, axes)
    prior = np.append(0, 1 / (_PRIOR_WIDTH * np.maximum(np.diag(covariance), 1e-12)))
    wide_mix = np.pad(mix, (0, n_random))
    raw = wide_mix @ adjusted.fit.directions @ adjusted.fit.coefficients
    shift = fit_shift(raw, adjusted.variance(wide_mix)[0], axes, prior)
    if chance_of_shift(shift.along[1:], covariance, df) <= _BEYOND_CHANCE:
        return replace(_as_measured(plain, mix), shift_is_real=True)
    # The error of a gene's hidden loadings enters its variance through the mix.
    wide_mix[len(mix) :] = -shift.along[axes.shape[1] - n_random :]
    variance, dfs = _variance(adjusted, wide_mix)
    se = np.sqrt(variance + shift.added_variance)
    return Estimate(raw - axes @ shift.along, se, dfs, adjusted, wide_mix, axes.shape[1] - 1)


def _covariance_under_chance(plain: DonorModel, mix: Floats, axes: Floats) -> tuple[Floats, float]:
    """The covariance of the shift along all axes but the first, from the donors' own spread along them."""
    residuals, parts = donor_contributions(plain, mix)
    variance = plain.variance(mix)[0]
    kept = float(np.clip(((residuals**2).sum(axis=0) / variance).mean(), 0.05, 1))  # the rest was fitted
    scores = scores_on(axes, residuals, 1 / variance)[:, 1:]
    shares = (parts / parts.sum(axis=0)).mean(axis=1)
    return scores.T @ scores / kept, max(kept / (shares**2).sum(), 1.0)


def _variance(model: DonorModel, mix: Floats) -> tuple[Floats, Floats]:
    """The model's variance where it describes the design, else the spread of donors' own effects."""
    variance, df = model.variance(mix)
    if _two_variances_suffice(model, mix):
        return variance, df
    assumed = sum(model.fit.variance_parts(mix).values())
    shift, added = delete_donors(model.fit, mix, np.arange(len(variance)))
    weights = added / (added + assumed)
    df = np.maximum(weights.sum(axis=0) ** 2 / (weights**2).sum(axis=0) * assumed / added.sum(axis=0), 1e-9)
    squares = df * (weights * shift**2 / added).sum(axis=0) / weights.sum(axis=0)
    share = 1 - (model.fit.influence(mix) ** 2 * model.response.sampling).sum(axis=0) / assumed
    stratum = Stratum(squares, df, share)
    posterior = moderate(stratum, model.fit.weighting.variances["row"], model.response.abundance)
    return assumed * posterior.multiplier, posterior.df


def _two_variances_suffice(model: DonorModel, mix: Floats) -> bool:
    """Whether donors have at most two rows, all compared with each other or all averaged.

    Other rows can be correlated in ways that a donor effect does not describe: by a slope, say.
    """
    place = model.design.place
    if place.max() != 1:
        return bool(place.max() == 0)
    influence, second = model.fit.influence(mix).mean(axis=1), np.flatnonzero(place)
    compared = influence[second] * influence[second - 1] < 0
    return bool(compared.all() or not compared.any())
