"""A program's anchors: genes that follow it and no other, and whose weighted sum measures it.

The anchors of two programs are different genes, so their noise is independent, and what their sums
share is the programs' own correlation.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.cached import cached_property
from genewinnow.programs import calibration
from genewinnow.running.threads import parallel_map, spans

FEWEST_ANCHORS = 3
MOST_ANCHORS = 50
_ANCHOR_Z = 3.0
_CELLS_PER_PIECE = 4000
_ROWS_IN_CACHE = 64


@dataclass(frozen=True)
class Products:
    """Two genes' products summed over each half of the cells, and their `variance` in one cell, at least 1.

    Two rare genes that meet in one cell are well correlated, and that is no evidence: hence the variance.
    """

    halves: list[Floats]
    variance: Floats

    @classmethod
    def of(cls, values: Floats, half: Mask, inflation: float) -> Products:
        """From genes × cells. It goes in pieces, which spares a copy of the whole sample."""

        def of_piece(cells: Ints) -> tuple[Floats, Floats]:
            piece = values.take(cells, axis=1)
            plain = piece @ piece.T
            np.square(piece, out=piece)
            return plain, piece @ piece.T

        sides = [np.flatnonzero(half), np.flatnonzero(~half)]
        pieces = [
            (side, cells[span])
            for side, cells in enumerate(sides)
            for span in spans(len(cells), _CELLS_PER_PIECE)
        ]
        sums: dict[int, Floats] = {}  # of each half, and then of the squares
        for (side, _), parts in zip(pieces, parallel_map(of_piece, [own for _, own in pieces]), strict=True):
            for key, part in zip((side, 2), parts, strict=True):
                sums[key] = np.add(sums[key], part, out=sums[key]) if key in sums else part
        variance = sums[2]
        variance /= np.float32(len(half) * inflation)
        np.fill_diagonal(np.maximum(variance, 1, out=variance), 0)
        return cls([sums[0], sums[1]], variance)


@dataclass(frozen=True)
class Correlations:
    """Correlations of genes with a zero diagonal, and n times the variance of each.

    They are those of some `cells` of `values`, in which `factors` give each gene a mean square of one.
    """

    values: Floats  # genes × cells, weighted
    cells: Ints
    factors: Floats
    matrix: Floats
    variance: Floats
    n: float

    @classmethod
    def of(
        cls, values: Floats, cells: Ints, products: Floats, variance: Floats, size_noise: Floats, n: float
    ) -> Correlations:
        """The cells' summed `products` are overwritten."""
        factors = 1 / np.maximum(np.sqrt(np.diag(products) / np.float32(len(cells))), np.float32(1e-6))
        noise = size_noise.astype(np.float32)
        for genes in spans(len(products), _ROWS_IN_CACHE):
            rows = products[genes]
            rows *= np.outer(factors[genes] / np.float32(len(cells)), factors)
            rows -= (noise[genes] * np.array([1, -1], np.float32)) @ noise.T
        np.fill_diagonal(products, 0)
        return cls(values, cells, factors, products, variance, n)

    def sums(self, weights: sparse.csr_matrix) -> Floats:
        """Rows × cells: the weighted sums of the genes' values."""
        parts = weights.data * self.factors[weights.indices], weights.indices, weights.indptr
        sums = sparse.csr_matrix(parts, weights.shape) @ self.values
        return sums if len(self.cells) == sums.shape[1] else sums.take(self.cells, axis=1)


def deviance_z(z: Floats, n: float) -> Floats:
    """A sum's variance is a χ² over n, whose tail is heavier than the normal's. This z has the true tail."""
    excess = np.maximum(z, 0) * np.sqrt(2 / n)
    return np.sqrt(n * np.maximum(excess - np.log1p(excess), 0))


def search_cost(n_anchors: Ints | int, n_genes: int) -> Floats:
    """The z-score that picking the best set of this size reaches by chance, at most."""
    return np.sqrt(2 * (n_anchors * np.log(np.e * n_genes / n_anchors) + calibration.LUCK))


