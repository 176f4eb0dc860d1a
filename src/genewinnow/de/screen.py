"""A screen's cohort: one fit of what its levels share, then each contrast as a small cohort of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.cached import cached_property
from genewinnow.de.checks.donors import place_screen_rows
from genewinnow.de.cohort import Cohort
from genewinnow.de.donor_test import DonorTest, Pseudobulk
from genewinnow.de.outcome import Outcome
from genewinnow.de.settings import Settings
from genewinnow.design.contrasts import Contrast
from genewinnow.design.limits import MOST_LEVELS_AS_COLUMNS
from genewinnow.design.shuffles import shuffle_levels
from genewinnow.design.subsets import shared_columns
from genewinnow.results.rows import Values
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.screen import Screen, fit_screen
from genewinnow.stats.donor_model.weighted_fdr import kinds_of_gene
from genewinnow.stats.matrices import Design, independent_columns


@dataclass(frozen=True)
class ScreenCohort:
    """The model's rows are the cohort's in this `order`, and have these `level`s. `places` describes them."""

    cohort: Cohort
    level: Ints
    order: Ints
    model: Screen
    places: Values
    settings: Settings

    @cached_property
    def _kinds(self) -> list[Floats]:
        return kinds_of_gene(np.log(self.model.rates), np.empty(0))

    @cached_property
    def _n_shuffles(self) -> int:
        """By default the contrasts share the shuffles of a design with few levels, down to one each."""
        count = self.settings.n_shuffles
        if self.settings.shuffles is not None:
            return count
        return -(-count * MOST_LEVELS_AS_COLUMNS // self.model.design.n_donors)

    def test(self, contrast: Contrast) -> tuple[Pseudobulk, DonorTest]:
        """Test a contrast on the rows of its levels. Their cohort lists no cells."""
        bounds = np.searchsorted(self.level, np.add.outer(contrast.levels, [0, 1]))
        own = np.concatenate([np.arange(*each) for each in bounds])
        own = own[np.argsort(self.order[own])]
        rows = self.order[own]
        level = np.searchsorted(contrast.levels, self.level[own])
        donor = pd.factorize(self.cohort.donor[rows])[0]
        matrix = np.eye(len(contrast.levels))[level]
        matrix[:, 0] = 1
        is_condition = np.arange(matrix.shape[1]) > 0
        contrasts = [Contrast(contrast.name, contrast.weights * is_condition)]
        summed = self.model.counts_of(own)
        # The counts seed the shuffles, so that levels get different ones, whatever their names.
        rng = np.random.default_rng([self.settings.seed, int(summed.counts.sum(dtype=float))])
        cohort = replace(
            self.cohort,
            rows=self.cohort.rows[rows],
            donor=donor,
            cells=self.cohort.cells[:0],
            matrix=matrix,
            shortfalls=(),
            within_rows=np.zeros_like(is_condition),
            level=None,
            overdispersion=summed.overdispersion,
            shuffles=shuffle_levels(level, donor, self._n_shuffles, rng),
            factors=summed.factors,
        )
        model, for_test = self.model.fit_part(summed, Design(matrix, donor), contrasts[0].weights)
        test = DonorTest(
            model=for_test,
            shown=model.fit.directions @ model.fit.coefficients,
            matrix=matrix,
            is_condition=is_condition,
            contrasts=contrasts,
            axes=None,
            kinds=self._kinds,
            min_log2fc=self.settings.min_log2fc,
            has_controls=cohort.is_control is not None,
            noise=self.model.noise_of(own),
        )
        return Pseudobulk(cohort, is_condition, contrasts, summed, model), test


def fit_screen_cohort(counts: Floats, cohort: Cohort, level: Ints, settings: Settings) -> ScreenCohort:
    """Fit all levels of a cohort, and describe its rows."""
    order = np.argsort(level, kind="stable")
    factors = None if cohort.factors is None else cohort.factors[order]
    summed = replace(cohort, rows=cohort.rows[order], factors=factors).summed(counts)
    shared = shared_columns(cohort, level)[order]
    design = Design(shared[:, independent_columns(shared)], pd.factorize(level[order])[0])
    model, fit = fit_screen(summed, design)
    places = place_screen_rows(fit, np.log(model.rates)) if settings.checks else {}
    places["effective_count"] = model.summed.sizes[:, 0]
    return ScreenCohort(cohort, level[order], order, model, places, settings)


class AnyLevel:
    """The joint test of a screen, gathered level by level: whether any of them changes a gene.

    Few levels change any one gene, and F would drown them in the rest. So the p-value is the smallest
    of theirs, with Bonferroni's correction. The statistic is their mean squared t.
    """

    def __init__(self, n_genes: int) -> None:
        self._count = 0
        self._squares = np.zeros(n_genes)
        self._df = np.full(n_genes, np.inf)
        self._least = np.full(n_genes, np.inf)  # of the logs of the p-values
        self._checks = {
            "worst_pvalue": np.full(n_genes, np.nan),
            "depends_on_donor": np.full(n_genes, "", dtype=object),
            "ambient_source": np.full(n_genes, "", dtype=object),
        }

    def add(self, tested: Values) -> None:
        """Take in a level's table of tested genes."""
        self._count += 1
        self._squares += tested["statistic"] ** 2
        self._df = np.minimum(self._df, tested["df"])
        logs = -np.log(10) * tested["log10pvalue"]
        leads = logs < self._least
        self._least[leads] = logs[leads]
        for name in self._checks.keys() & set(tested):
            self._checks[name][leads] = tested[name][leads]

    def outcome(self) -> Outcome:
        logs = np.minimum(np.log(self._count) + self._least, 0)
        pvalue = np.exp(logs)
        none = np.full(len(pvalue), np.nan)
        statistic = self._squares / self._count
        return Outcome(
            none,
            none,
            statistic,
            self._df,
            pvalue,
            pvalue,
            calibration.SHORT_LIST,
            (np.nan, np.nan),
            log_pvalue=logs,
        )

    def checks(self, fdr: float) -> Values:
        """The checks of each call, from the level with the smallest p-value."""
        outcome = self.outcome()
        called = outcome.padj <= fdr
        worst = np.where(called, np.minimum(self._count * self._checks["worst_pvalue"], 1), np.nan)
        robust = np.where(np.isnan(worst), np.nan, worst <= outcome.cutoffs(fdr))
        return {
            "worst_pvalue": worst,
            "robust": robust,
            "depends_on_donor": np.where(robust == 0, self._checks["depends_on_donor"], ""),
            "ambient_source": np.where(called, self._checks["ambient_source"], ""),
        }
