"""The fitted model, and the covariates that it is fitted with."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.design.layout import CellCovariates

# The places of the first two covariates.
INTERCEPT = 0
DEPTH = 1
_ALL = slice(None)


@dataclass(frozen=True)
class Factors:
    """X (cells × rank), Y (genes × rank) and Z (genes × covariates)."""

    scores: Floats
    loadings: Floats
    coefficients: Floats

    @property
    def rank(self) -> int:
        return self.scores.shape[1]

    def of(self, cells: slice | Ints = _ALL, genes: slice | Ints = _ALL) -> Factors:
        """The part for some cells and genes."""
        return Factors(self.scores[cells], self.loadings[genes], self.coefficients[genes])


@dataclass(frozen=True)
class ScoredCells:
    """Some cells' scores and total counts, and their counts times the scores, summed: genes × rank."""

    scores: Floats
    depth: Floats
    products: Floats

    @classmethod
    def joined(cls, parts: Iterable[ScoredCells]) -> ScoredCells:
        scores = []
        depths = []
        products = np.zeros(1)
        for part in parts:
            scores.append(part.scores)
            depths.append(part.depth)
            products = products + part.products
        return cls(np.vstack(scores), np.concatenate(depths), products)


def reparameterise(factors: Factors, covariates: CellCovariates) -> Factors:
    """Make the fit identifiable without changing its means.

    The part of X that the covariates explain moves into Z, batches excepted. X and Y are then
    rotated and scaled to equal, diagonal covariances, strongest axis first.
    """
    scores = factors.scores.astype(float)
    loadings = factors.loadings.astype(float)
    taking_part = ~covariates.is_batch
    columns = covariates.values[:, taking_part].astype(float)
    explained = np.linalg.lstsq(columns, scores, rcond=None)[0]
    coefficients = factors.coefficients.copy()
    coefficients[:, taking_part] += loadings @ explained.T
    cell_basis, cell_root = np.linalg.qr(scores - columns @ explained)
    gene_basis, gene_root = np.linalg.qr(loadings)
    left, strength, right = np.linalg.svd(cell_root @ gene_root.T)
    balance = (len(scores) / len(loadings)) ** 0.25
    scores = cell_basis @ left * np.sqrt(strength) * balance
    loadings = gene_basis @ right.T * np.sqrt(strength) / balance
    sign = np.where((loadings**3).sum(axis=0) < 0, -1, 1)
    return replace(
        factors,
        scores=(scores * sign).astype(np.float32),
        loadings=(loadings * sign).astype(np.float32),
        coefficients=coefficients,
    )
