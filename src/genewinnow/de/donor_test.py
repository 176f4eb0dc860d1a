"""The test of `esvd` and `pseudobulk`: the donor-level model, turned into p-values for each contrast."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.cached import cached_property
from genewinnow.de.cohort import Cohort
from genewinnow.de.outcome import CONTROL_GENES, MOST_GENES, TWO_READINGS, Outcome
from genewinnow.de.result import CellType
from genewinnow.de.settings import Settings
from genewinnow.design.contrasts import Contrast
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.donor_spread import Effect, without_each_donor
from genewinnow.stats.donor_model.estimates import Estimate, as_shown, estimate_effects
from genewinnow.stats.donor_model.joint import joint_statistic
from genewinnow.stats.donor_model.linear import fit_linear
from genewinnow.stats.donor_model.model import DonorModel, fit_counts, fit_response, refit_for_test
from genewinnow.stats.donor_model.response import SummedCounts
from genewinnow.stats.donor_model.screen import ScreenNoise
from genewinnow.stats.donor_model.shared_axes import SharedAxes, find_axes
from genewinnow.stats.donor_model.weighted_fdr import kinds_of_gene, weigh
from genewinnow.stats.fdr import unchanged_share
from genewinnow.stats.matrices import Design, independent_columns, is_estimable
from genewinnow.stats.tails import log_f_tail, log_t_tail, rough_log_t_tail

_LN2 = np.log(2)
_ALL = slice(None)
_SHOWN = 0.05  # the p-value at which a 95% interval reaches zero


@dataclass(frozen=True)
class Pseudobulk:
    """One cohort's summed counts, their fit, and the contrasts that it can estimate."""

    cohort: Cohort
    is_condition: Mask
    contrasts: Sequence[Contrast]
    summed: SummedCounts
    model: DonorModel


def fit_pseudobulk(
    counts: Floats, cohort: Cohort, is_condition: Mask, contrasts: Sequence[Contrast]
) -> Pseudobulk:
    """Fit a cohort's part of the summed counts, with one direction for each distinct row of the contrasts."""
    summed = cohort.summed(counts)
    model = fit_counts(summed, cohort.design(), _directions(contrasts, independent_columns(cohort.matrix)))
    return Pseudobulk(cohort, is_condition, contrasts, summed, model)


