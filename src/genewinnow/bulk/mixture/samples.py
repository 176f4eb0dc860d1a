"""Each sample against the signature that the platform ratios have corrected: the default solver."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.mixture.platform import profile_error
from genewinnow.bulk.mixture.regression import Regression, regress
from genewinnow.bulk.reference.moments import Reference
from genewinnow.running.threads import parallel_map, spans

_PULL = 0.05
_OWN_NOISE = 0.03  # variance of a gene in a sample, beside what the types' donors bring
_GENE_PRIOR_SAMPLES = 6
_SAMPLES_PER_CHUNK = 32


@dataclass(frozen=True)
class SampleFits:
    """Amounts relative to the mean sample's (samples × types), with their covariances.

    `transfer` is how each sample's amounts move with the logarithms of the mean sample's amounts.
    """

    amounts: Floats
    covariance: Floats
    transfer: Floats


def fit_samples(
    reference: Reference, genes: Ints, shares: Floats, mean: Floats, bulk: Floats, rna: Floats
) -> SampleFits:
    """Fit twice: genes that stray from the first fit across the samples weigh less in the second.

    `shares` × `mean` is the corrected signature, and `rna` the RNA of a cell in its units.
    """
    signature, error = shares * mean[:, None], profile_error(reference, genes)
    chunks = spans(bulk.shape[1], _SAMPLES_PER_CHUNK)
    amounts = np.outer(np.median((bulk + 0.5) / (mean[:, None] + 0.5), axis=0), np.ones(len(rna)))

    def variances(unsteady: Floats, amounts: Floats, fitted: Floats) -> tuple[Floats, Floats]:
        # A profile's error matters only as far as a sample's shares of the gene differ from the mean's.
        known = (signature**2 * error) @ (amounts**2).T / fitted**2
        known += (shares**2 * error).sum(axis=1)[:, None] - 2 * (
            signature * shares * error
        ) @ amounts.T / fitted
        by_donor = (signature**2 * reference.between[genes]) @ (amounts**2).T / fitted**2
        return np.maximum(known, 0), (by_donor + _OWN_NOISE) * unsteady[:, None]

    def fit_all(start: Floats, unsteady: Floats) -> list[Regression]:
        def fit(chunk: slice) -> Regression:
            return regress(signature, bulk[:, chunk], start[chunk], partial(variances, unsteady), rna, _PULL)

        return list(parallel_map(fit, chunks))

    fits = fit_all(amounts, np.ones(len(genes)))
    strayed = np.sum([np.minimum(fit.residuals**2 / fit.variances, 25).sum(axis=1) for fit in fits], axis=0)
    unsteady = (_GENE_PRIOR_SAMPLES + strayed) / (_GENE_PRIOR_SAMPLES + bulk.shape[1] - 1)
    fits = fit_all(np.vstack([fit.amounts for fit in fits]), unsteady)

    amounts = np.vstack([fit.amounts for fit in fits])
    information = np.vstack([fit.cross(signature, signature, 2) for fit in fits])
    covariance = invert_information(information, amounts)
    transfer = covariance @ np.vstack([fit.cross(signature, shares, 1) for fit in fits])
    # Where only the prior holds an amount above zero, the data put it at zero.
    held_up = np.einsum("sjj->sj", information) * amounts**2 < 2 * _PULL
    return SampleFits(
        np.where(held_up & ~held_up.all(axis=1, keepdims=True), 0, amounts), covariance, transfer
    )


def invert_information(information: Floats, amounts: Floats) -> Floats:
    """Covariances, bounded for types that the genes say nothing about by the size of the sample."""
    bound = 1 / (3 * amounts.mean(axis=-1)) ** 2
    return np.linalg.inv(information + bound[..., None, None] * np.eye(amounts.shape[-1]))
