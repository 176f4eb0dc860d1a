"""Each gene's Gamma rate β around the fit, with A ~ Poisson(ℓλ) and λ ~ Gamma(shape βμ, rate β)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Mask
from genewinnow.de.dispersion_kernel import maximise_likelihood
from genewinnow.de.fit.model import DEPTH, INTERCEPT, Factors
from genewinnow.de.fit.tiles import CountTiles
from genewinnow.de.settings import PosteriorSettings
from genewinnow.design.layout import CellCovariates
from genewinnow.running.progress import step
from genewinnow.running.threads import parallel_map, spans

_VALUES_PER_CHUNK = 3_000_000  # each is a search through every cell's counts
_VALUES_IN_CACHE = 80_000
_FEWEST_GENES = 16  # of a run, whose product reads all the scores
_LOWEST_RATE = 1e-4
_FLOOR_QUANTILE = 0.01


@dataclass(frozen=True)
class Dispersion:
    """Per gene: the likeliest rate (infinite at the boundary, NaN on failure), and summaries of ℓ and A."""

    likeliest_rate: Floats
    median_library: Floats
    largest_library: Floats
    zero_share: Floats
    largest_count: float

    def _ceiling(self, cap: float) -> Floats:
        # eSVD2 without a cap still never looks beyond the largest library.
        return cap * self.median_library if np.isfinite(cap) else self.largest_library

    def rate(self, cap: float) -> Floats:
        """The rates under a cap, given in units of the gene's median library."""
        rate = np.where(np.isnan(self.likeliest_rate), 0, np.minimum(self.likeliest_rate, self._ceiling(cap)))
        return np.maximum(rate, max(_LOWEST_RATE, float(np.quantile(rate, _FLOOR_QUANTILE))))

    def status(self, cap: float) -> np.ndarray:
        """'estimated', 'capped', 'boundary' (no finite rate is likeliest) or 'failed'."""
        rate = self.likeliest_rate
        cases = [np.isnan(rate), np.isinf(rate), rate > self._ceiling(cap)]
        return np.select(cases, ["failed", "boundary", "capped"], "estimated").astype(object)


def library_columns(covariates: CellCovariates, settings: PosteriorSettings) -> Mask:
    """The covariates whose effects count as library ℓ. The rest, with XYᵀ, make up expression μ."""
    is_library = ~covariates.is_condition & settings.covariates_as_library
    is_library[[INTERCEPT, DEPTH]] = settings.intercept_as_library, True
    return is_library


def log_library_and_expression(
    factors: Factors, covariates: Floats, is_library: Mask
) -> tuple[Floats, Floats]:
    """log ℓ and log μ, genes × cells, for the cells and genes that `factors` holds."""
    library = factors.coefficients[:, is_library] @ covariates[:, is_library].T
    genes = np.hstack([factors.loadings, factors.coefficients[:, ~is_library]])
    return library, genes @ np.hstack([factors.scores, covariates[:, ~is_library]]).T


def estimate_dispersion(
    tiles: CountTiles, factors: Factors, covariates: Floats, is_library: Mask
) -> Dispersion:
    """Maximise each gene's likelihood in its rate."""
    n_cells, n_genes = tiles.shape

    def estimate_chunk(genes: slice) -> Floats:
        counts = tiles.columns(genes)
        chunk = factors.of(genes=genes)
        runs = spans(len(counts), max(_VALUES_IN_CACHE // n_cells, _FEWEST_GENES))
        return np.hstack([estimate(chunk.of(genes=run), counts[run]) for run in runs])

    def estimate(factors: Factors, counts: Floats) -> Floats:
        log_library, expression = log_library_and_expression(factors, covariates, is_library)
        library = np.exp(log_library)
        np.exp(expression, out=expression)
        median = np.partition(library, n_cells // 2, axis=1)[:, n_cells // 2].astype(float)
        bounds = log_library.min(axis=1), log_library.max(axis=1)
        rate, zeros = maximise_likelihood(counts, expression, library, log_library, *bounds, median)
        return np.array([rate, median, np.exp(bounds[1]), zeros / n_cells])

    chunks = spans(n_genes, max(_VALUES_PER_CHUNK // n_cells, 1))
    parts = []
    with step("Estimating dispersion", len(chunks)) as advance:
        for part in parallel_map(estimate_chunk, chunks):
            parts.append(part)
            advance()
    rate, median, largest, zero_share = np.hstack(parts)
    return Dispersion(
        rate, median, largest, zero_share, max(float(t.data.max(initial=0)) for t in tiles.tiles)
    )
