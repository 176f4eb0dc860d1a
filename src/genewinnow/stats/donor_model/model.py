"""Fitting coefficients and variances in turn."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from genewinnow.arrays import Floats, Mask
from genewinnow.cached import cached_property
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.linear import LinearFit, Weighting, fit_linear
from genewinnow.stats.donor_model.moderation import Moderated, Scaled, moderate
from genewinnow.stats.donor_model.response import Response, SummedCounts
from genewinnow.stats.matrices import Design

_FIRST_VARIANCE = 0.04
_ROUNDS = 3
_SPARE_DONORS = 3


@dataclass(frozen=True)
class Uncertainty:
    """An estimate's variance under the assumed values, by stratum, and each stratum's posterior."""

    parts: Floats
    posteriors: list[Scaled]

    @cached_property
    def _scaled(self) -> Floats:
        return self.parts * [posterior.multiplier for posterior in self.posteriors]

    @property
    def variance(self) -> Floats:
        return self._scaled.sum(axis=0)

    def df_at(self, statistic: Floats) -> Floats:
        """Satterthwaite's combination of the strata's degrees of freedom."""
        dfs = np.array([posterior.df_at(statistic) for posterior in self.posteriors])
        return self.variance**2 / (self._scaled**2 / dfs).sum(axis=0)


@dataclass(frozen=True)
class DonorModel:
    """A linear fit, and the posterior of each of its variances if those were estimated again."""

    response: Response
    fit: LinearFit
    posteriors: dict[str, Moderated]

    @property
    def design(self) -> Design:
        return self.fit.weighting.design

    @property
    def variances(self) -> dict[str, Floats]:
        posterior = {name: posterior.variance for name, posterior in self.posteriors.items()}
        return self.fit.weighting.variances | posterior

    @property
    def weighting(self) -> Weighting:
        """The weights at the posterior variances."""
        return replace(self.fit.weighting, variances=self.variances)

    def bounded(self, df: Floats) -> Floats:
        """Limit degrees of freedom: sampling variances are estimates, and small counts are not normal."""
        n_rows = len(self.design.donor)  # counts of one donor are alike, so their differences are less skewed
        return np.minimum(df, calibration.MODEL_DF * n_rows / self.design.n_donors + n_rows)

    def uncertainty(self, mix: Floats) -> Uncertainty:
        """The variance of a mix of the directions."""
        parts = self.fit.variance_parts(mix)
        posteriors = [self.posteriors[name].scaled(share) for name, (_, share) in parts.items()]
        return Uncertainty(np.array([variance for variance, _ in parts.values()]), posteriors)


def fit_response(
    response: Response, weighting: Weighting, directions: Floats, is_last: bool = False
) -> DonorModel:
    """One round: the coefficients at the given variances, then, unless it is the last, their posteriors."""
    row = np.maximum(weighting.variances["row"], _least_row_variance(response, weighting))
    weighting = replace(weighting, variances=weighting.variances | {"row": row})
    fit = fit_linear(weighting, response.values, directions, with_strata=not is_last)
    posteriors = {
        name: moderate(stratum, weighting.variances[name], response.abundance)
        for name, stratum in fit.strata.items()
    }
    return DonorModel(response, fit, posteriors)


def _least_row_variance(response: Response, weighting: Weighting) -> Floats:
    """A floor for the weights alone, so that a few deep rows cannot outweigh all others.

    They would leave nothing to measure their own variance by. The estimate's variance stays exact.
    """
    design = weighting.design
    needed = (
        design.matrix.shape[1] - weighting.n_random + _SPARE_DONORS * len(design.donor) // design.n_donors
    )
    return calibration.LEAST_ROW_VARIANCE * response.ranked_sampling(min(needed, len(design.donor)) - 1)


def fit_counts(summed: SummedCounts, design: Design, directions: Floats) -> DonorModel:
    """Fit summed counts by penalised quasi-likelihood, from halfway between the counts and their pool."""
    first = np.full(summed.counts.shape[1], _FIRST_VARIANCE)
    variances = dict.fromkeys(("row", "donor") if design.repeated else ("row",), first)
    response = summed.around(None)
    fit = fit_linear(
        Weighting(design, response.sampling, variances), response.values, directions, with_strata=False
    )
    for _ in range(_ROUNDS):
        response = summed.around(fit.fitted, response)
        model = fit_response(response, Weighting(design, response.sampling, variances), directions)
        fit = model.fit
        variances = model.variances
    return model


def refit_for_test(summed: SummedCounts, model: DonorModel, is_tested: Mask) -> DonorModel:
    """One more round, at the response for the test."""
    response = response_for_test(summed, model, is_tested)
    weighting = Weighting(model.design, response.sampling, model.variances)
    return fit_response(response, weighting, model.fit.directions, is_last=True)


def response_for_test(summed: SummedCounts, model: DonorModel, is_tested: Mask) -> Response:
    """The response at means moved toward those without the tested columns.

    At its own mean, a group with few counts looks so unsure that a larger fall gives a weaker test.
    """
    columns = model.design.matrix[:, is_tested]
    coefficients = model.fit.coefficients[is_tested]
    return summed.around(model.fit.fitted, tested=lambda genes: columns @ coefficients[:, genes])
