"""Student-t regression of log bulk on the log of the mixed profiles: the mean sample, then each sample.

A gene's ratio is the same in all samples, so the mean sample shows it, and the samples' differences
from their mean are free of it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk import calibration
from genewinnow.bulk.mixture.modules import (
    design_effects,
    disagreement,
    known_variance,
    shared_genes,
    shared_part,
)
from genewinnow.bulk.panel.choose import marker_scores
from genewinnow.bulk.reference.moments import Reference
from genewinnow.running.threads import parallel_map, spans
from genewinnow.stats.donor_model.response import log_ratio

_MOST_STEPS = 40
_TOLERANCE = 2e-4
_LEAST_STRENGTH = 0.1
_SCALE_RANGE = (1e-3, 30.0)

# From the amounts and 1 / the fitted values to two variances, genes × samples: one known, one up to a scale.
Variances = Callable[[Floats, Floats], tuple[Floats, Floats | float]]
_SAMPLES_PER_CHUNK = 32


@dataclass(frozen=True)
class Regression:
    """Amounts are samples × types; residuals, their variances and weights are genes × samples."""

    amounts: Floats
    fitted: Floats
    residuals: Floats
    variances: Floats
    weights: Floats
    scale: Floats

    def cross(self, left: Floats, right: Floats, power: int) -> Floats:
        """Σ weight × left × rightᵀ / fittedᵖ over genes, for each sample."""
        return _crossing(left, right, len(self.amounts))(self.weights / self.fitted**power)


def _crossing(left: Floats, right: Floats, n_samples: int) -> Callable[[Floats], Floats]:
    """From weights (genes × samples) to each sample's Σ weight × left × rightᵀ, through the smaller array."""
    if n_samples < right.shape[1]:
        return lambda weights: (weights.T[:, None] * left.T) @ right
    products = (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
    return lambda weights: (weights.T @ products).reshape(n_samples, left.shape[1], -1)


def regress(
    signature: Floats,
    bulk: Floats,
    start: Floats,
    variances: Variances,
    rna: Floats,
    pull: float,
    tail_df: float,
    say: Floats | None = None,
) -> Regression:
    """Fit non-negative amounts by Gauss-Newton steps on their logarithms, and each sample's scale.

    `pull` weighs a prior Σ log p on the cell fractions p, which are amounts over `rna`. It decides
    among types that the genes cannot tell apart, and keeps the logarithms finite. `say` multiplies the
    genes' weights.
    """
    amounts = start
    scale = np.full(len(start), 0.3)
    n_types = signature.shape[1]
    diagonal = np.arange(n_types)
    cross = _crossing(signature, signature, len(start))
    said = (tail_df + 1) * (1 if say is None else say[:, None])
    say = np.ones(len(signature)) if say is None else say
    for step in range(_MOST_STEPS):
        fitted = signature @ amounts.T
        inverse = 1 / fitted
        residuals = log_ratio(bulk, fitted, 1.0)
        squares = residuals * residuals
        known, scaled = variances(amounts, inverse)
        total = known + inverse + scale * scaled
        weights = said / (tail_df * total + squares)
        fit = Regression(amounts, fitted, residuals, total, weights, scale)
        if step >= 2:
            share = scaled / total
            change = np.einsum("gs,gs->s", weights * squares, share) / (say @ share)
            scale = np.clip(scale * change**calibration.SCALE_STEP, *_SCALE_RANGE)

        cells = amounts / rna
        cells /= cells.sum(axis=1, keepdims=True)
        relative = weights * inverse
        gradient = (relative * residuals).T @ signature * amounts
        hessian = cross(relative * inverse) * amounts[:, :, None] * amounts[:, None, :]
        hessian -= pull * n_types * cells[:, :, None] * cells[:, None, :]
        hessian[:, diagonal, diagonal] += np.maximum(-gradient, 0) + pull * n_types * cells + 1e-6
        move = np.linalg.solve(hessian, (gradient + pull * (1 - n_types * cells))[..., None])[..., 0]
        if step > 4 and np.abs(move * cells).max() < _TOLERANCE:
            break
        amounts = amounts * np.exp(np.clip(move, -1.5, 1))
    return fit


@dataclass(frozen=True)
class Platform:
    """The mean sample's RNA by type, the covariance of its logarithms, and the scale of the log ratios.

    The covariance takes genes as independent; `of_donors` is the share of it that is the reference's.
    `bias` is the variance of the log ratio that all markers of a type have in common.
    """

    amounts: Floats
    covariance: Floats
    spread: float
    weights: Floats
    of_donors: float = 0.0
    bias: Floats | float = 0.0

    def shares(self, reference: Reference, genes: Ints) -> Floats:
        """Each type's share of each gene in the mean sample."""
        parts = reference.profile[genes] * self.amounts
        return parts / parts.sum(axis=1, keepdims=True)

    def expected(self, reference: Reference, genes: Ints) -> Floats:
        """The mean sample, had it been measured like the reference."""
        return reference.profile[genes] @ self.amounts


def profile_error(reference: Reference, genes: Ints) -> Floats:
    """The variance of each log profile, as a stand-in for the one in the bulk samples."""
    return reference.error[genes] + calibration.TYPE_SPECIFIC_VARIANCE


def fit_platform(reference: Reference, genes: Ints, background: Ints, mean: Floats) -> Platform:
    """Fit the mean sample, and judge from its log ratios how far each type's markers can be trusted.

    `mean` is given for all of the reference's genes, and is known for those in `background`.
    """
    profile = reference.profile[genes]
    uncertain = profile**2 * profile_error(reference, genes)
    strength = np.maximum(marker_scores(reference, genes).max(axis=1), _LEAST_STRENGTH)
    say = strength**calibration.STRENGTH_POWER
    fit = regress(
        profile,
        mean[genes, None],
        np.full((1, profile.shape[1]), mean[genes].sum() / profile.sum()),
        lambda amounts, inverse: (uncertain @ (amounts**2).T * inverse**2, 1.0),
        reference.cell_sizes.values,
        calibration.MEAN_SAMPLE_PRIOR,
        calibration.MEAN_TAIL_DF,
        say / say.mean(),
    )
    amounts = fit.amounts[0]
    information = fit.cross(profile, profile, 2)[0] * np.outer(amounts, amounts)
    information += calibration.MEAN_SAMPLE_PRIOR * np.eye(len(amounts))
    of_platform = float(np.average(fit.scale / fit.variances[:, 0], weights=fit.weights[:, 0]))

    limit = 3 * float(np.sqrt(fit.variances.mean()))
    residuals = np.clip(fit.residuals[:, 0], -limit, limit)
    shared = background[shared_genes(reference, background, amounts)[1]]
    of_shared = log_ratio(mean[shared], reference.profile[shared] @ amounts, 1.0)
    of_shared = np.clip(of_shared - (np.median(of_shared) if len(shared) else 0), -limit, limit)
    bias = calibration.STATE_BIAS * disagreement(
        residuals**2 - known_variance(reference, genes, amounts),
        (profile * amounts / fit.fitted) ** 2,
        of_shared**2 - known_variance(reference, shared, amounts),
    )
    systematic = residuals.var() * shared_part(residuals, fit.fitted[:, 0], strength)
    bias += calibration.PLATFORM_BIAS * of_platform * systematic

    # The further the types' amounts may be off, the more they are drawn toward equal fractions.
    shrinkage = bias.mean() / (bias.mean() + calibration.FRACTION_SPREAD)
    drawn = amounts * (amounts / reference.cell_sizes.values) ** -shrinkage
    return Platform(
        amounts=drawn * np.exp(np.log(fit.fitted[:, 0] / (profile @ drawn)).mean()),
        covariance=np.linalg.inv(information),
        spread=float(np.sqrt(fit.scale[0])),
        weights=fit.weights[:, 0],
        of_donors=1 - of_platform,
        bias=bias,
    )


def chernoff_rate(value: Floats, mean: Floats, size: Floats) -> Floats:
    """I(a), with P(the mean of n negative binomial cells is as far from `mean` as a) ≤ exp(−n I(a))."""
    return special.xlogy(value, value * (mean + size) / (mean * (value + size))) + size * np.log(
        (mean + size) / (value + size)
    )


def range_bound(reference: Reference, genes: Ints, per_cell: Floats) -> Floats:
    """A bound on the chance that the types' sampled means all fall so far to one side of the bulk.

    A mixture lies between its lowest and highest type. The bulk has so many cells that its own term
    vanishes. Inside the range the bound is one.
    """
    means = reference.mean[genes]
    value = per_cell[:, None]
    size = value / np.maximum(reference.overdispersion[genes] - 1, 1e-3) + 1e-12
    tails = np.exp(-reference.n_cells * chernoff_rate(means, value + 1e-12, size)).sum(axis=1)
    outside = (per_cell < means.min(axis=1)) | (per_cell > means.max(axis=1))
    return np.where(outside, np.minimum(tails, 1), 1)


@dataclass(frozen=True)
class SampleFits:
    """Amounts relative to the mean sample's (samples × types), with their covariances.

    `transfer` is how each sample's amounts move with the logarithms of the mean sample's amounts.
    `modules` is how many genes of each type are worth one independent gene.
    """

    amounts: Floats
    covariance: Floats
    transfer: Floats
    modules: Floats


def fit_samples(
    reference: Reference, genes: Ints, shares: Floats, mean: Floats, bulk: Floats, rna: Floats
) -> SampleFits:
    """Fit twice: genes that stray from the first fit across the samples weigh less in the second.

    `shares` × `mean` is the corrected signature, and `rna` the RNA of a cell in its units.
    """
    signature = shares * mean[:, None]
    error = profile_error(reference, genes)
    chunks = spans(bulk.shape[1], _SAMPLES_PER_CHUNK)
    amounts = np.outer(np.median((bulk + 0.5) / (mean[:, None] + 0.5), axis=0), np.ones(len(rna)))

    uncertain = signature**2 * error
    crossed = 2 * signature * shares * error
    at_mean = (shares**2 * error).sum(axis=1)[:, None]
    of_donors = signature**2 * reference.between[genes]

    def fit_all(start: Floats, unsteady: Floats) -> list[Regression]:
        varying = of_donors * unsteady[:, None]
        floor = calibration.SAMPLE_VARIANCE * unsteady[:, None]

        def variances(amounts: Floats, inverse: Floats) -> tuple[Floats, Floats]:
            # A profile's error matters only as far as a sample's shares of the gene differ from the mean's.
            squares = (amounts**2).T
            known = (uncertain @ squares * inverse - crossed @ amounts.T) * inverse + at_mean
            return np.maximum(known, 0, out=known), varying @ squares * inverse * inverse + floor

        def fit(chunk: slice) -> Regression:
            return regress(
                signature,
                bulk[:, chunk],
                start[chunk],
                variances,
                rna,
                calibration.SAMPLE_PRIOR,
                calibration.TAIL_DF,
            )

        return list(parallel_map(fit, chunks))

    fits = fit_all(amounts, np.ones(len(genes)))
    strayed = np.sum(
        [np.minimum(fit.residuals**2 / fit.variances, calibration.MOST_STRAYED).sum(axis=1) for fit in fits],
        axis=0,
    )
    unsteady = (calibration.GENE_PRIOR_SAMPLES + strayed) / (
        calibration.GENE_PRIOR_SAMPLES + bulk.shape[1] - 1
    )
    fits = fit_all(np.vstack([fit.amounts for fit in fits]), unsteady)

    amounts = np.vstack([fit.amounts for fit in fits])
    information = np.vstack([fit.cross(signature, signature, 2) for fit in fits])
    covariance = invert_information(information, amounts)
    transfer = covariance @ np.vstack([fit.cross(signature, shares, 1) for fit in fits])
    # Where only the prior holds an amount above zero, the data put it at zero.
    held_up = np.einsum("sjj->sj", information) * amounts**2 < 2 * calibration.SAMPLE_PRIOR
    scores = np.hstack([fit.residuals * fit.weights * np.sqrt(fit.variances) for fit in fits])
    return SampleFits(
        np.where(held_up & ~held_up.all(axis=1, keepdims=True), 0, amounts),
        covariance,
        transfer,
        design_effects(scores, shares),
    )


def invert_information(information: Floats, amounts: Floats) -> Floats:
    """Covariances, bounded for types that the genes say nothing about by the size of the sample."""
    bound = 1 / (3 * amounts.mean(axis=-1)) ** 2
    return np.linalg.inv(information + bound[..., None, None] * np.eye(amounts.shape[-1]))
