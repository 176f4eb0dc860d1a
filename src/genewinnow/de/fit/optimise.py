"""Minimising Σ(exp η − Aη) + penalty × (‖X‖² + ‖Y‖² + ‖Z‖²), with η = XYᵀ + CZᵀ."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.cached import cached_property
from genewinnow.de.fit.gradient import loss_and_gradients
from genewinnow.de.fit.lbfgs import Point, descend
from genewinnow.de.fit.model import Factors
from genewinnow.de.fit.tiles import CountTiles
from genewinnow.de.settings import FitSettings
from genewinnow.running.progress import step

USUAL_TOLERANCE = 2e-5
_WINDOW = 4  # single steps can be short, so progress is judged over several
_LEAST_GAIN = 0.1  # in log likelihood per parameter, of which noise alone offers 0.5
_RENEWAL = 5  # steps that share the genes' curvatures, which take a pass over the counts
_PRIOR_COUNT = 3.0
_EXTREMES = 128
_LARGEST_RISE = 0.5

_Map = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Convergence:
    """The objective per cell and gene after each iteration, and whether it met the tolerance."""

    objective: Floats
    converged: bool


def optimise(
    tiles: CountTiles, covariates: Floats, factors: Factors, settings: FitSettings
) -> tuple[Factors, Convergence]:
    """Descend on X, Y and Z together."""
    problem = _Problem(tiles, covariates.astype(np.float32), factors.rank, settings.penalty)
    point = problem.evaluate(problem.pack(factors))
    size = tiles.shape[0] * tiles.shape[1]
    trace = [point.value / size]
    converged = True
    with step("Fitting the model") as advance:
        for point in islice(descend(problem.evaluate, point), settings.max_iterations):  # noqa: B020
            advance()
            trace.append(point.value / size)
            if _has_settled(trace, settings.tolerance, len(point.position) / size):
                break
        else:
            converged = len(trace) <= settings.max_iterations
    scores, genes = problem.unpack(point.position)
    fitted = Factors(scores, genes[:, : factors.rank].copy(), genes[:, factors.rank :].copy())
    return fitted, Convergence(np.array(trace), converged)


def _has_settled(trace: list[float], tolerance: float | None, parameters_per_count: float) -> bool:
    """Whether the fall is within the tolerance; or if none is given, has come down to fitting noise."""
    if len(trace) <= _WINDOW:
        return False
    if tolerance is None and (trace[-3] - trace[-1]) / 2 < _LEAST_GAIN * parameters_per_count:
        return True
    return (trace[-1 - _WINDOW] - trace[-1]) / _WINDOW < (tolerance or USUAL_TOLERANCE) * max(
        1, abs(trace[-1])
    )


def _join(cells: Floats, genes: Floats) -> Floats:
    return np.concatenate([cells.ravel(), genes.ravel()])


class _Problem:
    """The objective as a function of one vector: X, then [Y Z]."""

    def __init__(self, tiles: CountTiles, covariates: Floats, rank: int, penalty: float) -> None:
        self.tiles = tiles
        self.covariates = covariates
        self.rank = rank
        self.penalty = penalty
        self._n_evaluations = 0

    def pack(self, factors: Factors) -> Floats:
        return _join(factors.scores, np.hstack([factors.loadings, factors.coefficients]))

    def unpack(self, position: Floats) -> tuple[Floats, Floats]:
        n_cells, n_genes = self.tiles.shape
        scores, genes = np.split(position, [n_cells * self.rank])
        return scores.reshape(n_cells, -1), genes.reshape(n_genes, -1)

    def evaluate(self, position: Floats) -> Point:
        scores, genes = self.unpack(position)
        cells = np.hstack([scores, self.covariates])
        with np.errstate(over="ignore", invalid="ignore"):  # a step too long is refused by its value
            loss, by_cell, by_gene = loss_and_gradients(self.tiles, cells, genes)
            gradient = _join(by_cell[:, : self.rank], by_gene) + np.float32(2 * self.penalty) * position
        value = loss + self.penalty * float(position @ position)
        loadings = np.ascontiguousarray(genes[:, : self.rank])
        return Point(position, value, gradient, *self._preconditioner(cells, loadings))

    def _preconditioner(self, cells: Floats, loadings: Floats) -> tuple[_Map, _Map]:
        cell_totals = self.tiles.cell_totals
        gene_totals = self.tiles.gene_totals
        of_cells = _RowHessians(loadings, gene_totals, cell_totals, 2 * self.penalty)
        of_genes = _RowHessians(cells, cell_totals, gene_totals, 2 * self.penalty, self.tiles.gene_sums)
        if self._n_evaluations % _RENEWAL == 0:
            self._solve_genes = of_genes.solve
        self._n_evaluations += 1

        def on_both(for_cells: _Map, for_genes: _Map) -> _Map:
            def apply(vector: Floats) -> Floats:
                by_cell, by_gene = self.unpack(vector)
                return _join(for_cells(by_cell), for_genes(by_gene))

            return apply

        return on_both(of_cells.solve, self._solve_genes), on_both(of_cells.limit, of_genes.limit)


@dataclass(frozen=True)
class _RowHessians:
    """Every cell's (or gene's) Hessian as if the means were cell total × gene share.

    That is its own total × M + ridge, where M is the weighted second moment of the `others`.
    With `sums`, which multiplies by the counts, each row has its own moment along each axis of M. A gene
    that marks a few outlying cells is far more curved than its total shows.
    """

    others: Floats
    weights: Floats
    totals: Floats
    ridge: float
    sums: _Map | None = None

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        weights = self.weights + 1e-6
        weighted = self.others * np.sqrt(weights / weights.sum())[:, None]
        values, vectors = np.linalg.eigh(weighted.T @ weighted)
        return np.maximum(values, 1e-9).astype(np.float32), vectors.astype(np.float32)

    @cached_property
    def _curvatures(self) -> Floats:
        values, vectors = self._spectrum
        totals = self.totals.astype(np.float32)[:, None]
        moments = values
        if self.sums is not None:
            moments = (self.sums((self.others @ vectors) ** 2) + _PRIOR_COUNT * values) / (
                totals + _PRIOR_COUNT
            )
        return (totals + 1) * moments + np.float32(self.ridge)

    def solve(self, rows: Floats) -> Floats:
        vectors = self._spectrum[1]
        return (rows @ vectors / self._curvatures) @ vectors.T

    def limit(self, steps: Floats) -> Floats:
        """Shorten each row's step until η rises little at the most extreme others, where exp overshoots."""
        values, vectors = self._spectrum
        leverage = (self.others @ vectors) ** 2 @ (1 / values)
        extreme = self.others[np.argsort(leverage)[-_EXTREMES:]]
        rise = (extreme @ steps.T).max(axis=0)
        return steps * (_LARGEST_RISE / np.maximum(rise, _LARGEST_RISE))[:, None]
