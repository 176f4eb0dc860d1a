"""The stages of the fit: the platform from all spots, the prior from a sample, and then each spot."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask, kernel
from genewinnow.bulk.reference.moments import Reference
from genewinnow.bulk.spots import calibration
from genewinnow.bulk.spots.platform import Platform, learn_platform
from genewinnow.bulk.spots.pools import Pools, make_pools
from genewinnow.bulk.spots.posterior import Posterior, Prior, learn_prior
from genewinnow.bulk.spots.profiles import denoised
from genewinnow.counts.blocks import Block
from genewinnow.counts.counts import Counts

_Z = 1.96
_TAIL = 0.025
_SAMPLED_SHARE = 0.05
_SAMPLE_SIZES = (400, 5000)


class Fractions(NamedTuple):
    """Spots × types, and each spot's dispersion."""

    cells: Floats
    low: Floats
    high: Floats
    rna: Floats
    dispersion: Floats


@dataclass(frozen=True)
class SpotModel:
    """All that the fit of one spot needs. `genes` are the reference's, and `weights` are theirs."""

    genes: Ints
    weights: Floats
    platform: Platform
    pools: Pools
    prior: Prior
    sizes: Floats  # each type's counts in a cell, on the spots' platform and genes
    rna_content: Floats
    type_error: Floats  # the variance of each type's log amount, which all spots share
    n_cells: float  # in a spot, at the least

    def __call__(self, block: Block) -> Fractions:
        fit = Posterior(self.pools.of(block), self.pools, self.sizes, self.prior).refine(self.prior)
        cells = fit.cells
        # A type's fraction moves with its own error, and against those of the others.
        moved = cells**2 * self.type_error
        shared = (1 - cells) ** 2 * moved + cells**2 * (moved.sum(axis=1, keepdims=True) - moved)
        of_sizes = calibration.SIZE_VARIANCE * cells * (1 - cells) / self.n_cells
        reach = _Z * np.sqrt(fit.variance + shared + of_sizes)
        absent = 1 - fit.presence
        low = np.where(absent > _TAIL, 0, np.maximum(cells - reach, 0))
        logs = np.log(np.maximum(absent, 1e-12))
        is_alone = logs.sum(axis=1, keepdims=True) - logs > np.log(_TAIL)
        high = np.where(is_alone & (fit.presence > 0.5), 1, np.minimum(cells + reach, 1))
        rna = fit.shares / self.sizes * self.rna_content
        return Fractions(cells, low, high, rna / rna.sum(axis=1, keepdims=True), fit.dispersion)

    def error_correlation(self) -> Floats:
        """How the errors of the types' fractions correlate, in a spot that holds all of them."""
        profiles = self.pools.profiles.astype(float)
        information = (profiles / profiles.mean(axis=0)) @ profiles.T + self.pools.within
        centring = np.eye(len(profiles)) - 1 / len(profiles)
        inverse = np.linalg.inv(information + 1e-6 * np.diag(np.diag(information)))
        covariance = centring @ (inverse / np.outer(self.sizes, self.sizes)) @ centring
        return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def count_up(counts: Counts, is_used: Mask, is_wanted: Mask) -> tuple[Floats, Floats]:
    """Each gene's total in the wanted spots, and each one's counts in the genes that are used."""
    totals = np.zeros(len(is_used))
    depths = np.zeros(len(is_wanted))
    margins = partial(_margins, is_used.astype(np.float32))
    for spots, of_genes, of_spots in counts.map_blocks(margins, np.flatnonzero(is_wanted), "Counting spots"):
        totals += of_genes
        depths[spots] = of_spots
    return totals, depths


def learn_model(
    counts: Counts,
    reference: Reference,
    gene_of: Ints,
    totals: Floats,
    depths: Floats,
    seed: int,
    n_wanted: int | None = None,
) -> SpotModel:
    """`gene_of` gives each of the spots' genes its position in the reference, or −1 if it is not used.

    If only the first `n_wanted` spots matter, the genes' weights suit their depth.
    """
    wanted = depths[:n_wanted]
    used = gene_of >= 0
    genes, row = np.unique(gene_of[used], return_inverse=True)
    profiles = denoised(reference, genes)
    platform = learn_platform(
        np.bincount(row, totals[used]).astype(float), profiles, reference.sampling[genes]
    )
    profiles *= platform.ratios[:, None]
    captured = profiles.sum(axis=0)
    profiles /= captured
    tissue = platform.amounts * captured / (platform.amounts @ captured)
    weights = _weights(reference, genes, profiles * tissue, profiles, float(np.median(wanted[wanted > 0])))
    pools = make_pools(profiles, weights, tissue, row, used)

    sizes = reference.cell_sizes.values * captured
    filled = np.flatnonzero(depths > 0)
    n_sampled = min(int(np.clip(_SAMPLED_SHARE * len(filled), *_SAMPLE_SIZES)), len(filled))
    sampled = np.sort(np.random.default_rng(seed).choice(filled, n_sampled, replace=False))
    pooled = np.vstack(list(counts.map_blocks(pools.of, sampled, "Learning the tissue")))
    prior, fit = learn_prior(pooled, pools, sizes, tissue)
    type_error = calibration.PLATFORM_MODULES * platform.error + reference.cell_sizes.error
    n_cells = _cells_in_a_spot(fit)
    return SpotModel(
        genes, weights, platform, pools, prior, sizes, reference.cell_sizes.values, type_error, n_cells
    )


def fit_spots(counts: Counts, model: SpotModel, spots: Ints) -> Fractions:
    """The fractions of some spots, which all have counts."""
    parts = list(counts.map_blocks(model, spots, "Fitting spots"))
    return Fractions(*map(np.concatenate, zip(*parts, strict=True)))


def _weights(reference: Reference, genes: Ints, sources: Floats, profiles: Floats, depth: float) -> Floats:
    """One over each gene's variance, relative to Poisson's, in a usual spot of the types that express it."""
    bursts = (reference.overdispersion[genes] - 1) / np.maximum(reference.mean[genes], 1e-9)
    variance = calibration.CELL_VARIANCE + calibration.BURST_SHARE * np.maximum(bursts, 0)
    excess = (sources * profiles * variance).sum(axis=1) / sources.sum(axis=1)
    return 1 / (1 + depth * excess)


def _cells_in_a_spot(fit: Posterior) -> float:
    """The number of cells that, drawn at random, would vary as the spots do. Regions make it too low."""
    cells = fit.cells
    mean = cells.mean(axis=0)
    spread = cells.var(axis=0).sum() + fit.variance.mean(axis=0).sum()
    return float(np.clip((1 - mean @ mean) / spread, 1, None))


def _margins(is_used: Floats, block: Block) -> tuple[Ints, Floats, Floats]:
    matrix = block.counts
    of_genes = np.zeros(len(is_used))
    of_spots = np.zeros(len(block.cells))
    _sum_both_ways(matrix.data, matrix.indices, matrix.indptr, is_used, of_genes, of_spots)
    return block.cells, of_genes, of_spots


@kernel
def _sum_both_ways(
    data: Floats, indices: Ints, indptr: Ints, is_used: Floats, of_genes: Floats, of_spots: Floats
) -> None:
    for spot in range(len(of_spots)):
        total = 0.0
        for at in range(np.uint64(indptr[spot]), np.uint64(indptr[spot + 1])):
            gene = np.uint32(indices[at])
            of_genes[gene] += data[at]
            total += data[at] * is_used[gene]
        of_spots[spot] = total
