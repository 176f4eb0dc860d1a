"""Intervals from every source of error, by drawing each and carrying it to the fractions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.bulk import calibration
from genewinnow.bulk.mixture.regression import Platform, SampleFits
from genewinnow.bulk.mixture.unknown import TRACE, Unknown
from genewinnow.bulk.reference.moments import Reference
from genewinnow.running.threads import parallel_map, spans

_DRAWS = 800
_SAMPLES_PER_CHUNK = 32


@dataclass(frozen=True)
class Intervals:
    """95% bounds, samples × types, and how the types' errors correlate. Unknown RNA, if any, comes last.

    An upper bound that cannot be known is NaN.
    """

    low: Floats
    high: Floats
    correlation: Floats


def with_unknown(known: Floats, unknown: Floats | None) -> Floats:
    """Scale amounts (types last) to fractions, leaving room for an unknown share."""
    fractions = known / np.maximum(known.sum(axis=-1, keepdims=True), 1e-300)
    if unknown is None:
        return fractions
    return np.concatenate([fractions * (1 - unknown[..., None]), unknown[..., None]], axis=-1)


def draw_intervals(
    fits: SampleFits, platform: Platform, reference: Reference, unknown: Unknown | None, seed: int
) -> Intervals:
    """Combine the errors of the platform ratios, the sample's own fit, RNA content and unknown RNA."""
    rng = np.random.default_rng(seed)
    n_types = len(platform.amounts)
    of_cohort, of_sample, of_type = rng.standard_normal((3, _DRAWS, n_types))
    # The reference's donors differ from the population in modules of genes, as the samples' donors do.
    of_mean = np.sqrt(1 + platform.of_donors * (fits.modules - 1))
    cohort = np.expm1(of_cohort @ _root(platform.covariance * np.outer(of_mean, of_mean)).T)
    sizes = reference.cell_sizes
    of_size = sizes.error + reference.rna_spread + calibration.STATE_VARIANCE
    per_cell = sizes.values * np.exp(of_type * np.sqrt(of_size + platform.bias))
    modules = np.sqrt(np.outer(fits.modules, fits.modules))
    unknown_draws = None if unknown is None else unknown.draw(_DRAWS, rng)

    def on_chunk(samples: slice) -> tuple[Floats, Floats]:
        amounts = fits.amounts[samples, None] + cohort @ fits.transfer[samples].swapaxes(1, 2)
        amounts += of_sample @ _root(modules * fits.covariance[samples]).swapaxes(1, 2)
        cells = np.maximum(amounts, 1e-12) * (platform.amounts / per_cell)
        draws = with_unknown(cells, None if unknown_draws is None else unknown_draws[samples])
        centred = (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, draws.shape[2])
        ordered = np.sort(draws.swapaxes(1, 2).astype(np.float32), axis=2)
        return ordered[..., [_DRAWS // 40 - 1, -_DRAWS // 40]], centred.T @ centred

    bounds, products = zip(*parallel_map(on_chunk, spans(len(fits.amounts), _SAMPLES_PER_CHUNK)), strict=True)
    covariance = np.sum(products, axis=0)
    spread = np.sqrt(np.diag(covariance)) + 1e-12
    low, high = np.moveaxis(np.vstack(bounds).astype(float), 2, 0)
    if unknown is not None:
        high[:, -1] = np.maximum(high[:, -1], unknown.ceiling)
        low[low[:, -1] < TRACE, -1] = 0
    return Intervals(np.where(low < 1e-6, 0, low), high, covariance / np.outer(spread, spread))


def _root(covariance: Floats) -> Floats:
    """The symmetric square root, which varies smoothly with the matrix."""
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]) @ vectors.swapaxes(-1, -2)
