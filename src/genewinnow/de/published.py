"""eSVD2's test as published: Welch's t on the donors' posteriors, against an empirical null."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.de.donor_test import Pseudobulk
from genewinnow.de.empirical_null import empirical_null
from genewinnow.de.outcome import Outcome
from genewinnow.de.posterior import DonorPosterior
from genewinnow.de.result import CellType
from genewinnow.de.settings import Settings


def welch_test(posterior: DonorPosterior, case: Mask, control: Mask) -> Outcome:
    """Compare two arms of donors, each taken as a mixture. The p-values are before the empirical null."""
    means = []
    errors = []
    dfs = []
    for arm in (case, control):
        means.append(posterior.mean[arm].mean(axis=0))
        errors.append((posterior.variance[arm].mean(axis=0) + posterior.mean[arm].var(axis=0)) / arm.sum())
        dfs.append(max(arm.sum() - 1, 1e-3))
    statistic = (means[0] - means[1]) / np.sqrt(errors[0] + errors[1])
    df = (errors[0] + errors[1]) ** 2 / (errors[0] ** 2 / dfs[0] + errors[1] ** 2 / dfs[1])
    se = np.sqrt(errors[0] / means[0] ** 2 + errors[1] / means[1] ** 2) / np.log(2)
    log2fc = np.log2(means[0] / means[1])
    pvalue = 2 * special.stdtr(df, -np.abs(statistic))
    return Outcome(log2fc, se, statistic, df, pvalue, pvalue)


def _z_scores(welch: Outcome) -> Floats:
    return -np.sign(welch.statistic) * special.ndtri(np.maximum(welch.pvalue / 2, 1e-300))


def _pvalues(scores: Floats, null: tuple[float, float]) -> Floats:
    return 2 * special.ndtr(-np.abs(scores - null[0]) / null[1])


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
    def null(self) -> tuple[float, float]:
        return empirical_null(self._scores)

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        pvalue = _pvalues(self._scores, self.null)
        return {self.contrast: replace(self._welch, pvalue=pvalue, pvalue_weighted=pvalue)}

    def without_each_donor(self, contrast: str, genes: Ints) -> Floats:
        posterior = DonorPosterior(self.posterior.mean[:, genes], self.posterior.variance[:, genes])
        others = ~np.eye(len(self.is_case), dtype=bool)
        scores = np.array(
            [_z_scores(welch_test(posterior, self.is_case & o, ~self.is_case & o)) for o in others]
        )
        same_side = (scores - self.null[0]) * (self._scores[genes] - self.null[0]) > 0
        return np.where(same_side, _pvalues(scores, self.null), 1)

    def shuffled(self, columns: Floats) -> dict[str, Floats]:
        """None: the posterior holds the true condition, so a fair shuffle would need a whole refit."""
        return {}
