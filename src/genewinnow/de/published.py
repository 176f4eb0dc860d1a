"""eSVD2's test as published: Welch's t on the donors' posteriors, against an empirical null."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.cached import cached_property
from genewinnow.de.donor_test import Pseudobulk
from genewinnow.de.empirical_null import EmpiricalNull, empirical_null
from genewinnow.de.outcome import Outcome
from genewinnow.de.posterior import DonorPosterior
from genewinnow.de.result import CellType
from genewinnow.de.settings import Settings
from genewinnow.stats.tails import log_t_tail

_LN2 = np.log(2)


def arm_moments(posterior: DonorPosterior, arm: Mask) -> tuple[Floats, Floats]:
    """Each gene's mean and variance in an arm, taken as a mixture of its donors."""
    means = posterior.mean[arm]
    return means.mean(axis=0), posterior.variance[arm].mean(axis=0) + means.var(axis=0)


def welch_test(posterior: DonorPosterior, case: Mask, control: Mask) -> Outcome:
    """Compare two arms of donors, each taken as a mixture. The p-values are before the empirical null."""
    means = []
    errors = []
    dfs = []
    for arm in (case, control):
        mean, variance = arm_moments(posterior, arm)
        means.append(mean)
        errors.append(variance / arm.sum())
        dfs.append(max(arm.sum() - 1, 1e-3))
    statistic = (means[0] - means[1]) / np.sqrt(errors[0] + errors[1])
    df = (errors[0] + errors[1]) ** 2 / (errors[0] ** 2 / dfs[0] + errors[1] ** 2 / dfs[1])
    se = np.sqrt(errors[0] / means[0] ** 2 + errors[1] / means[1] ** 2) / _LN2
    log2fc = np.log2(means[0] / means[1])
    logs = _LN2 + log_t_tail(np.abs(statistic), df)
    pvalue = np.exp(logs)
    return Outcome(log2fc, se, statistic, df, pvalue, pvalue, log_pvalue=logs)


def _z_scores(welch: Outcome) -> Floats:
    assert welch.log_pvalue is not None
    return -np.sign(welch.statistic) * special.ndtri_exp(welch.log_pvalue - _LN2)


def _log_pvalues(scores: Floats, null: EmpiricalNull) -> Floats:
    return _LN2 + special.log_ndtr(-np.abs(scores - null.mean) / null.sd)


def published_test(pseudobulk: Pseudobulk, entry: CellType, settings: Settings) -> PublishedTest:
    """The test of a cell type that has its posterior."""
    assert entry.posterior is not None
    cohort = pseudobulk.cohort
    first = np.unique(cohort.donor, return_index=True)[1]
    is_case = cohort.matrix[first][:, pseudobulk.is_condition][:, 0] > 0
    return PublishedTest(pseudobulk.contrasts[0].name, entry.posterior, is_case)


@dataclass(frozen=True)
class PublishedTest:
    """The test of one contrast between unpaired arms."""

    contrast: str
    posterior: DonorPosterior
    is_case: Mask

    @cached_property
    def _welch(self) -> Outcome:
        return welch_test(self.posterior, self.is_case, ~self.is_case)

    @cached_property
    def _scores(self) -> Floats:
        return _z_scores(self._welch)

    @cached_property
    def null(self) -> EmpiricalNull:
        return empirical_null(self._scores)

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        logs = _log_pvalues(self._scores, self.null)
        pvalue = np.exp(logs)
        outcome = replace(self._welch, pvalue=pvalue, pvalue_weighted=pvalue, log_pvalue=logs, null=self.null)
        return {self.contrast: outcome}

    def without_each_donor(self, contrast: str, genes: Ints) -> Floats:
        posterior = DonorPosterior(self.posterior.mean[:, genes], self.posterior.variance[:, genes])
        others = ~np.eye(len(self.is_case), dtype=bool)
        scores = np.array(
            [_z_scores(welch_test(posterior, self.is_case & o, ~self.is_case & o)) for o in others]
        )
        same_side = (scores - self.null.mean) * (self._scores[genes] - self.null.mean) > 0
        return np.where(same_side, np.exp(_log_pvalues(scores, self.null)), 1)

    def shuffled(self, columns: Floats) -> dict[str, Floats]:
        """None: the posterior holds the true condition, so a fair shuffle would need a whole refit."""
        return {}
