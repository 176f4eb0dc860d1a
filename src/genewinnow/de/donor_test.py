"""The test of `esvd` and `pseudobulk`: the donor-level model, turned into p-values for each contrast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from genewinnow.core.arrays import Floats, Ints, Mask
from genewinnow.core.design import Design, independent_columns, is_estimable
from genewinnow.core.donor_model.estimates import Estimate, estimate_effects
from genewinnow.core.donor_model.joint import joint_statistic
from genewinnow.core.donor_model.model import DonorModel, fit_counts, fit_response
from genewinnow.core.donor_model.response import SummedCounts
from genewinnow.de.cohort import Cohort
from genewinnow.de.contrasts import Contrast
from genewinnow.de.outcome import Outcome

_LN2 = np.log(2)


def fit_donor_model(cohort: Cohort, summed: SummedCounts, contrasts: Sequence[Contrast]) -> DonorModel:
    """Fit the summed counts, with one direction for each distinct row of the contrasts."""
    return fit_counts(summed, cohort.design(), _directions(contrasts, independent_columns(cohort.matrix)))


def _distinct_rows(contrasts: Sequence[Contrast]) -> list[tuple[float, ...]]:
    return list(dict.fromkeys(tuple(row) for contrast in contrasts for row in contrast.weights))


def _directions(contrasts: Sequence[Contrast], kept: Mask) -> Floats:
    return np.array(_distinct_rows(contrasts))[:, kept]


def direction_numbers(contrasts: Sequence[Contrast]) -> dict[str, list[int]]:
    """Which of the model's directions each contrast is made of."""
    rows = _distinct_rows(contrasts)
    return {contrast.name: [rows.index(tuple(row)) for row in contrast.weights] for contrast in contrasts}


@dataclass(frozen=True)
class DonorTest:
    """`matrix` has all of the design's columns; `cell_axes` has none for `pseudobulk`."""

    model: DonorModel
    matrix: Floats
    is_condition: Mask
    contrasts: Sequence[Contrast]
    cell_axes: Floats
    min_log2fc: float = 0

    @cached_property
    def _estimates(self) -> dict[str, list[Estimate]]:
        estimates = estimate_effects(self.model, self.cell_axes)
        return {
            name: [estimates[i] for i in rows] for name, rows in direction_numbers(self.contrasts).items()
        }

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        outcomes = {}
        for name, parts in self._estimates.items():
            effect, se, df = np.array([(part.effect, part.se, part.df) for part in parts]).swapaxes(0, 1)
            statistic, pvalue = self._test(name, effect, se, df, slice(None))
            log2fc = np.array([effect[0], parts[0].as_measured, se[0]]) / (
                _LN2 if len(parts) == 1 else np.nan
            )
            n_axes, is_real = max(part.n_axes for part in parts), any(part.shift_is_real for part in parts)
            outcomes[name] = Outcome(
                log2fc[0], log2fc[1], log2fc[2], statistic, df.min(axis=0), pvalue, n_axes, is_real
            )
        return outcomes

    def _test(
        self, name: str, effect: Floats, se: Floats, df: Floats, genes: slice | Ints
    ) -> tuple[Floats, Floats]:
        """Statistic and p-value from arrays with the contrast's rows first and the genes last."""
        threshold = self.min_log2fc * _LN2
        if len(effect) > 1 and not threshold:
            statistic = self._joint_statistic(name, effect / se, genes)
            return statistic, special.fdtrc(len(effect), df.min(axis=0), statistic)
        # TREAT (McCarthy and Smyth 2009), which is the t-test at a threshold of zero.
        pvalue = special.stdtr(df, (threshold - np.abs(effect)) / se)
        pvalue += special.stdtr(df, (-threshold - np.abs(effect)) / se) if threshold else pvalue
        statistic = effect[0] / se[0] if len(effect) == 1 else self._joint_statistic(name, effect / se, genes)
        return statistic, np.minimum(len(effect) * pvalue.min(axis=0), 1)

    def _joint_statistic(self, name: str, scores: Floats, genes: slice | Ints) -> Floats:
        return joint_statistic(self.model.fit, direction_numbers(self.contrasts)[name], scores, genes)

    def without_each_donor(self, contrast: str, genes: Ints) -> Floats:
        parts = self._estimates[contrast]
        left_out = [np.broadcast_arrays(*part.without_each_donor(genes)) for part in parts]
        effect, se, df = np.array(left_out).swapaxes(0, 1)
        pvalue = self._test(contrast, effect, se, df, genes)[1]
        return pvalue if len(parts) > 1 else np.where(effect[0] * parts[0].effect[genes] > 0, pvalue, 1)

    def shuffled(self, columns: Floats) -> dict[str, Floats]:
        # The true condition stays in the model, so that real effects neither leak in nor hide calls.
        matrix = np.hstack([self.matrix, columns])
        contrasts = [
            Contrast(contrast.name, np.hstack([0 * contrast.weights, contrast.weights[:, self.is_condition]]))
            for contrast in self.contrasts
            if not contrast.weights[:, ~self.is_condition].any()
        ]
        contrasts = [contrast for contrast in contrasts if is_estimable(matrix, contrast.weights)]
        if not contrasts:
            return {}
        kept = independent_columns(matrix)
        weighting = replace(self.model.weighting, design=Design(matrix[:, kept], self.model.design.donor))
        model = fit_response(self.model.response, weighting, _directions(contrasts, kept))
        outcomes = replace(self, model=model, matrix=matrix, contrasts=contrasts).outcomes
        return {name: outcome.pvalue for name, outcome in outcomes.items()}
