"""Minimising Σ(exp η − Aη) + penalty × (‖X‖² + ‖Y‖² + ‖Z‖²), with η = XYᵀ + CZᵀ."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy import sparse

from genewinnow.arrays import Floats
from genewinnow.de.fit.gradient import from_runs, in_runs, loss_and_gradients
from genewinnow.de.fit.lbfgs import Point, descend
from genewinnow.de.fit.model import Factors
from genewinnow.de.fit.tiles import CountTiles
from genewinnow.de.settings import FitSettings
from genewinnow.running.progress import step

_WINDOW = 4  # single steps can be short, so progress is judged over several
_EXTREMES = 128
_LARGEST_RISE = 0.5

_Map = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Convergence:
    """The objective per cell and gene after each iteration, and whether it met the tolerance."""

    objective: Floats
    converged: bool


def optimise(
    tiles: CountTiles,
    covariates: Floats,
    factors: Factors,
    settings: FitSettings,
    *,
    hold_genes: bool = False,
) -> tuple[Factors, Convergence]:
    """Descend on X, Y and Z together, or on X alone with `hold_genes`."""
    problem = _Problem(tiles, covariates.astype(np.float32), factors, settings.penalty, hold_genes)
    point = problem.evaluate(problem.pack(factors))
    size = tiles.shape[0] * tiles.shape[1]
    trace = [point.value / size]
    converged = True
    with step("Fitting the model") as advance:
        for point in islice(descend(problem.evaluate, point), settings.max_iterations):  # noqa: B020
            advance()
            trace.append(point.value / size)
            fall = (trace[-1 - _WINDOW] - trace[-1]) / _WINDOW if len(trace) > _WINDOW else np.inf
            if fall < settings.tolerance * max(1, abs(trace[-1])):
                break
        else:
            converged = len(trace) <= settings.max_iterations
    scores, genes = problem.unpack(point.position)
    fitted = Factors(scores, genes[:, : factors.rank].copy(), genes[:, factors.rank :].copy())
    return fitted, Convergence(np.array(trace), converged)


class _Problem:
    """The objective as a function of one vector: X, then [Y Z] unless the genes are held."""

    def __init__(
        self, tiles: CountTiles, covariates: Floats, factors: Factors, penalty: float, hold_genes: bool
    ) -> None:
        self.tiles = tiles
        self.covariates = covariates
        self.penalty = penalty
        self.hold_genes = hold_genes
        self.rank = factors.rank
        self.first_genes = np.hstack([factors.loadings, factors.coefficients])

    def pack(self, factors: Factors) -> Floats:
        return self._join(factors.scores, self.first_genes)

    def _join(self, cells: Floats, genes: Floats) -> Floats:
        return np.concatenate([cells.ravel()] if self.hold_genes else [cells.ravel(), genes.ravel()])

    def unpack(self, position: Floats) -> tuple[Floats, Floats]:
        split = self.tiles.shape[0] * self.rank
        genes = self.first_genes if self.hold_genes else position[split:].reshape(self.first_genes.shape)
        return position[:split].reshape(-1, self.rank), genes

    def evaluate(self, position: Floats) -> Point:
        scores, genes = self.unpack(position)
        cells = np.hstack([scores, self.covariates])
        loadings = np.ascontiguousarray(genes[:, : self.rank])
        by_cell = np.empty_like(scores)
        runs = in_runs(genes)

        def on_tile(tile: sparse.csr_matrix, rows: slice) -> tuple[float, Floats]:
            loss, of_cells, of_genes = loss_and_gradients(tile, cells[rows], runs)
            by_cell[rows] = of_cells[:, : self.rank]
            return loss, of_genes

        value = self.penalty * float(position @ position)
        by_gene = np.zeros_like(runs)
        with np.errstate(over="ignore", invalid="ignore"):  # a step too long is refused by its value
            for loss, of_genes in self.tiles.map(on_tile):
                value += loss
                by_gene += of_genes
            gradient = self._join(by_cell, from_runs(by_gene, genes.shape))
            gradient += np.float32(2 * self.penalty) * position
        return Point(position, value, gradient, *self._preconditioner(cells, loadings))

    def _preconditioner(self, cells: Floats, loadings: Floats) -> tuple[_Map, _Map]:
        cell_totals = self.tiles.cell_totals
        gene_totals = self.tiles.gene_totals
        of_cells = _RowHessians(loadings, gene_totals, cell_totals, 2 * self.penalty)
        of_genes = _RowHessians(cells, cell_totals, gene_totals, 2 * self.penalty)

        def on_both(for_cells: _Map, for_genes: _Map) -> _Map:
            def apply(vector: Floats) -> Floats:
                by_cell, by_gene = self.unpack(vector)
                return self._join(for_cells(by_cell), by_gene if self.hold_genes else for_genes(by_gene))

            return apply

        return on_both(of_cells.solve, of_genes.solve), on_both(of_cells.limit, of_genes.limit)


@dataclass(frozen=True)
class _RowHessians:
    """Every cell's (or gene's) Hessian as if the means were cell total × gene share.

    That is its own total × M + ridge, where M is the weighted second moment of the `others`.
    """

    others: Floats
    weights: Floats
    totals: Floats
    ridge: float

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        weights = self.weights + 1e-6
        weighted = self.others * np.sqrt(weights / weights.sum())[:, None]
        values, vectors = np.linalg.eigh(weighted.T @ weighted)
        return np.maximum(values, 1e-9).astype(np.float32), vectors.astype(np.float32)

    def solve(self, rows: Floats) -> Floats:
        values, vectors = self._spectrum
        scale = np.outer(self.totals.astype(np.float32) + 1, values) + np.float32(self.ridge)
        return (rows @ vectors / scale) @ vectors.T

    def limit(self, steps: Floats) -> Floats:
        """Shorten each row's step until η rises little at the most extreme others, where exp overshoots."""
        values, vectors = self._spectrum
        leverage = (self.others @ vectors) ** 2 @ (1 / values)
        extreme = self.others[np.argsort(leverage)[-_EXTREMES:]]
        rise = (extreme @ steps.T).max(axis=0)
        return steps * (_LARGEST_RISE / np.maximum(rise, _LARGEST_RISE))[:, None]
