"""The types' profiles, with the noise of the reference's cells taken out."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.reference.moments import Reference
from genewinnow.bulk.spots import calibration

# Gamma shapes for a gene's levels in the types: from a marker's to those of a gene that is alike in all.
_SHAPES = np.array([0.25, 1.0, 4.0, 16.0, 100.0])
_ROUNDS = 20
_PRIOR_COUNTS = 0.5  # that `Reference.sampling` includes


def denoised(reference: Reference, genes: Ints) -> Floats:
    """Each gene's expected share of each type's RNA, given the reference's counts; genes × types.

    A fit on all genes meets thousands that seem to differ by chance, and they would draw every spot toward
    the types with most cells. So each gene is shrunk by how well its counts show that the types differ.
    """
    counts = np.maximum(1 / reference.sampling[genes] - _PRIOR_COUNTS, 0)
    exposure = 1 / (reference.sampling[genes] * reference.profile[genes])
    shapes = _SHAPES[:, None, None]
    # The more alike the types are, the more the well-measured ones say of the gene's level.
    pooled = counts.sum(axis=1, keepdims=True) + _PRIOR_COUNTS
    weights = 1 / (shapes + exposure * pooled / exposure.sum(axis=1, keepdims=True))
    level = ((weights * counts).sum(axis=2) + _PRIOR_COUNTS * weights.mean(axis=2)) / (
        weights * exposure
    ).sum(axis=2)
    rate = shapes / level[:, :, None]
    after = counts + shapes
    fit = (gammaln(after) - after * np.log(rate + exposure)).sum(axis=2)
    fit += counts.shape[1] * (shapes * np.log(rate) - gammaln(shapes))[:, :, 0]
    likelihood = np.exp(fit - fit.max(axis=0))
    chances = np.full_like(likelihood, 1 / len(_SHAPES))
    for _ in range(_ROUNDS):
        chances = likelihood * (chances.sum(axis=1, keepdims=True) + 1)
        chances /= chances.sum(axis=0)
    shrunk = np.einsum("sg,sgk->gk", chances, after / (rate + exposure))
    return shrunk + calibration.UNSHRUNK * (reference.profile[genes] - shrunk)
