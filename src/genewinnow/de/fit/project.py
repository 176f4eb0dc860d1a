"""Scoring further cells with the genes' parameters held.

A cell's counts enter its loss only through their sum times the loadings. What remains is the sum of its
means over all genes, a smooth function that a small table of genes gives well for all but outlying cells.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from genewinnow.arrays import Floats, Ints, aligned_zeros, kernel
from genewinnow.de.fit.model import Factors, ScoredCells
from genewinnow.de.fit.tiles import column_product, row_product
from genewinnow.elementary import exp32

_EXACT_GENES = 1024
_STAND_INS = 512
_GENES_PER_RUN = 384  # of a table: so few that they stay in the fastest cache
_MOST_DOUBT = 5.0  # keeps 99% of real cells within about 2 of their best log likelihood
_LEAST_GAIN = 0.01  # of a cell's log likelihood in one step
_SHORTEST_CUT = 0.2
_MOST_STEPS = 100
_NO_COUNTS = -50.0  # as a log mean


@dataclass(frozen=True)
class Projection:
    """The genes as two tables, of their parameters and, last, their log means at the `centre` of [X C].

    In the `small` one, stand-ins replace the genes that matter least. These have `rest_share` of the counts,
    and parameters with the covariance `rest_spread`. `information` is the scores' Hessian for one count.
    """

    whole: Floats
    small: Floats
    rest_share: float
    rest_spread: Floats
    centre: Floats
    information: Floats
    penalty: float

    @classmethod
    def of(cls, fitted: Factors, covariates: Floats, penalty: float) -> Projection:
        """`covariates` are those of the fitted cells."""
        cells = np.hstack([fitted.scores, covariates], dtype=float)
        genes = np.hstack([fitted.loadings, fitted.coefficients], dtype=float)
        centre = cells.mean(axis=0)
        level = genes @ centre
        share = special.softmax(level)
        information = (fitted.loadings.T * share) @ fitted.loadings
        whole = _table(genes, level)
        if len(genes) <= _EXACT_GENES + _STAND_INS:
            return cls(whole, whole, 0, np.eye(len(centre)), centre, information, penalty)
        apart = genes - share @ genes
        variance = ((apart @ np.cov(cells.T, bias=True)) * apart).sum(axis=1)
        # Stand-ins first fail in the third moment of η, which a gene adds to by its mean count and spread.
        order = np.argsort(level + variance / 2 + 1.5 * np.log(variance + 1e-12))
        rest, exact = np.split(order, [-_EXACT_GENES])
        stand_ins = _stand_ins(genes[rest], special.softmax(level[rest]))
        of_stand_ins = np.full(_STAND_INS, special.logsumexp(level[rest]) - np.log(_STAND_INS))
        small = _table(np.vstack([genes[exact], stand_ins]), np.append(level[exact], of_stand_ins))
        return cls(whole, small, share[rest].sum(), np.cov(stand_ins.T), centre, information, penalty)

    def score(self, counts: sparse.csr_matrix, genes: Ints, covariates: Floats) -> ScoredCells:
        """`genes` are the fitted ones among the counts' columns."""
        rank = len(self.information)
        by_gene = np.zeros((counts.shape[1], rank + 1), np.float32)
        by_gene[genes, :rank] = self.whole[:, :rank].mT.reshape(-1, rank)[: len(genes)]
        by_gene[genes, rank] = 1
        both = row_product(counts, by_gene).astype(float)
        sums, totals = both[:, :rank], both[:, rank]
        centre = self.centre[:rank]
        scores = self._solve(self.small, np.tile(centre, (len(sums), 1)), sums, totals, covariates)
        apart = np.hstack([scores, covariates]) - self.centre
        variance = ((apart @ self.rest_spread) * apart).sum(axis=1)
        if (far := totals * self.rest_share * variance**3 > _MOST_DOUBT).any():
            first = np.where(variance[far, None] < 1, scores[far], centre)  # beyond, a score can be wild
            scores[far] = self._solve(self.whole, first, sums[far], totals[far], covariates[far])
        return ScoredCells(scores.astype(np.float32), totals, column_product(counts, scores)[genes])

    def _solve(
        self, table: Floats, scores: Floats, sums: Floats, totals: Floats, covariates: Floats
    ) -> Floats:
        """Move the scores by BFGS, each cell on its own, from its Hessian at the centre."""
        n_cells, rank = sums.shape
        means = aligned_zeros(_GENES_PER_RUN)

        def evaluate(cells: Ints, scores: Floats) -> tuple[Floats, Floats]:
            apart = np.hstack([scores, covariates[cells]]) - self.centre
            found = np.zeros((len(cells), rank + 1))
            _sum_means(np.ascontiguousarray(apart, np.float32), table, means, found)
            loss = found[:, rank] + (scores * (self.penalty * scores - sums[cells])).sum(axis=1)
            return loss, found[:, :rank] - sums[cells] + 2 * self.penalty * scores

        values, vectors = np.linalg.eigh(self.information)
        curvature = np.outer(totals, np.maximum(values, 0)) + 2 * self.penalty
        inverse = (vectors / curvature[:, None]) @ vectors.T
        length = np.ones(n_cells)
        cells = np.arange(n_cells)
        with np.errstate(all="ignore"):  # a step too long is refused by its value
            loss, gradient = evaluate(cells, scores)
            for _ in range(_MOST_STEPS):
                step = -(inverse @ gradient[..., None])[..., 0] * length[:, None]
                slope = (step * gradient).sum(axis=1)
                is_last = np.abs(slope) / 2 <= _LEAST_GAIN
                scores[cells[is_last]] += step[is_last]
                if not (going := np.isfinite(slope) & ~is_last).any():
                    break
                cells, step, slope, length = (each[going] for each in (cells, step, slope, length))
                loss, gradient, inverse = (each[going] for each in (loss, gradient, inverse))
                trial, of_trial = evaluate(cells, scores[cells] + step)
                fell = trial < loss
                parabola = slope / (2 * (slope + loss - trial))
                length = np.where(fell, 1, length * np.fmax(parabola, _SHORTEST_CUT))
                scores[cells[fell]] += step[fell]
                inverse[fell] = _updated(inverse[fell], step[fell], (of_trial - gradient)[fell])
                loss[fell] = trial[fell]
                gradient[fell] = of_trial[fell]
        return scores