@dataclass(frozen=True)
class Anchors:
    """`weights` (genes × programs) make each score its program, of variance one, plus noise."""

    data: Correlations
    weights: Floats

    @classmethod
    def scaled(cls, data: Correlations, weights: Floats) -> Anchors:
        """Drop the columns that measure nothing, and scale the others, with most of their weight upward."""
        rough = cls(data, weights[:, np.count_nonzero(weights, axis=0) >= FEWEST_ANCHORS].astype(np.float32))
        signal = np.diag(rough._between) / (1 - (rough.shares**2).sum(axis=0))
        sign = np.where((rough.weights * np.abs(rough.weights)).sum(axis=0) < 0, -1, 1)
        kept = signal > 1e-9
        return cls(data, (rough.weights[:, kept] * sign[kept] / np.sqrt(signal[kept])).astype(np.float32))

    def only(self, programs: Ints) -> Anchors:
        return Anchors(self.data, self.weights[:, programs])

    @property
    def count(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def genes(self) -> Ints:
        return np.flatnonzero(self.weights.any(axis=1))

    @cached_property
    def shares(self) -> Floats:
        """Each anchor's part in its score's signal."""
        return self.weights**2 / self._noise

    @cached_property
    def _noise(self) -> Floats:
        return (self.weights**2).sum(axis=0)

    @cached_property
    def _sparse(self) -> sparse.csr_matrix:
        """Programs × genes. A product with it reads each anchor's row once, and copies none."""
        program, gene = np.nonzero(self.weights.T)
        starts = np.searchsorted(program, np.arange(self.count + 1))
        return sparse.csr_matrix((self.weights[gene, program], gene, starts), self.weights.shape[::-1])

    @cached_property
    def _products(self) -> Floats:
        return (self._sparse @ self.data.matrix).T

    @cached_property
    def _between(self) -> Floats:
        return self.weights[self.genes].T @ self._products[self.genes]

    @cached_property
    def _pair_variance(self) -> Floats:
        return (self._sparse.power(2) @ self.data.variance).T

    @cached_property
    def correlation(self) -> Floats:
        """Between the programs themselves, free of their scores' noise."""
        correlation = np.clip(self._between.astype(float), -1, 1)
        np.fill_diagonal(correlation, 1)
        return correlation

    @cached_property
    def score_variance(self) -> Floats:
        return np.diag(self._between) + self._noise

    @cached_property
    def covariances(self) -> Floats:
        """Of each gene with each program, measured without the gene itself."""
        return self._products / np.maximum(1 - self.shares, 0.05)

    @cached_property
    def scores(self) -> Floats:
        """Programs × cells."""
        return self.data.sums(self._sparse)

    @cached_property
    def z(self) -> Floats:
        rest = np.maximum(1 - self.shares, 0.05)
        return self.covariances * np.sqrt(self.data.n / (1 + self._pair_variance / rest**2))

    @cached_property
    def evidence(self) -> Floats:
        """The z-score of the anchors' correlations with one another, over what a search finds by chance."""
        variance = 2 * (self.weights**2 * self._pair_variance).sum(axis=0) / self.data.n
        cost = search_cost(np.count_nonzero(self.weights, axis=0), len(self.weights))
        return deviance_z(np.diag(self._between) / np.sqrt(variance), self.data.n) / cost

    @cached_property
    def followers(self) -> Ints:
        """How many genes follow each program more than any other."""
        size = np.abs(self.z)
        return np.bincount(size.argmax(axis=1)[size.max(axis=1) > _ANCHOR_Z], minlength=self.count)

    def chosen_again(self) -> Floats:
        """New weights: each gene goes to the program that it follows best, unless it also follows another."""
        rows = np.arange(len(self.weights))
        best = np.abs(self.covariances / np.sqrt(np.maximum(self.score_variance, 1))).argmax(axis=1)
        loading = self.covariances[rows, best]
        z = np.abs(self.z[rows, best])
        overlap = self.correlation[best]
        noise = np.maximum(self.score_variance - 1, 0)
        variance = np.maximum(1 - overlap**2 + noise + overlap**2 * noise[best, None], 1e-3)
        second = (
            np.sign(loading)[:, None] * (self.covariances - overlap * loading[:, None]) / np.sqrt(variance)
        )
        allowed = np.maximum(
            3 / np.sqrt(self.data.n), calibration.MOST_SECOND * np.abs(loading) / np.sqrt(1 + noise[best])
        )
        is_anchor = (z > _ANCHOR_Z) & (second.max(axis=1) < allowed)
        weights = np.zeros_like(self.weights)
        weights[rows, best] = loading * is_anchor
        return strongest(weights, MOST_ANCHORS)


def strongest(weights: Floats, most: int) -> Floats:
    """Keep the largest weights of each column."""
    if len(weights) <= most:
        return weights
    size = np.abs(weights)
    return weights * (size > np.partition(size, -most - 1, axis=0)[-most - 1])


def floored(correlation: Floats, least: float) -> Floats:
    """A correlation matrix with no eigenvalue below `least`, as estimates need not be positive definite."""
    values, vectors = np.linalg.eigh(correlation)
    return (vectors * np.maximum(values, least)) @ vectors.T
