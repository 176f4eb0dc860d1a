"""A starting point and a rank, from the leading axes of the counts' residuals."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.de.fit.model import DEPTH, INTERCEPT, Factors
from genewinnow.de.fit.tiles import CountTiles
from genewinnow.de.settings import FitSettings
from genewinnow.design.layout import CellCovariates
from genewinnow.running.progress import step
from genewinnow.running.threads import parallel_map, spans
from genewinnow.stats.donor_model.shared_axes import noise_edge

_OFFSET = 1.0  # the count at which residuals turn from linear to logarithmic
_SPARE_AXES = 10
_POWER_STEPS = 3
_EDGE_MARGIN = 1.02
_FULL_RISE = 2.0  # of a log mean; beyond it, a rise counts logarithmically
_VALUES_IN_CACHE = 100_000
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
    damping = _damping(np.hstack([scores, covariates.values]), np.hstack([loadings, coefficients]))
    loadings = loadings * damping
    coefficients = coefficients * damping
    coefficients[:, INTERCEPT] += np.log(share)
    coefficients[:, DEPTH] += 1
    parts = (scores * balance, loadings / balance, coefficients)
    return Factors(*(part.astype(np.float32) for part in parts))


def _damping(cells: Floats, genes: Floats) -> Floats:
    """A factor for each gene that bounds its rise: what is linear in counts overshoots as a logarithm."""
    cells = np.ascontiguousarray(cells.T, np.float32)
    genes = genes.astype(np.float32)
    runs = spans(len(genes), max(_VALUES_IN_CACHE // cells.shape[1], 16))

    def highest(some: slice) -> Floats:
        return np.concatenate([(genes[run] @ cells).max(axis=1) for run in runs[some]])

    rise = np.concatenate(list(parallel_map(highest, spans(len(runs), 32))))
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
            raised = replace(self.tiles, values=np.zeros(len(self.tiles.values), np.float32))
            list(self.tiles.map(lambda starts, rows: self._raise(starts, rows, raised.values)))
            explained = raised.gene_sums(self.basis).T.astype(float)
            back: Floats = np.random.default_rng(seed).standard_normal((min(count, n_genes), n_genes)).T
            for _ in range(_POWER_STEPS):
                advance()
                images, back = self._there_and_back(raised, _thin_svd(back)[0], explained)
        span, scale, turn = _thin_svd(images)
        genes, strength, cells = _thin_svd(back @ turn / np.maximum(scale, 1e-5 * scale[0]))
        variance = np.maximum(raised.gene_powers(2) - (explained**2).sum(axis=0), 1e-6) / n_cells
        of_means = np.outer(self.root_depth.astype(float) @ self.basis, self.root_share)
        return span @ cells, genes * strength, explained - of_means, variance

    def _raise(self, starts: Ints, rows: slice, into: Floats) -> None:
        """√μ plus the residual, which is Pearson's for small counts and √μ log(A/μ) for large ones.

        μ is depth × share. A count of zero has the residual −√μ.
        """
        held = slice(starts[0], starts[-2])
        root_mean = np.repeat(self.root_share, np.diff(starts[:-1]))
        root_mean *= self.root_depth[rows].take(self.tiles.cells[held])
        padded = root_mean**2 + np.float32(_OFFSET)
        ratio = (self.tiles.values[held] + np.float32(_OFFSET)) / padded
        into[held] = np.log(ratio) * padded / root_mean + root_mean

    def _there_and_back(self, raised: CountTiles, probe: Floats, explained: Floats) -> tuple[Floats, Floats]:
        images = raised.cell_sums(probe) - self.basis @ (explained @ probe)
        # Rounding leaves a trace of the basis in the images, which the large means would magnify.
        return images, raised.gene_sums(images) - explained.T @ (self.basis.T @ images)


def _thin_svd(tall: Floats) -> tuple[Floats, Floats, Floats]:
    """U, s and V from the small Gram matrix. Axes at the level of rounding get a floor on s, and so fade."""
    squares, vectors = np.linalg.eigh(tall.T @ tall)
    strength = np.sqrt(np.maximum(squares[::-1], 1e-13 * squares[-1] + 1e-24))
    return tall @ (vectors[:, ::-1] / strength), strength, vectors[:, ::-1]
