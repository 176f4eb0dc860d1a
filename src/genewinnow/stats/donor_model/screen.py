"""The donor model for a condition with many levels, in time linear in their number.

The levels take the place that donors usually have, so that they are absorbed, and the few replicates
become columns. That fit gives what the levels share: sizes, the effects of replicates and covariates, and
each gene's noise. A contrast is then a small model of its own levels' rows, with those held fixed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.cached import cached_property
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.donor_spread import Effect, jackknife
from genewinnow.stats.donor_model.linear import LinearFit, Stratum, Weighting, fit_linear, pool
from genewinnow.stats.donor_model.model import DonorModel, fit_counts, response_for_test
from genewinnow.stats.donor_model.moderation import Moderated, known_variance, moderate, nearness_to_knots
from genewinnow.stats.donor_model.response import Response, SummedCounts
from genewinnow.stats.matrices import Design

_UNLIMITED = 1e3  # a variance of the levels' effects at which they are fixed effects
_NONE = 1e-8
_ROUNDS = 2
_NOISE_ROUNDS = 2
_MOST_KNOTS = 4
_LARGEST_RATIO = 9.0  # of one gene's squares to their mean, so that a few genes do not mark a level as noisy
_OVERDISPERSION_VARIANCE = 0.1  # relative, between genes of like abundance
_LOG_FACTOR_RANGE = 8.0


@dataclass(frozen=True)
class Screen:
    """A fit to all levels. The `design` has the shared columns, and the rows' levels as its donors.

    `covariance` is that of the `coefficients`, columns × columns × genes. `row` is the variance between
    replicates of a level, beyond that of sampling cells.
    """

    summed: SummedCounts
    design: Design
    coefficients: Floats
    covariance: Floats
    row: Moderated

    @cached_property
    def _row_spread(self) -> Floats:
        """The squared relative error of each gene's row variance."""
        total, first, second = self.row.grid ** np.arange(3)[:, None] @ self.row.weights
        return np.maximum(total * second / first**2 - 1, 0)

    @cached_property
    def rates(self) -> Floats:
        """Each gene's counts for a unit of size."""
        return self.summed.gene_totals / self.summed.sizes.sum()

    @cached_property
    def nearness(self) -> Floats:
        """The genes' shares in a few classes of abundance."""
        return nearness_to_knots(np.log(self.rates), _MOST_KNOTS).astype(float)

    @cached_property
    def _centred(self) -> Floats:
        return self.design.matrix - np.average(self.design.matrix, axis=0, weights=self.summed.sizes[:, 0])

    def counts_of(self, rows: Ints) -> SummedCounts:
        """Some rows' counts, with the effects of the shared columns as known factors."""
        summed = self.summed
        factors = np.exp(
            np.clip(self._centred[rows] @ self.coefficients, -_LOG_FACTOR_RANGE, _LOG_FACTOR_RANGE)
        )
        if summed.factors is not None:
            factors *= summed.factors[rows]
        return replace(
            summed,
            counts=summed.counts[rows],
            factors=factors,
            known_sizes=summed.sizes[rows],
            rates=self.rates,
        )

    def fit_part(
        self, summed: SummedCounts, design: Design, directions: Floats
    ) -> tuple[DonorModel, DonorModel]:
        """Fit `counts_of` some levels: at the counts' own means, and for testing all but the intercept."""
        posteriors = {"row": self.row}
        if design.repeated:  # the donors' effects are among the factors
            posteriors["donor"] = known_variance(_NONE, summed.counts.shape[1])
        variances = {name: posterior.variance for name, posterior in posteriors.items()}
        apart = Design(design.matrix, np.arange(len(design.donor)))

        def fit(response: Response, design: Design) -> LinearFit:
            weighting = Weighting(design, response.sampling, variances)
            return fit_linear(weighting, response.values, directions, with_strata=False)

        def as_model(response: Response) -> DonorModel:
            found = fit(response, apart)  # the same numbers, and quicker
            return DonorModel(
                response, replace(found, weighting=replace(found.weighting, design=design)), posteriors
            )

        response = summed.around(None)
        for _ in range(_ROUNDS):
            response = summed.around(fit(response, apart).fitted)
        model = as_model(response)
        return model, as_model(response_for_test(summed, model, np.arange(design.matrix.shape[1]) > 0))

    def noise_of(self, rows: Ints) -> ScreenNoise:
        return ScreenNoise(self.design.matrix[rows], self.covariance, self._row_spread, self.nearness)


