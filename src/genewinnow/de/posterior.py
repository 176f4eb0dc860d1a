"""The Gamma-Poisson posterior of each cell's expression, averaged over donors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.de.cohort import Cohort
from genewinnow.de.dispersion import log_library_and_expression
from genewinnow.de.embedding import Embedding
from genewinnow.de.fit.tiles import CountTiles, select_genes
from genewinnow.de.settings import PosteriorSettings
from genewinnow.stats.matrices import membership


@dataclass(frozen=True)
class DonorPosterior:
    """The posterior mean and variance, each averaged over a donor's cells; donors × genes."""

    mean: Floats
    variance: Floats


def donor_posterior(
    counts: Counts, cohort: Cohort, embedding: Embedding, donor: Ints, settings: PosteriorSettings
) -> DonorPosterior:
    """Average (A + βμ)/(ℓ + β) and (A + βμ)/(ℓ + β)² over cells. `donor` is each cell's donor."""
    rate = embedding.dispersion.rate(settings.cap)
    if settings.stabilise:
        rate = rate / max(np.exp(np.log(rate).mean()), 1)
    rate = rate.astype(np.float32)[:, None]
    ceiling = settings.max_expression or 2 * embedding.dispersion.largest_count

    def summarise(block: Block) -> tuple[Ints, Floats]:
        cells = np.searchsorted(cohort.cells, block.cells)
        held, local = np.unique(donor[cells], return_inverse=True)
        by_donor = membership(local).T.toarray().astype(np.float32)
        sums = np.zeros((2, len(rate), len(held)))
        tiles = CountTiles.of(select_genes(block, cohort.genes))
        for tile, rows in zip(tiles.tiles, tiles.rows, strict=True):
            log_library, log_expression = log_library_and_expression(
                embedding.factors.of(cells[rows]),
                embedding.covariates.values[cells[rows]],
                embedding.is_library,
            )
            precision = np.maximum(np.exp(log_library), settings.min_library) + rate
            mean = rate * np.minimum(np.exp(log_expression), ceiling) + settings.pseudocount
            mean += tile.T.toarray(order="C")
            mean /= precision
            sums += mean @ by_donor[rows], (mean / precision) @ by_donor[rows]
        return held, sums

    totals = np.zeros((2, len(rate), donor.max() + 1))
    for held, sums in counts.map_blocks(summarise, cohort.cells, "Computing posteriors"):
        totals[..., held] += sums
    mean, variance = totals / np.bincount(donor)
    return DonorPosterior(mean.T, variance.T)