def donor_test(pseudobulk: Pseudobulk, entry: CellType, settings: Settings) -> DonorTest:
    """The test of donors, with the cell axes if the cell type has a fit."""
    cohort = pseudobulk.cohort
    model = pseudobulk.model
    cell_axes = entry.embedding.cell_axes if entry.embedding else np.empty((len(cohort.genes), 0))
    is_tested = pseudobulk.is_condition[independent_columns(cohort.matrix)]
    for_test = refit_for_test(pseudobulk.summed, model, is_tested)
    has_controls = cohort.is_control is not None
    return DonorTest(
        model=for_test,
        shown=model.fit.directions @ model.fit.coefficients,
        matrix=cohort.matrix,
        is_condition=pseudobulk.is_condition,
        contrasts=pseudobulk.contrasts,
        axes=None if has_controls else find_axes(for_test, cell_axes),
        kinds=kinds_of_gene(model.response.abundance, cell_axes),
        min_log2fc=settings.min_log2fc,
        has_controls=has_controls,
    )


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
    """`model` is fitted for testing, and `shown` are its directions' effects at the counts' own means.

    `matrix` has all of the design's columns; `axes` serve the shuffles too. `kinds` group
    the genes for their weights. Some levels of a screen have the `noise` that all its levels measured.
    """

    model: DonorModel
    shown: Floats
    matrix: Floats
    is_condition: Mask
    contrasts: Sequence[Contrast]
    axes: SharedAxes | None
    kinds: list[Floats]
    min_log2fc: float = 0
    has_controls: bool = False
    noise: ScreenNoise | None = None
    log_tail: Callable[[Floats, Floats], Floats] = log_t_tail

    @cached_property
    def estimates(self) -> list[Estimate]:
        if self.noise is not None:
            tested = zip(self.shown, self.noise.errors(self.model), strict=True)
            return [as_shown(value, effect, self.has_controls) for value, effect in tested]
        return estimate_effects(self.model, self.shown, self.axes, self.has_controls)

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        return {name: self._outcome(rows) for name, rows in direction_numbers(self.contrasts).items()}

    @property
    def size_corrections(self) -> Floats:
        """The factor on each row's size that puts the baselines at zero, so that plots show `log2fc`."""
        centres = [estimate.baseline.centre for estimate in self.estimates]
        logs = self.model.design.matrix @ np.linalg.lstsq(self.model.fit.directions, centres, rcond=None)[0]
        return np.exp(logs - logs.mean())

    def _outcome(self, rows: list[int]) -> Outcome:
        parts = [self.estimates[row] for row in rows]
        measured = parts[0].measured
        baseline = parts[0].baseline
        statistic, logs = self._test(rows, [part.baseline.beyond(part.measured) for part in parts])
        pvalue = np.exp(logs)
        denoised = pvalue
        if any(part.n_axes for part in parts):
            denoised = self._pvalue(rows, [part.baseline.beyond(part.denoised) for part in parts])
            # Denoising may confirm only what the donors themselves show, and has no veto.
            is_shown = pvalue < _SHOWN
            if len(parts) == 1:
                is_shown &= measured.value * parts[0].denoised.value > 0
            denoised = np.clip(denoised, np.where(is_shown, 0, pvalue), pvalue / calibration.LEAST_MEASURED)
        from_centre = pvalue
        if any(part.baseline.has_range for part in parts):  # it raises p-values, but makes no gene unchanged
            from_centre = self._pvalue(rows, [part.measured for part in parts])
        weighted = weigh(denoised, self.kinds, unchanged_share(from_centre > 0.5))
        unit = _LN2 if len(parts) == 1 else np.nan
        return Outcome(
            log2fc=measured.value / unit,
            log2fc_se=measured.se / unit,
            statistic=statistic,
            df=np.min([part.measured.df for part in parts], axis=0),
            pvalue=pvalue,
            pvalue_weighted=weighted,
            short_list=calibration.SHORT_LIST,
            baseline=(-baseline.below / unit, baseline.above / unit),
            baseline_from=self._baseline_from(parts),
            n_axes=max(part.n_axes for part in parts),
            share_removed=float(np.mean([part.share_removed for part in parts])),
            log_pvalue=logs,
        )

    def _baseline_from(self, parts: list[Estimate]) -> str:
        if any(part.baseline.two_readings for part in parts):
            return TWO_READINGS
        return CONTROL_GENES if self.has_controls else MOST_GENES

    def _pvalue(self, rows: list[int], effects: list[Effect], genes: slice | Ints = _ALL) -> Floats:
        return np.exp(self._test(rows, effects, genes)[1])

    def _test(
        self, rows: list[int], effects: list[Effect], genes: slice | Ints = _ALL
    ) -> tuple[Floats, Floats]:
        """Statistic and log p-value from the effects of a contrast's rows, whose last axis is the genes."""
        value, se, df = np.array([(effect.value, effect.se, effect.df) for effect in effects]).swapaxes(0, 1)
        threshold = self.min_log2fc * _LN2
        scores = value / se
        statistic = scores[0] if len(rows) == 1 else joint_statistic(self.model.fit, rows, scores, genes)
        if len(rows) > 1 and not threshold:
            return statistic, log_f_tail(statistic, len(rows), df.min(axis=0))
        # TREAT (McCarthy and Smyth 2009), which is the t-test at a threshold of zero.
        near = self.log_tail((np.abs(value) - threshold) / se, df)
        if threshold:
            with np.errstate(invalid="ignore"):  # a missing effect stays missing
                logs = np.logaddexp(near, self.log_tail((np.abs(value) + threshold) / se, df))
        else:
            logs = near + _LN2
        return statistic, np.minimum(np.log(len(rows)) + logs.min(axis=0), 0)

    def without_each_donor(self, contrast: str, genes: Ints) -> Floats:
        rows = direction_numbers(self.contrasts)[contrast]
        fit = self.model.fit.of_genes(genes)
        whole = [self.estimates[row].measured.of_genes(genes) for row in rows]
        left_out = [
            without_each_donor(fit, fit.mixes[row], effect) for row, effect in zip(rows, whole, strict=True)
        ]
        beyond = [
            self.estimates[row].baseline.beyond(effect) for row, effect in zip(rows, left_out, strict=True)
        ]
        pvalue = self._pvalue(rows, beyond, genes)
        return pvalue if len(rows) > 1 else np.where(left_out[0].value * whole[0].value > 0, pvalue, 1)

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
        response = self.model.response
        directions = _directions(contrasts, kept)
        if self.noise is None:
            model = fit_response(response, weighting, directions, is_last=True)
        else:
            model = DonorModel(
                response, fit_linear(weighting, response.values, directions, with_strata=False), {}
            )
        shown = model.fit.directions @ model.fit.coefficients
        # Only the calls are counted, so large p-values need not be exact.
        test = replace(
            self, model=model, shown=shown, matrix=matrix, contrasts=contrasts, log_tail=rough_log_t_tail
        )
        return {name: outcome.padj for name, outcome in test.outcomes.items()}
