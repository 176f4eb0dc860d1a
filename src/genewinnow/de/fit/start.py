"""A starting point and a rank, from the leading axes of the counts' residuals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, kernel
from genewinnow.de.fit.model import DEPTH, INTERCEPT, Factors
from genewinnow.de.fit.tiles import CountTiles
from genewinnow.de.settings import FitSettings
from genewinnow.design.layout import CellCovariates
from genewinnow.running.progress import step
from genewinnow.stats.donor_model.shared_axes import noise_edge

_OFFSET = 1.0  # the count at which residuals turn from linear to logarithmic
_SPARE_AXES = 10
_POWER_STEPS = 3
_EDGE_MARGIN = 1.02
_FULL_RISE = 2.0  # of a log mean; beyond it, a rise counts logarithmically
_PRIOR_COUNT = 20.0  # keeps the first loadings of rare genes small


def start(tiles: CountTiles, covariates: CellCovariates, settings: FitSettings, seed: int = 0) -> Factors:
    """Linearise the model around means of depth × gene share, and solve it by a randomised SVD.

    Unless `k` is set, the rank reaches to the last axis that genes share beyond noise. It never
    exceeds half the genes or half the cells.
    """
    depth = np.exp(covariates.values[:, DEPTH].astype(float))
    share = np.maximum(tiles.gene_totals, 0.1) / depth.sum()
    basis, triangle = np.linalg.qr(covariates.values * np.sqrt(depth)[:, None])
    residuals = _Residuals(tiles, *(x.astype(np.float32) for x in (np.sqrt(depth), np.sqrt(share), basis)))
    most = max(min(settings.k or settings.max_auto_rank, min(tiles.shape) // 2), 1)
    cell_axes, gene_axes, explained, variance = residuals.leading_axes(most + _SPARE_AXES, seed)

    # Each gene counts alike here, so that an axis made by one noisy gene does not pass.
    shared = (gene_axes[:, :most] ** 2 / variance[:, None]).sum(axis=0)
    above_noise = np.flatnonzero(shared > _EDGE_MARGIN * noise_edge(*tiles.shape))
    rank = most if settings.k else int(above_noise.max(initial=0)) + 1

    to_log = tiles.gene_totals / (tiles.gene_totals + _PRIOR_COUNT) / np.sqrt(share)
    scores = cell_axes[:, :rank] / np.sqrt(depth)[:, None]
    loadings = gene_axes[:, :rank] * to_log[:, None]
    balance = np.sqrt((np.linalg.norm(loadings, axis=0) + 1e-6) / (np.linalg.norm(scores, axis=0) + 1e-6))
    coefficients = (np.linalg.pinv(triangle, 1e-6) @ explained * to_log).T
    damping = _damping(tiles, np.hstack([scores, covariates.values]), np.hstack([loadings, coefficients]))
    loadings = loadings * damping
    coefficients = coefficients * damping
    coefficients[:, INTERCEPT] += np.log(share)
    coefficients[:, DEPTH] += 1
    parts = (scores * balance, loadings / balance, coefficients)
    return Factors(*(part.astype(np.float32) for part in parts))


def _damping(tiles: CountTiles, cells: Floats, genes: Floats) -> Floats:
    """A factor for each gene that bounds its rise: what is linear in counts overshoots as a logarithm."""
    cells = cells.astype(np.float32)
    genes = genes.astype(np.float32)
    rise = np.max(list(tiles.map(lambda _, rows: (cells[rows] @ genes.T).max(axis=0))), axis=0)
    rise = np.maximum(rise, _FULL_RISE) / _FULL_RISE
    return ((1 + np.log(rise)) / rise)[:, None]


@dataclass(frozen=True)
class _Residuals:
    """The cells × genes residuals, made a tile at a time. `basis` spans the weighted covariates."""

    tiles: CountTiles
    root_depth: Floats
    root_share: Floats
    basis: Floats

    def leading_axes(self, count: int, seed: int) -> tuple[Floats, Floats, Floats, Floats]:
        """Cell axes and scaled gene axes beyond the covariates, the covariates' part, and variances."""
        n_cells, n_genes = self.tiles.shape
        with step("Finding a start", _POWER_STEPS + 1) as advance:
            sums = np.sum(list(self.tiles.map(self._moments)), axis=0, dtype=float)
            explained = sums[1:]
            back: Floats = np.random.default_rng(seed).standard_normal((min(count, n_genes), n_genes))
            for _ in range(_POWER_STEPS):
                advance()
                images, back = self._there_and_back(np.linalg.qr(back.T)[0].astype(np.float32), explained)
        span, scale, turn = np.linalg.svd(images, full_matrices=False)
        small = turn @ back / np.maximum(scale, 1e-5 * scale[0] + 1e-12)[:, None]
        left, strength, right = np.linalg.svd(small, full_matrices=False)
        variance = np.maximum(sums[0] - (explained**2).sum(axis=0), 1e-6) / n_cells
        return span @ left, right.T * strength, explained, variance

    def _dense(self, tile: sparse.csr_matrix, rows: slice) -> Floats:
        dense = np.empty(tile.shape, np.float32)
        _fill_residuals(tile.data, tile.indices, tile.indptr, self.root_depth[rows], self.root_share, dense)
        return dense

    def _moments(self, tile: sparse.csr_matrix, rows: slice) -> Floats:
        dense = self._dense(tile, rows)
        return np.vstack([np.einsum("cg,cg->g", dense, dense), self.basis[rows].T @ dense])

    def _there_and_back(self, probe: Floats, explained: Floats) -> tuple[Floats, Floats]:
        known = (explained @ probe).astype(np.float32)

        def multiply(tile: sparse.csr_matrix, rows: slice) -> tuple[Floats, Floats]:
            dense = self._dense(tile, rows)
            image = dense @ probe - self.basis[rows] @ known
            return image, image.T @ dense

        images = []
        back = np.zeros(probe.T.shape)
        for image, part in self.tiles.map(multiply):
            images.append(image)
            back += part
        return np.vstack(images).astype(float), back


@kernel
def _fill_residuals(
    data: Floats, indices: Ints, indptr: Ints, root_depth: Floats, root_share: Floats, out: Floats
) -> None:
    """Pearson residuals for small counts, √μ log(A/μ) for large ones, with μ = depth × share."""
    offset = np.float32(_OFFSET)
    for cell in range(out.shape[0]):
        row = out[cell]
        root = root_depth[cell]
        for gene in range(len(row)):
            row[gene] = -root * root_share[gene]
        for at in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            column = np.uint32(indices[at])
            root_mean = root * root_share[column]
            padded = root_mean * root_mean + offset
            row[column] = np.log((data[at] + offset) / padded) * padded / root_mean
