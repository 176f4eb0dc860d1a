"""A starting point and a rank, from the leading axes of the counts' residuals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats
from genewinnow.de.fit.model import DEPTH, INTERCEPT, Factors
from genewinnow.de.fit.tiles import CountTiles, cell_sums, gene_sums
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
    """The cells × genes residuals: a sparse matrix, less √(depth × share).

    `basis` spans the weighted covariates, and with them √depth. Beyond it, the sparse part is all there is.
    """

    tiles: CountTiles
    root_depth: Floats
    root_share: Floats
    basis: Floats

    def leading_axes(self, count: int, seed: int) -> tuple[Floats, Floats, Floats, Floats]:
        """Cell axes and scaled gene axes beyond the covariates, the covariates' part, and variances."""
        n_cells, n_genes = self.tiles.shape
        with step("Finding a start", _POWER_STEPS + 1) as advance:
            raised = CountTiles(tuple(self.tiles.map(self._raised)), self.tiles.rows)
            sums = sum(raised.map(self._moments), np.zeros(1))
            explained = sums[:, 1:].T
            back: Floats = np.random.default_rng(seed).standard_normal((min(count, n_genes), n_genes)).T
            for _ in range(_POWER_STEPS):
                advance()
                images, back = self._there_and_back(raised, _thin_svd(back)[0], explained)
        span, scale, turn = _thin_svd(images)
        genes, strength, cells = _thin_svd(back @ turn / np.maximum(scale, 1e-5 * scale[0]))
        variance = np.maximum(sums[:, 0] - (explained**2).sum(axis=0), 1e-6) / n_cells
        of_means = np.outer(self.root_depth.astype(float) @ self.basis, self.root_share)
        return span @ cells, genes * strength, explained - of_means, variance

    def _raised(self, tile: sparse.csr_matrix, rows: slice) -> sparse.csr_matrix:
        """√μ plus the residual, which is Pearson's for small counts and √μ log(A/μ) for large ones.

        μ is depth × share. A count of zero has the residual −√μ.
        """
        root_mean = np.repeat(self.root_depth[rows], np.diff(tile.indptr)) * self.root_share.take(
            tile.indices
        )
        padded = root_mean**2 + np.float32(_OFFSET)
        values = np.log((tile.data + np.float32(_OFFSET)) / padded) * padded / root_mean + root_mean
        return sparse.csr_matrix((values, tile.indices, tile.indptr), tile.shape)

    def _moments(self, tile: sparse.csr_matrix, rows: slice) -> Floats:
        """Each gene's sum of squares, and its products with the basis."""
        squares = sparse.csr_matrix(
            (np.square(tile.data, dtype=float), tile.indices, tile.indptr), tile.shape
        )
        return np.column_stack([np.ones(tile.shape[0]) @ squares, gene_sums(tile, self.basis[rows])])

    def _there_and_back(self, raised: CountTiles, probe: Floats, explained: Floats) -> tuple[Floats, Floats]:
        known = (explained @ probe).astype(np.float32)
        probe = np.ascontiguousarray(probe, np.float32)

        def multiply(tile: sparse.csr_matrix, rows: slice) -> tuple[Floats, Floats]:
            image = cell_sums(tile, probe) - self.basis[rows] @ known
            return image, gene_sums(tile, image)

        parts = []
        back = np.zeros(probe.shape, np.float32)
        for image, part in raised.map(multiply):
            parts.append(image)
            back += part
        images = np.vstack(parts).astype(float)
        # Rounding leaves a trace of the basis in the images, which the large means would magnify.
        return images, back - explained.T @ (self.basis.T @ images)


def _thin_svd(tall: Floats) -> tuple[Floats, Floats, Floats]:
    """U, s and V from the small Gram matrix. Axes at the level of rounding get a floor on s, and so fade."""
    squares, vectors = np.linalg.eigh(tall.T @ tall)
    strength = np.sqrt(np.maximum(squares[::-1], 1e-13 * squares[-1] + 1e-24))
    return tall @ (vectors[:, ::-1] / strength), strength, vectors[:, ::-1]
