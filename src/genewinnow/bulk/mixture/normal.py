"""DeCovarT's normal model on the linear scale, and its ladder of solvers.

With x the cells of each type times the sample's scale, the bulk has mean μx and covariance
Σ x_j² Σ_B,j + φ Σ x_j Σ_W,j + D. Sorted populations have no Σ_W. D is Poisson noise plus a
constant coefficient of variation; that and φ are profiled out.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from genewinnow.arrays import Floats
from genewinnow.bulk.mixture.regression import invert_information
from genewinnow.bulk.reference.covariance import Covariances, LowRank, combine, mixing_weights
from genewinnow.bulk.settings import Solver
from genewinnow.cached import cached_property
from genewinnow.running.threads import parallel_map

_CELL_NUMBERS = (30.0, 1e2, 3e2, 1e3, 1e4, 1e6)
_NOISES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
_ROUNDS = 2
_STEPS = 6


@dataclass(frozen=True)
class Inverse:
    """The inverse of a low-rank covariance, by Woodbury's identity: diag(1/d) − `low` × `low`ᵀ."""

    covariance: LowRank

    @cached_property
    def _parts(self) -> tuple[Floats, Floats]:
        scaled = self.covariance.factors / self.covariance.diagonal[:, None]
        return scaled, np.linalg.cholesky(np.eye(scaled.shape[1]) + self.covariance.factors.T @ scaled)

    @cached_property
    def _low(self) -> Floats:
        scaled, root = self._parts
        return scaled @ np.linalg.inv(root).T

    @property
    def diagonal(self) -> Floats:
        return 1 / self.covariance.diagonal - (self._low**2).sum(axis=1)

    def dense(self) -> Floats:
        matrix = -self._low @ self._low.T
        matrix[np.diag_indices(len(matrix))] += 1 / self.covariance.diagonal
        return matrix

    def solve(self, values: Floats) -> Floats:
        return (values.T / self.covariance.diagonal).T - self._low @ (self._low.T @ values)

    def deviance(self, residuals: Floats) -> float:
        """−2 × the normal log density, but for its constant."""
        diagonal = self.covariance.diagonal
        plain = residuals @ (residuals / diagonal) + np.log(diagonal).sum()
        if not self.covariance.factors.size:
            return float(plain)
        scaled, root = self._parts
        shared = np.linalg.solve(root, residuals @ scaled)
        return float(plain - shared @ shared + 2 * np.log(np.diag(root)).sum())


@dataclass(frozen=True)
class NormalModel:
    """`mean` is genes × types. `n_cells` is the number of cells that went into the sample."""

    mean: Floats
    covariances: Covariances
    n_cells: float = 1e4
    noise: float = 0.03

    def covariance(self, cells: Floats, full: bool = True) -> LowRank:
        """The bulk's covariance, or without `full`, its diagonal."""
        return _total(self._sources(cells, full), self.mean @ cells, self.noise, self.n_cells)

    def _sources(self, cells: Floats, full: bool) -> tuple[LowRank, ...]:
        """The covariance between donors, and that within them for a sample of one cell."""
        between, within = mixing_weights(cells, cells.sum(), 1)
        both = (combine(self.covariances.between, between), combine(self.covariances.within, within))
        return both if full else tuple(LowRank(part.variances, part.factors[:, :0]) for part in both)

    def slopes(self, cells: Floats) -> list[LowRank]:
        """The covariance's derivative in each type's cells, with φ held."""
        by_fitted = 1 + 2 * self.noise * (self.mean @ cells)
        return [
            LowRank(slope.diagonal + by_fitted * mean, slope.factors)
            for slope, mean in zip(
                self.covariances.slopes(cells, cells.sum(), self.n_cells), self.mean.T, strict=True
            )
        ]

    def information(self, cells: Floats) -> Floats:
        """Fisher's information on the cells of each type."""
        return normal_information(self.mean, self.covariance(cells), self.slopes(cells))

    def score_of_covariance(self, cells: Floats, inverse: Inverse, residuals: Floats) -> Floats:
        """The part of the log likelihood's gradient that comes through the covariance."""
        solved = inverse.solve(residuals)
        by_diagonal = solved**2 - inverse.diagonal
        return (
            np.array(
                [
                    slope.diagonal @ by_diagonal
                    + ((slope.factors.T @ solved) ** 2).sum()
                    - (slope.factors * inverse.solve(slope.factors)).sum()
                    for slope in self.slopes(cells)
                ]
            )
            / 2
        )

    def profiled(self, bulk: Floats, cells: Floats, full: bool) -> NormalModel:
        """The model with the likeliest noise and number of cells, on their grids."""
        sources = self._sources(cells, full)
        fitted = self.mean @ cells

        @cache
        def deviance(point: tuple[float, float]) -> float:
            return Inverse(_total(sources, fitted, *point)).deviance(bulk - fitted)

        # Either can pass for the other, so each is tried alone before the likelier is refined.
        points = [(noise, _CELL_NUMBERS[-1]) for noise in _NOISES]
        noise, number = min(points + [(_NOISES[0], number) for number in _CELL_NUMBERS], key=deviance)
        points = [(other, number) for other in _NOISES] + [(noise, other) for other in _CELL_NUMBERS]
        noise, number = min(points, key=deviance)
        return replace(self, noise=noise, n_cells=number)


