"""Each gene's effect along a direction of the design, with its standard error and degrees of freedom."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from genewinnow.core.arrays import Floats, Ints
from genewinnow.core.donor_model.chance_shift import chance_of_shift, fit_shift, remaining_inflation
from genewinnow.core.donor_model.donor_spread import (
    model_suffices,
    sampling_variance,
    uncertainty_from_donors,
)
from genewinnow.core.donor_model.linear import LinearFit, delete_donors
from genewinnow.core.donor_model.model import DonorModel, Uncertainty
from genewinnow.core.donor_model.shared_axes import GENES_PER_AXIS, fit_with_axes, scores_on

_BEYOND_CHANCE = 0.01
_DOUBT, _MOST_DOUBT = 6.0, 0.5
_PRIOR_WIDTH = 4.0  # the shift's prior variance, in units of its variance under chance

_Judge = Callable[[DonorModel, Floats], Uncertainty]


@dataclass(frozen=True)
class Estimate:
    """Effects on the natural log scale, and the model and mix of its directions that gave them.

    `n_axes` shared axes were taken off `as_measured`. None are if `shift_is_real`: the arms then differ along
    them by more than chance allows, and that difference is part of the effects.
    """

    effect: Floats
    as_measured: Floats
    se: Floats
    uncertainty: Uncertainty
    model: DonorModel
    mix: Floats
    n_axes: int = 0
    shift_is_real: bool = False

    @cached_property
    def df(self) -> Floats:
        return self.model.bounded(self.uncertainty.df_at(self.effect / self.se))

    def without_each_donor(self, genes: Ints) -> tuple[Floats, Floats, Floats]:
        """Effect, standard error and degrees of freedom with one donor left out; donors × genes."""
        shift, added = delete_donors(self.model.fit, self.mix, genes)
        assumed = self.uncertainty.parts[:, genes].sum(axis=0)
        multiplier, df = self.se[genes] ** 2 / assumed, self.df[genes]
        remaining = np.maximum(df - 1, 0.5)
        # The donor takes its squared residual with it, but not the variance of sampling cells.
        floor = multiplier * np.clip(
            sampling_variance(self.model.fit.of_genes(genes), self.mix) / self.se[genes] ** 2, 0.1, 1
        )
        multiplier = np.maximum((df * multiplier - shift**2 / added) / remaining, floor)
        return self.effect[genes] + shift, np.sqrt(multiplier * (assumed + added)), remaining


def estimate_effects(plain: DonorModel, cell_axes: Floats) -> list[Estimate]:
    """Estimate each of the model's directions, free of chance differences along shared axes."""
    cell_axes = cell_axes[:, : len(cell_axes) // GENES_PER_AXIS]
    mixes = plain.fit.mixes
    suffices = all(model_suffices(plain, mix) for mix in mixes)
    # Correlation among a donor's rows that the model lacks would pass for hidden factors.
    adjusted = fit_with_axes(plain, cell_axes, find_hidden=suffices)
    judge = DonorModel.uncertainty if suffices else uncertainty_from_donors
    return [_estimate(plain, adjusted, cell_axes, mix, judge) for mix in mixes]


def donor_contributions(model: DonorModel, mix: Floats) -> tuple[Floats, Floats]:
    """Each donor's weighted residual in an estimate, and its part of the estimate's variance."""
    by_donor = model.design.by_donor

    def contributions(fit: LinearFit) -> list[Floats]:
        influence = fit.influence(mix)
        variance = by_donor(influence**2 * fit.weighting.row_variance)
        if fit.repeated:
            variance += by_donor(influence) ** 2 * fit.weighting.variances["donor"]
        return [by_donor(influence * fit.residuals), variance]

    residuals, variance = model.fit.by_genes(contributions)
    return residuals, variance


def _estimate(
    plain: DonorModel, adjusted: DonorModel | None, cell_axes: Floats, mix: Floats, judge: _Judge
) -> Estimate:
    measured = _as_measured(plain, mix, judge)
    estimate = measured if adjusted is None else _adjusted(measured, adjusted, cell_axes, judge)
    if estimate.shift_is_real:
        return estimate
    removed = np.maximum((measured.se / estimate.se) ** 2 - 1, 0)
    inflation = remaining_inflation(estimate.effect / estimate.se, estimate.df, removed)
    return replace(estimate, se=estimate.se * np.sqrt(inflation))


def _as_measured(plain: DonorModel, mix: Floats, judge: _Judge) -> Estimate:
    """Take off only what all genes share, which is the error of the rows' sizes."""
    raw = mix @ plain.fit.directions @ plain.fit.coefficients
    uncertainty = judge(plain, mix)
    shift = fit_shift(raw, uncertainty.variance, np.ones((len(raw), 1)), np.zeros(1))
    se = np.sqrt(uncertainty.variance + shift.added_variance)
    return Estimate(raw - shift.along[0], raw - shift.along[0], se, uncertainty, plain, mix)


def _adjusted(measured: Estimate, adjusted: DonorModel, cell_axes: Floats, judge: _Judge) -> Estimate:
    """Take off the shift along all axes, unless it may well be real."""
    n_random = adjusted.fit.weighting.n_random
    hidden = adjusted.fit.coefficients[measured.model.design.matrix.shape[1] :].T
    axes = np.column_stack([np.ones(len(hidden)), cell_axes, hidden])
    covariance, df = _covariance_under_chance(measured, axes)
    prior = np.append(0, 1 / (_PRIOR_WIDTH * np.maximum(np.diag(covariance), 1e-12)))
    mix = np.pad(measured.mix, (0, n_random))
    raw = mix @ adjusted.fit.directions @ adjusted.fit.coefficients
    shift = fit_shift(raw, adjusted.uncertainty(mix).variance, axes, prior)
    chance = chance_of_shift(shift.along[1:], covariance, df)
    # Few donors cannot show even a large shift to be real, so less doubt is enough to keep it.
    if chance <= np.clip(_DOUBT / df**2, _BEYOND_CHANCE, _MOST_DOUBT):
        return replace(measured, shift_is_real=chance <= _BEYOND_CHANCE)
    # The error of a gene's hidden loadings enters its variance through the mix.
    mix[len(measured.mix) :] = -shift.along[axes.shape[1] - n_random :]
    uncertainty = judge(adjusted, mix)
    se = np.sqrt(uncertainty.variance + shift.added_variance)
    return Estimate(
        raw - axes @ shift.along, measured.effect, se, uncertainty, adjusted, mix, axes.shape[1] - 1
    )


def _covariance_under_chance(measured: Estimate, axes: Floats) -> tuple[Floats, float]:
    """The covariance of the shift along all axes but the first, from the donors' own spread along them."""
    residuals, parts = donor_contributions(measured.model, measured.mix)
    variance = measured.uncertainty.variance
    # The share of the variance that is left in the residuals; the rest was fitted.
    kept = float(np.clip((np.einsum("dg,dg->g", residuals, residuals) / variance).mean(), 0.05, 1))
    scores = scores_on(axes, residuals, 1 / variance)[:, 1:]
    shares = parts @ (1 / parts.sum(axis=0)) / len(variance)
    return scores.T @ scores / kept, max(kept / (shares**2).sum(), 1.0)
