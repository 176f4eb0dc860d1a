"""The whole fit of one cohort: on a bounded sample of cells, with the rest projected.

It gives the default test the axes along which cells of one donor differ.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.counts.sampling import draw_evenly
from genewinnow.de.cohort import Cohort
from genewinnow.de.dispersion import Dispersion, estimate_dispersion, library_columns
from genewinnow.de.fit.model import Factors, ScoredCells, reparameterise
from genewinnow.de.fit.optimise import USUAL_TOLERANCE, Convergence, optimise
from genewinnow.de.fit.project import Projection
from genewinnow.de.fit.start import start
from genewinnow.de.fit.tiles import CountTiles, read_tiles
from genewinnow.de.settings import Settings
from genewinnow.design.layout import CellCovariates
from genewinnow.running.cluster import on_worker
from genewinnow.stats.donor_model.shared_axes import noise_edge
from genewinnow.stats.matrices import membership

_SPOT_CHECKS = 5000
_PUBLISHED_RANK = 30  # eSVD2's default, at which its results were published


@dataclass(frozen=True)
class Observations:
    """Counts at some pairs of cell and gene, which are positions in the cohort."""

    cells: Ints
    genes: Ints
    counts: Floats


@dataclass(frozen=True)
class Embedding:
    """The fit for a cohort's cells and genes. `spot_checks` are random counts to hold against it."""

    covariates: CellCovariates
    factors: Factors
    n_fitted_cells: int
    convergence: Convergence
    is_library: Mask
    dispersion: Dispersion
    cell_axes: Floats
    spot_checks: Observations

    def mean_and_sd(self, at: Observations, cap: float) -> tuple[Floats, Floats]:
        """The fitted mean ℓμ of some counts, and their standard deviation √(ℓμ(1 + ℓ/β))."""
        factors = self.factors.of(at.cells, at.genes)
        effects = self.covariates.values[at.cells] * factors.coefficients.astype(float)
        mean = np.exp(effects.sum(axis=1) + (factors.scores * factors.loadings).sum(axis=1))
        library = np.exp(effects[:, self.is_library].sum(axis=1))
        return mean, np.sqrt(mean * (1 + library / self.dispersion.rate(cap)[at.genes]))


def embed(
    counts: Counts, cohort: Cohort, covariates: CellCovariates, row: Ints, sums: Floats, settings: Settings
) -> Embedding:
    """Fit a sample, then score the other cells. `row` is each cell's row, and `sums` all rows' counts."""
    rng = np.random.default_rng(settings.seed)
    sample = draw_evenly(row, settings.fit.max_cells, rng)
    read = partial(read_tiles, *counts.for_worker(cohort.cells[sample]), cohort.genes)
    sampled = replace(covariates, values=covariates.values[sample])
    fitted, scored = on_worker(partial(_fit_sample, read, sampled, settings, rng))
    others = np.delete(np.arange(len(cohort.cells)), sample)
    cells = cohort.cells[others]
    if len(others):
        projection = Projection.of(fitted.factors, sampled.values, settings.fit.penalty)
        score = partial(_project, projection, cohort.genes, cells, covariates.values[others])
        scored = ScoredCells.joined(chain([scored], counts.map_blocks(score, cells, "Projecting cells")))
        order = np.argsort(np.concatenate([sample, others]))
        scored = replace(scored, scores=scored.scores[order], depth=scored.depth[order])
    return replace(
        fitted,
        covariates=covariates,
        factors=replace(fitted.factors, scores=scored.scores),
        cell_axes=cell_axes(scored, row, sums[np.ix_(cohort.rows, cohort.genes)], cohort.overdispersion),
        spot_checks=replace(fitted.spot_checks, cells=sample[fitted.spot_checks.cells]),
    )


def _fit_sample(
    read: Callable[[], CountTiles], covariates: CellCovariates, settings: Settings, rng: np.random.Generator
) -> tuple[Embedding, ScoredCells]:
    """Start, fit, reparameterise and estimate dispersion. The cell axes wait for all cells."""
    tiles = read()
    fit = settings.fit
    if settings.as_published:
        fit = replace(fit, k=fit.k or _PUBLISHED_RANK, tolerance=fit.tolerance or USUAL_TOLERANCE)
    factors, convergence = optimise(
        tiles, covariates.values, start(tiles, covariates, fit, settings.seed), fit
    )
    factors = reparameterise(factors, covariates)
    is_library = library_columns(covariates, settings.posterior)
    embedding = Embedding(
        covariates=covariates,
        factors=factors,
        n_fitted_cells=tiles.shape[0],
        convergence=convergence,
        is_library=is_library,
        dispersion=estimate_dispersion(tiles, factors, covariates.values, is_library),
        cell_axes=factors.loadings[:, :0],
        spot_checks=_spot_checks(tiles, rng),
    )
    return embedding, ScoredCells(factors.scores, tiles.cell_totals, tiles.gene_sums(factors.scores))


def _project(
    projection: Projection, genes: Ints, cells: Ints, covariates: Floats, block: Block
) -> ScoredCells:
    """Score a block of `cells`, with the genes' parameters held."""
    return projection.score(block.counts, genes, covariates[np.searchsorted(cells, block.cells)])


def _spot_checks(tiles: CountTiles, rng: np.random.Generator) -> Observations:
    cells, genes = (rng.integers(size, size=_SPOT_CHECKS) for size in tiles.shape)
    return Observations(cells, genes, tiles.at(cells, genes))


def cell_axes(cells: ScoredCells, row: Ints, row_counts: Floats, overdispersion: Floats) -> Floats:
    """Each gene's change in log expression per unit of cell state, genes × axes, strongest first.

    The fit's own loadings also follow single donors, and would explain those donors' noise away.
    So all cells' counts are regressed on the scores within rows, and axes at the level of noise are left out.
    """
    depth = np.maximum(cells.depth, 1e-6)
    weighted = membership(row, depth)
    means = weighted @ cells.scores / np.maximum(np.asarray(weighted.sum(axis=1)), 1e-6)
    within = cells.scores - means[row]
    strength, vectors = np.linalg.eigh(within.T @ (within * depth[:, None]) / depth.sum())
    varying = strength > 1e-8 * max(strength[-1], 1e-12)
    totals = np.maximum(row_counts.sum(axis=0, dtype=float), 1)[:, None]
    slopes = (
        (cells.products - row_counts.T @ means) @ vectors[:, varying] / np.sqrt(strength[varying]) / totals
    )

    correlations = slopes * np.sqrt(totals / overdispersion[:, None])
    _, strength, turn = np.linalg.svd(correlations, full_matrices=False)
    return slopes @ turn[strength**2 > noise_edge(len(row), len(totals))].T
