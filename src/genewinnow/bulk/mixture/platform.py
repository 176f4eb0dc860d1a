"""The cohort's mean sample: its make-up, and each gene's ratio of bulk to reference.

A gene's ratio is the same in all samples, so the mean sample shows it, and the samples' differences
from their mean are free of it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.mixture.regression import regress
from genewinnow.bulk.reference.moments import Reference

_PULL = 1.0  # a flat prior on the mean sample's cell fractions
_PLATFORM_MODULES, _DONOR_MODULES = 1.2, 7.0
_TYPE_SPECIFIC = 0.03  # variance of what a platform does to a gene in one type alone


@dataclass(frozen=True)
class Platform:
    """The mean sample's RNA by type, the covariance of its logarithms, and the scale of the log ratios."""

    amounts: Floats
    covariance: Floats
    spread: float
    weights: Floats

    def shares(self, reference: Reference, genes: Ints) -> Floats:
        """Each type's share of each gene in the mean sample."""
        parts = reference.profile[genes] * self.amounts
        return parts / parts.sum(axis=1, keepdims=True)

    def expected(self, reference: Reference, genes: Ints) -> Floats:
        """The mean sample, had it been measured like the reference."""
        return reference.profile[genes] @ self.amounts


def profile_error(reference: Reference, genes: Ints) -> Floats:
    """The variance of each log profile, as a stand-in for the one in the bulk samples."""
    return reference.error[genes] + _TYPE_SPECIFIC


def fit_platform(reference: Reference, genes: Ints, mean: Floats) -> Platform:
    """Fit the mean sample, with heavy-tailed log ratios."""
    profile = reference.profile[genes]
    uncertain = profile**2 * profile_error(reference, genes)
    fit = regress(
        profile,
        mean[:, None],
        np.full((1, profile.shape[1]), mean.sum() / profile.sum()),
        lambda amounts, fitted: (uncertain @ (amounts**2).T / fitted**2, 1.0),
        reference.rna_content,
        _PULL,
    )
    amounts = fit.amounts[0]
    information = fit.cross(profile, profile, 2)[0] * np.outer(amounts, amounts) + _PULL * np.eye(
        len(amounts)
    )
    # Genes are taken as independent, but errors come in modules: a donor's more so than a platform's.
    of_platform = np.average(fit.scale / fit.variances[:, 0], weights=fit.weights[:, 0])
    modules = _PLATFORM_MODULES * of_platform + _DONOR_MODULES * (1 - of_platform)
    return Platform(
        amounts, modules * np.linalg.inv(information), float(np.sqrt(fit.scale[0])), fit.weights[:, 0]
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
    means, value = reference.mean[genes], per_cell[:, None]
    size = value / np.maximum(reference.overdispersion[genes] - 1, 1e-3) + 1e-12
    tails = np.exp(-reference.n_cells * chernoff_rate(means, value + 1e-12, size)).sum(axis=1)
    outside = (per_cell < means.min(axis=1)) | (per_cell > means.max(axis=1))
    return np.where(outside, np.minimum(tails, 1), 1)
