"""The Gamma-Poisson posterior of each cell's expression, and its averages over donors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts
from genewinnow.de.cohort import Cohort
from genewinnow.de.dispersion import log_library_and_expression
from genewinnow.de.embedding import Embedding
from genewinnow.de.fit.model import Factors
from genewinnow.de.settings import PosteriorSettings
from genewinnow.running.threads import spans
from genewinnow.stats.matrices import membership

_VALUES_PER_TILE = 1_500_000


@dataclass(frozen=True)
class CellPosterior:
    """What turns the counts of some fitted genes into their posterior. `rate` is a column."""

    factors: Factors
    covariates: Floats
    is_library: Mask
    rate: Floats
    ceiling: float
    settings: PosteriorSettings

    @classmethod
    def of(cls, embedding: Embedding, settings: PosteriorSettings, genes: Ints) -> CellPosterior:
        """`genes` are positions in the cohort."""
        rate = embedding.dispersion.rate(settings.cap)
        if settings.stabilise:
            rate = rate / max(np.exp(np.log(rate).mean()), 1)
        return cls(
            embedding.factors.of(genes=genes),
            embedding.covariates.values,
            embedding.is_library,
            rate.astype(np.float32)[genes, None],
            settings.max_expression or 2 * embedding.dispersion.largest_count,
            settings,
        )

    def moments(self, counts: sparse.csr_matrix, cells: Ints) -> tuple[Floats, Floats, Floats]:
        """The mean (A + βμ)/(ℓ + β), the variance (A + βμ)/(ℓ + β)² and ℓ, each genes × these cells."""
        log_library, log_expression = log_library_and_expression(
            self.factors.of(cells), self.covariates[cells], self.is_library
        )
        library = np.maximum(np.exp(log_library), self.settings.min_library)
        precision = library + self.rate
        mean = self.rate * np.minimum(np.exp(log_expression), self.ceiling) + self.settings.pseudocount
        mean += counts.T.toarray(order="C")
        mean /= precision
        return mean, mean / precision, library


@dataclass(frozen=True)
class DonorPosterior:
    """The posterior mean and variance, each averaged over a donor's cells; donors × genes."""

    mean: Floats
    variance: Floats


def donor_posterior(
    counts: Counts, cohort: Cohort, embedding: Embedding, donor: Ints, settings: PosteriorSettings
) -> DonorPosterior:
    """Average the posterior's mean and variance over cells. `donor` is each cell's donor."""
    n_genes = len(cohort.genes)
    posterior = CellPosterior.of(embedding, settings, np.arange(n_genes))

    def summarise(block: Block) -> tuple[Ints, Floats]:
        cells = np.searchsorted(cohort.cells, block.cells)
        held, local = np.unique(donor[cells], return_inverse=True)
        by_donor = membership(local).T.toarray().astype(np.float32)
        sums = np.zeros((2, n_genes, len(held)))
        chosen = block.counts[:, cohort.genes]
        for rows in spans(len(cells), max(_VALUES_PER_TILE // n_genes, 96)):
            mean, variance, _ = posterior.moments(chosen[rows], cells[rows])
            sums += mean @ by_donor[rows], variance @ by_donor[rows]
        return held, sums

    totals = np.zeros((2, n_genes, donor.max() + 1))
    for held, sums in counts.map_blocks(summarise, cohort.cells, "Computing posteriors"):
        totals[..., held] += sums
    mean, variance = totals / np.bincount(donor)
    return DonorPosterior(mean.T, variance.T)
