"""Each gene's Gamma rate β around the fit, with A ~ Poisson(ℓλ) and λ ~ Gamma(shape βμ, rate β)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Mask
from genewinnow.de.dispersion_kernel import RateSearch
from genewinnow.de.fit.model import DEPTH, INTERCEPT, Factors
from genewinnow.de.fit.tiles import CountTiles
from genewinnow.de.settings import PosteriorSettings
from genewinnow.design.layout import CellCovariates
from genewinnow.running.progress import step
from genewinnow.running.threads import parallel_map, spans

_RUNS_PER_CHUNK = 32
_MEDIAN_CELLS = 1024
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
    library, expression = (genes @ cells for genes, cells in _terms(factors, covariates, is_library))
    return library, expression


def _terms(factors: Factors, covariates: Floats, is_library: Mask) -> list[tuple[Floats, Floats]]:
    """The two matrices whose product is log ℓ, and the two for log μ."""
    genes = np.hstack([factors.loadings, factors.coefficients[:, ~is_library]])
    cells = np.hstack([factors.scores, covariates[:, ~is_library]])
    pairs = (factors.coefficients[:, is_library], covariates[:, is_library]), (genes, cells)
    return [(np.ascontiguousarray(genes), np.ascontiguousarray(cells.T)) for genes, cells in pairs]


def estimate_dispersion(
    tiles: CountTiles, factors: Factors, covariates: Floats, is_library: Mask
) -> Dispersion:
    """Maximise each gene's likelihood in its rate."""
    n_cells, n_genes = tiles.shape
    (library, of_library), (expression, of_expression) = _terms(factors, covariates, is_library)
    # Cells at even steps of depth stand for all in the median, which only sets the rate's unit and cap.
    n_typical = min(n_cells, _MEDIAN_CELLS)
    steps = (2 * np.arange(n_typical) + 1) * n_cells // (2 * n_typical)
    typical = of_library[:, np.argsort(covariates[:, DEPTH], kind="stable")[steps]]
    runs = spans(n_genes, max(_VALUES_IN_CACHE // n_cells, _FEWEST_GENES))

    def estimate(chunk: slice) -> Floats:
        search = RateSearch(tiles)
        found = []
        for run in runs[chunk]:
            middle = np.partition(library[run] @ typical, n_typical // 2, axis=1)[:, n_typical // 2]
            median = middle.astype(float)
            logs = library[run] @ of_library, expression[run] @ of_expression
            found.append(np.array([*search.run(run.start, *logs, median), np.exp(median)]))
        return np.hstack(found)

    chunks = spans(len(runs), _RUNS_PER_CHUNK)
    parts = []
    with step("Estimating dispersion", len(chunks)) as advance:
        for part in parallel_map(estimate, chunks):
            parts.append(part)
            advance()
    rate, largest, median = np.hstack(parts)
    zero_share = 1 - np.diff(tiles.starts[:, :-1].sum(axis=0)) / n_cells
    return Dispersion(rate, median, largest, zero_share, tiles.largest)