@dataclass(frozen=True)
class ScreenNoise:
    """What a screen knows of the errors in some rows, whose `shared` columns were held fixed."""

    shared: Floats
    covariance: Floats
    row_spread: Floats
    nearness: Floats

    def errors(self, model: DonorModel) -> list[Effect]:
        """Each direction's effect. The screen's noise is the prior, and the donors' own spread updates it."""
        fit = model.fit
        effects = []
        for mix, (assumed, _, squares, df, share) in zip(fit.mixes, jackknife(fit, fit.mixes), strict=True):
            imbalance = self.shared.T @ fit.influence(mix)
            of_shared = (np.einsum("pqg,qg->pg", self.covariance, imbalance) * imbalance).sum(axis=0)
            prior_df = 1 / (1 / calibration.LEVEL_DF + share**2 * self.row_spread / 2)
            excess = self._excess(squares, df)
            rarity = special.chdtrc(df, squares / excess)
            doubt = calibration.ODD_SPREAD / (calibration.ODD_SPREAD + rarity)
            prior_df -= doubt * np.maximum(prior_df - calibration.ODD_DF, 0)
            multiplier = (prior_df * excess + squares) / (prior_df + df)
            se = np.sqrt(multiplier * (assumed + of_shared))
            effects.append(Effect(fit.effect(mix), se, model.bounded(prior_df + df)))
        return effects

    def _excess(self, squares: Floats, df: Floats) -> Floats:
        """How much noisier than the screen these levels are, in genes of like abundance."""
        ratios = self.nearness @ np.minimum(squares, _LARGEST_RATIO * df) / (self.nearness @ df)
        return np.maximum(ratios, 1) @ self.nearness


def fit_screen(summed: SummedCounts, design: Design) -> tuple[Screen, LinearFit]:
    """Fit rows that are sorted by level. The linear fit, with levels as fixed effects, serves the checks.

    Overdispersion rises as far as noise falls with depth: summed rows hide it, and so do clones of cells.
    """
    directions = np.eye(design.matrix.shape[1])
    # As random effects, the levels give shallow rows steady means to work at.
    first = fit_counts(summed, design, directions)
    response = first.response
    variance = first.variances["row"]

    def fit_levels() -> LinearFit:
        variances = {"row": variance, "donor": np.full(len(variance), _UNLIMITED)}
        weighting = Weighting(design, response.sampling, variances)
        return fit_linear(weighting, response.values, directions, with_strata=False)

    least = summed.overdispersion
    fit = fit_levels()
    for _ in range(_NOISE_ROUNDS):
        factor = _overdispersion_factor(fit, response.abundance)
        overdispersion = np.maximum(summed.overdispersion * factor, least)
        np.multiply(response.sampling, overdispersion / summed.overdispersion, out=response.sampling)
        summed = replace(summed, overdispersion=overdispersion, known_sizes=summed.sizes)
        row = moderate(Stratum(*fit.by_genes(_row_stratum)), variance, response.abundance)
        variance = row.variance
        fit = fit_levels()
    return Screen(summed, design, fit.coefficients, fit.solved, row), fit


def within_levels(fit: LinearFit) -> tuple[Floats, Floats]:
    """Each row's squared, standardised residual from its level's mean, and its degrees of freedom."""
    weighting = fit.weighting
    level = weighting.design.donor
    squares = weighting.weights * (fit.residuals - weighting.donor_means(fit.residuals)[level]) ** 2
    spare = len(level) - weighting.design.n_donors
    unfitted = max(1 - (len(fit.coefficients) - 1) / spare, 1 / spare)
    return squares, unfitted * (1 - weighting.weights / weighting.donor_weights[level])


def _unchanged(fit: LinearFit) -> Floats:
    """A weight for each row and gene, next to none where the level has an effect.

    A real effect differs between replicates, which is no noise of the other levels. Under normal noise
    a level's mean says nothing of its spread, so choosing by it leaves the variance unbiased.
    """
    weighting = fit.weighting
    means = weighting.donor_means(fit.residuals)
    squared_z = (means - np.median(means, axis=0)) ** 2 * weighting.donor_weights
    return np.where(squared_z < calibration.CHANGED_Z**2, 1, _NONE)[weighting.design.donor]


def _row_stratum(fit: LinearFit) -> list[Floats]:
    squares, df = within_levels(fit)
    counted = _unchanged(fit)
    return pool(squares * counted, df * counted, fit.weighting.variances["row"] * fit.weighting.weights)


def _overdispersion_factor(fit: LinearFit, abundance: Floats) -> Floats:
    """By how much sampling variances fall short: a step of Fisher's scoring, drawn toward like genes'."""

    def score(part: LinearFit) -> list[Floats]:
        squares, df = within_levels(part)
        counted = _unchanged(part) / 2
        sampled = part.weighting.sampling * part.weighting.weights
        other = 1 - sampled
        # What a change of the row variance could explain just as well is taken off.
        weighted = counted * df * other
        overlap = (weighted * sampled).sum(axis=0) / ((weighted * other).sum(axis=0) + 1)
        own = sampled - overlap * other
        return [(counted * own * (squares - df)).sum(axis=0), (counted * df * own**2).sum(axis=0)]

    scores, information = fit.by_genes(score)
    nearness = nearness_to_knots(abundance, _MOST_KNOTS)
    damping = 1 / (1 + _OVERDISPERSION_VARIANCE * information)
    usual = (nearness @ (scores * damping) / (nearness @ (information * damping) + 1)) @ nearness
    return np.maximum(1 + (usual + _OVERDISPERSION_VARIANCE * scores) * damping, 0.5)
