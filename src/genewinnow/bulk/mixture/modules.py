"""How far genes err together, which decides what a type's markers are worth as a group.

An error that all of a type's markers share is taken for its amount, and leaves no residual. It is judged
by the shared errors that do leave one.
"""

from __future__ import annotations

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk import calibration
from genewinnow.bulk.panel.choose import highest
from genewinnow.bulk.reference.moments import Reference

FEWEST_GENES = 50  # for a spread or a quantile
_MOST_SHARED = 600
_LEAST_EXPECTED = 10
_MOST_SAMPLING = 0.15
_N_STRATA = 3


def shared_genes(reference: Reference, genes: Ints, rna: Floats) -> tuple[Ints, Ints]:
    """The places in `genes` of those that are well predicted, and of those that all types express alike."""
    level = (reference.profile @ rna)[genes]
    sampling = ((reference.profile**2 * reference.sampling) @ rna**2)[genes] / level**2
    sound = np.flatnonzero((level >= _LEAST_EXPECTED) & (sampling <= _MOST_SAMPLING))
    return sound, sound[highest(-reference.unevenness[genes[sound]], min(_MOST_SHARED, len(sound) // 3))]


def known_variance(reference: Reference, genes: Ints, rna: Floats) -> Floats:
    """The variance of log ratios that counting and donors account for. `rna` has the types first."""
    profile = reference.profile[genes]
    expected = profile @ rna + 1
    of_donors = (profile**2 * (reference.error[genes] + reference.between[genes])) @ rna**2
    return of_donors / expected**2 + 1 / expected


def disagreement(squares: Floats, bearing: Floats, of_shared: Floats) -> Floats:
    """For each type, the variance of its markers' ratios that exceeds the shared genes' beyond chance.

    The platform acts on both alike, so the excess tells of cells in another state, or of another type.
    `squares` and `of_shared` are squared residuals less their known variance; `bearing` is genes × types.
    """
    if len(of_shared) < FEWEST_GENES:
        return np.zeros(bearing.shape[1])
    # A type that few genes speak for has the disagreement of all.
    weights = bearing + calibration.DISAGREEMENT_PRIOR / len(bearing)
    weights /= weights.sum(axis=0)
    chance = np.sqrt(of_shared.var() * ((weights**2).sum(axis=0) + 1 / len(of_shared)))
    return np.maximum(squares @ weights - of_shared.mean() - 2 * chance, 0)


def shared_part(residuals: Floats, *traits: Floats) -> float:
    """The intraclass correlation of residuals, among genes that are alike in each of the traits."""
    ranks = [np.argsort(np.argsort(trait, kind="stable")) * _N_STRATA // len(trait) for trait in traits]
    group = np.unique(np.ravel_multi_index(ranks, [_N_STRATA] * len(ranks)), return_inverse=True)[1]
    sizes = np.bincount(group)
    if len(sizes) < 2 or len(residuals) < 3 * len(sizes):
        return 0.0
    means = np.bincount(group, residuals) / sizes
    between = sizes @ (means - residuals.mean()) ** 2 / (len(sizes) - 1)
    within = ((residuals - means[group]) ** 2).sum() / (len(residuals) - len(sizes))
    usual_size = (len(group) - sizes @ sizes / len(group)) / (len(sizes) - 1)
    return float(max(between - within, 0) / (between + (usual_size - 1) * within + 1e-300))


def design_effects(scores: Floats, shares: Floats) -> Floats:
    """For each type, how many of its genes are worth one independent gene.

    `scores` are standardised residuals, genes × samples, and `shares` is genes × types. With C their
    covariance, the effect is tr C² / tr C in units of the mean variance, with each gene weighed by the type's
    share of it. That is the size of a typical module.
    """
    df = scores.shape[1] - 1
    seen = np.ones(shares.shape[1])
    centred = scores - scores.mean(axis=1, keepdims=True)
    for index, share in enumerate(shares.T if df > 1 else ()):
        own = centred * share[:, None]
        gram = own @ own.T if len(own) < own.shape[1] else own.T @ own
        # Of Σ eigenvalues², the part that the samples' own noise does not account for (Srivastava 2005).
        squares = ((gram**2).sum() / (np.trace(gram) ** 2 + 1e-300) - 1 / df) * df**2 / ((df - 1) * (df + 2))
        seen[index] = max((share**2).sum() ** 2 / (share**4).sum() * squares, 1)
    weight = max(df - 1, 0) / (max(df - 1, 0) + calibration.MODULE_PRIOR_SAMPLES)
    return weight * seen + (1 - weight) * calibration.USUAL_MODULE