def _updated(inverse: Floats, moved: Floats, turned: Floats) -> Floats:
    """The BFGS update of each cell's inverse Hessian. The loss is convex, but for rounding."""
    curvature = (moved * turned).sum(axis=1, keepdims=True)
    moved = np.where(curvature > 0, moved / curvature, 0)
    image = (inverse @ turned[..., None])[..., 0]
    other = moved * (curvature + (image * turned).sum(axis=1, keepdims=True)) / 2 - image
    half = moved[:, :, None] * other[:, None]
    return inverse + half + half.mT


def _table(genes: Floats, level: Floats) -> Floats:
    """Runs × columns × genes of a run, filled up with genes that have no counts."""
    rows = np.pad(np.column_stack([genes, level]), ((0, -len(genes) % _GENES_PER_RUN), (0, 0)))
    rows[len(genes) :, -1] = _NO_COUNTS
    table = aligned_zeros(len(rows) // _GENES_PER_RUN, rows.shape[1], _GENES_PER_RUN)
    table[:] = rows.reshape(len(table), _GENES_PER_RUN, -1).mT
    return table


def _stand_ins(genes: Floats, share: Floats) -> Floats:
    """Genes drawn by their share of the counts, and moved the least to the mean and covariance of all."""
    drawn = genes[np.searchsorted(np.cumsum(share), (np.arange(_STAND_INS) + 0.5) / _STAND_INS)]
    drawn -= drawn.mean(axis=0)
    mean = share @ genes
    values, vectors = np.linalg.eigh(((genes - mean).T * share) @ (genes - mean))
    root = vectors * np.sqrt(np.maximum(values, 0))
    left, _, right = np.linalg.svd(drawn @ root, full_matrices=False)
    return mean + np.sqrt(_STAND_INS) * left @ right @ root.T


@kernel
def _sum_means(cells: Floats, table: Floats, means: Floats, found: Floats) -> None:
    """Each cell's means times the loadings, summed over the table's genes, and last their plain sum."""
    last = table.shape[1] - 1
    rank = found.shape[1] - 1
    for run in range(len(table)):
        genes = table[run]
        for cell in range(len(cells)):
            for g in range(_GENES_PER_RUN):
                means[g] = genes[last, g]
            for k in range(last):
                value = cells[cell, k]
                for g in range(_GENES_PER_RUN):
                    means[g] += value * genes[k, g]
            total = np.float32(0)
            for g in range(_GENES_PER_RUN):
                means[g] = exp32(means[g])
                total += means[g]
            found[cell, rank] += total
            for k in range(rank):
                total = np.float32(0)
                for g in range(_GENES_PER_RUN):
                    total += means[g] * genes[k, g]
                found[cell, k] += total
