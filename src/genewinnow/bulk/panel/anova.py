"""Tests and effect sizes from the residuals' sums, and scores of how specific a gene is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from genewinnow.arrays import Floats
from genewinnow.bulk.panel.residuals import ResidualSums
from genewinnow.cached import cached_property
from genewinnow.errors import InputError, option

Tested = tuple[Floats, Floats]  # each gene's statistic and p-value


def without_types(n_types: int, n_columns: int) -> Floats:
    """The matrix that turns the design into the reduced one, with an intercept in place of the types."""
    return np.column_stack([np.arange(n_columns) < n_types, np.eye(n_columns)[:, n_types:]])


@dataclass(frozen=True)
class Anova:
    """The split of each gene's residuals between and within types, after the covariates."""

    sums: ResidualSums

    @property
    def n_cells(self) -> Floats:
        return np.diag(self.sums.gram)[: len(self.sums.squares)]

    @cached_property
    def _fits(self) -> tuple[Floats, Floats, int, int]:
        """The squares that the full and the reduced design explain, and their ranks."""
        explained = []
        ranks = []
        for turn in (np.eye(len(self.sums.gram)), without_types(len(self.n_cells), len(self.sums.gram))):
            values, vectors = np.linalg.eigh(turn.T @ self.sums.gram @ turn)
            keep = values > 1e-10 * values[-1]
            explained.append(
                (((turn @ vectors[:, keep] / np.sqrt(values[keep])).T @ self.sums.projections) ** 2).sum(0)
            )
            ranks.append(int(keep.sum()))
        if ranks[0] - ranks[1] < len(self.n_cells) - 1:
            raise InputError(
                "The batches or covariates are confounded with the cell types: some types share no batch "
                "with the others, so adjusting would remove what tells them apart. "
                f"Leave out {option('batch')} or {option('covariates')}."
            )
        return explained[0], explained[1], ranks[0], ranks[1]

    @property
    def between(self) -> Floats:
        return np.maximum(self._fits[0] - self._fits[1], 0)

    @property
    def within(self) -> Floats:
        return np.maximum(self.sums.squares.sum(axis=0) - self._fits[0], 1e-12)

    @cached_property
    def _type_moments(self) -> tuple[Floats, Floats]:
        """Each type's mean residual at equal covariates, and its variance; types × genes."""
        count = self.n_cells[:, None]
        means = (np.linalg.pinv(self.sums.gram, 1e-10, hermitian=True) @ self.sums.projections)[: len(count)]
        squares = np.maximum(self.sums.squares - self.sums.projections[: len(count)] ** 2 / count, 1e-12)
        return means, squares * (self.within / squares.sum(axis=0)) / (count - 1)

    def equal_type_squares(self) -> tuple[Floats, Floats]:
        """The mean squares between and within types, with every type counting alike."""
        means, variances = self._type_moments
        return means.var(axis=0), variances.mean(axis=0)

    @property
    def _df(self) -> tuple[int, float]:
        return len(self.n_cells) - 1, self.n_cells.sum() - self._fits[2]

    @property
    def f_statistic(self) -> Floats:
        return self.between / self._df[0] / (self.within / self._df[1])

    def f_test(self) -> Tested:
        """The quasi-likelihood F."""
        return self.f_statistic, special.fdtrc(*self._df, self.f_statistic)

    def welch_test(self) -> Tested:
        """Welch's one-way test, which lets each type have its own variance."""
        (means, variances) = self._type_moments
        count = self.n_cells[:, None]
        n_types = len(self.n_cells)
        weights = count / variances
        shares = weights / weights.sum(axis=0)
        spread = (weights * (means - (shares * means).sum(axis=0)) ** 2).sum(axis=0) / (n_types - 1)
        unsure = ((1 - shares) ** 2 / (count - 1)).sum(axis=0) / (n_types**2 - 1)
        statistic = spread / (1 + 2 * (n_types - 2) * unsure)
        return statistic, special.fdtrc(n_types - 1, 1 / (3 * unsure), statistic)


def deviance_pvalue(totals: Floats, overdispersion: Floats) -> Floats:
    """The Poisson deviance of the types' totals (types × genes), scaled by the cells' overdispersion.

    One count in a rare type can make any F large. It cannot make this small, so it backs up the F.
    """
    expected = np.outer(totals.sum(axis=1), totals.sum(axis=0)) / totals.sum()
    deviance = 2 * special.xlogy(totals, totals / np.maximum(expected, 1e-300)).sum(axis=0)
    return special.chdtrc(len(totals) - 1, np.maximum(deviance, 0) / overdispersion)


def specificity(means: Floats) -> tuple[Floats, Floats]:
    """The entropy and Gini coefficient of each gene's shares among the types, each scaled to 0–1."""
    n_types = means.shape[1]
    shares = np.sort(means / means.sum(axis=1, keepdims=True), axis=1)
    gini = shares @ (2 * np.arange(1, n_types + 1) - n_types - 1) / (n_types - 1)
    return special.entr(shares).sum(axis=1) / np.log(n_types), gini