def _total(sources: tuple[LowRank, ...], fitted: Floats, noise: float, n_cells: float) -> LowRank:
    of_cells = combine(sources, np.array([1, 1 / n_cells]))
    return LowRank(of_cells.diagonal + fitted + noise * fitted**2 + 1e-9, of_cells.factors)


def normal_information(mean: Floats, covariance: LowRank, slopes: list[LowRank]) -> Floats:
    """Fisher's information: μ_aᵀ Σ⁻¹ μ_b + ½ tr(Σ⁻¹ Σ_a Σ⁻¹ Σ_b)."""
    inverse = Inverse(covariance)
    precision = inverse.dense()
    diagonals = np.column_stack([slope.diagonal for slope in slopes])
    factors = np.hstack([slope.factors for slope in slopes])
    owner = np.repeat(np.eye(len(slopes)), [slope.factors.shape[1] for slope in slopes], axis=0)
    solved = inverse.solve(factors)
    mixed = diagonals.T @ solved**2 @ owner
    traces = (
        diagonals.T @ precision**2 @ diagonals + mixed + mixed.T + owner.T @ (factors.T @ solved) ** 2 @ owner
    )
    return mean.T @ precision @ mean + traces / 2


def fit_normal(model: NormalModel, bulk: Floats, solver: Solver) -> tuple[Floats, Floats, Floats]:
    """One sample's cells, their covariance, and the matrix that turns a change in the bulk into theirs."""
    from scipy.optimize import nnls  # slow to import, and the default solver does without

    full = not solver.is_diagonal
    cells: Floats = np.full(model.mean.shape[1], bulk.sum() / model.mean.sum())
    weighed_at = cells
    for step in range(_ROUNDS * _STEPS):
        if step % _STEPS == 2:
            model = model.profiled(bulk, cells, full)
        if solver.reweighs:
            weighed_at = (cells + weighed_at) / 2
        inverse = Inverse(model.covariance(weighed_at, full))
        solved = inverse.solve(model.mean)
        information: Floats = model.mean.T @ solved
        target = solved.T @ bulk
        if solver.learns_from_covariance and step >= _STEPS:
            # Fisher scoring from the point weighed at, with the covariance's own information.
            residuals = bulk - model.mean @ weighed_at
            whole = model.information(weighed_at)
            target = solved.T @ residuals + model.score_of_covariance(weighed_at, inverse, residuals)
            target = target + whole @ weighed_at
            information = whole
        root = np.linalg.cholesky(information + np.diag(1e-9 * np.diag(information)))
        cells = nnls(root.T, np.linalg.solve(root, target))[0]
        cells = cells if cells.any() else weighed_at
    covariance = invert_information(information, cells)
    influence = covariance @ solved.T
    if solver.has_sandwich_errors:
        truer = model.covariance(cells)
        covariance = influence * truer.diagonal @ influence.T
        covariance += (influence @ truer.factors) @ (influence @ truer.factors).T
    return cells, covariance, influence


def fit_samples_normally(
    covariances: Covariances, shares: Floats, mean: Floats, bulk: Floats, solver: Solver
) -> tuple[Floats, ...]:
    """Each sample's amounts, covariance and transfer. `covariances` are in the corrected units."""
    model = NormalModel(shares * mean[:, None], covariances)

    def fit(sample: Floats) -> tuple[Floats, Floats, Floats]:
        amounts, covariance, influence = fit_normal(model, sample, solver)
        return amounts, covariance, influence @ (shares * (model.mean @ amounts)[:, None])

    return tuple(map(np.array, zip(*parallel_map(fit, bulk.T), strict=True)))
