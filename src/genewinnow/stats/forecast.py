"""How many genes another study would call, from this one's statistics. See `docs/more-methods.md`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.cached import cached_property
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.fdr import benjamini_hochberg
from genewinnow.stats.matrices import membership
from genewinnow.stats.mixtures import mixture_weights

POWER = 0.8
_SIZES = np.concatenate([np.arange(0, 4, 0.25), np.geomspace(4, 60, 20)])  # true effects, in standard errors
_LEAST_LIKELY = -28.0
_EM_STEPS = 100
_GENES_PER_GROUP = 500
_MOST_GROUPS = 4
_MOST_ROUNDS = 40
_CLEAR_T = 4.0  # a gene beyond it is called by any larger study, however it varies
_CLEAR_FDR = 0.05
_LEAST_DF = 2.0
# These were chosen on seeds 40 to 45 of `benchmarks/de_plan.py`.
_MOST_CHANCE = 2.0  # in s.d.; how far the statistics' spread may be put down to the draw of donors
_LEAST_CHANCE = 0.1  # that s.d., of a log variance; very few donors cannot show how genes move together
_LESS_NOISE = 1.25  # in s.d., for the upper limit; much less noise would make every gene a changed one
_TELLING_SHARE = 0.001  # of genes; with so many calls, wide statistics are as likely real as chance
_MODEL_DOUBT = 0.02  # a variance of logs, for what the forecast leaves out, such as weights on p-values


@dataclass(frozen=True)
class Study:
    """A study's size, as multiples of the pilot's `donors` and of the `cells` of each."""

    donors: float
    cells: float = 1.0


@dataclass(frozen=True)
class Pilot:
    """Each gene's t `statistic`, with its `se` and `df`, and the share of se² due to `sampling` cells.

    `abundance` must be blind to the labels. `parts` (genes × donors) are rows of length one whose products
    are the genes' correlations, and `pooled_df` is what they were measured with. Calls are of changes beyond
    `threshold`, at the rate `fdr`.
    """

    statistic: Floats
    se: Floats
    df: Floats
    sampling: Floats
    abundance: Floats
    parts: Floats
    pooled_df: float
    threshold: float
    fdr: float

    @cached_property
    def _kind(self) -> Ints:
        """Genes of like abundance share a law of effects.

        Their se and share of sampling follow the observed effect, so groups of those would find one in noise.
        """
        return _quantile_groups(self.abundance)

    @cached_property
    def _groups(self) -> tuple[Ints, Floats, Floats, Floats]:
        """Each gene's group of like genes, and the groups' mean se, df and share of sampling."""
        group = np.unique(self._kind * _MOST_GROUPS + _quantile_groups(self.se), return_inverse=True)[1]
        means = membership(group, 1 / np.bincount(group)[group])
        return group, means @ self.se, 1 / (means @ (1 / self.df)), means @ self.sampling

    def true_sizes(self, log_noise: Floats) -> Floats:
        """How many genes of each group have each true effect, given the log of each error's variance."""
        statistic, df, precision = np.array(
            [self.statistic, self.df, np.exp(-log_noise) / self.df], np.float32
        )
        sizes = np.array([_SIZES, -_SIZES], np.float32)[..., None]
        logs = np.log1p((statistic - sizes) ** 2 * precision) * (-(df + 1) / 2)
        posterior = np.exp(np.maximum(logs - logs.max(axis=(0, 1)), _LEAST_LIKELY)).sum(axis=0)
        for kind in np.unique(self._kind):
            genes = self._kind == kind
            posterior[:, genes] *= mixture_weights(posterior[:, genes], _EM_STEPS)[:, None]
        return membership(self._groups[0]) @ (posterior / posterior.sum(axis=0)).T

    def _at(self, study: Study, se: Floats, df: Floats, sampling: Floats) -> tuple[Floats, Floats]:
        """Standard errors and degrees of freedom in another study."""
        se = se * np.sqrt((1 - sampling + sampling / study.cells) / study.donors)
        return se, np.maximum(df + (study.donors - 1) * self.parts.shape[1], _LEAST_DF)

    def calls(self, sizes: Floats, study: Study, strength: float = 1) -> tuple[float, float]:
        """The calls among `true_sizes` whose squares are scaled by `strength`, and the p-value they need."""
        _, *now = self._groups
        se, df = (values[:, None] for values in self._at(study, *now))
        shift = _SIZES * np.sqrt(strength) * now[0][:, None] / se
        n_genes = len(self.se)

        def n_below(pvalue: float) -> float:
            needed = self.threshold / se - special.stdtrit(df, pvalue / (1 if self.threshold else 2))
            return float(
                np.sum(sizes * (special.stdtr(df, shift - needed) + special.stdtr(df, -shift - needed)))
            )

        # As in the test itself, the rate is spent on the genes that seem unchanged.
        unchanged = 2 * (1 - n_below(0.5) / n_genes)
        rate = self.fdr / np.clip(unchanged / (1 - calibration.CHANGED_BY_CHANCE), 1e-3, 1)
        n_called = float(n_genes)
        for _ in range(_MOST_ROUNDS):
            cutoff = min(list_cutoff(rate, n_called, n_genes), self.fdr)
            n_called, before = n_below(cutoff), n_called
            if before - n_called < 1e-4 * before:
                break
        return n_called, cutoff

    def detectable(self, study: Study, cutoff: float) -> float:
        """The change that the median gene needs."""
        se, df = self._at(study, self.se, self.df, self.sampling)
        return float(detectable_size(float(np.median(se)), float(np.median(df)), cutoff, self.threshold))

    @cached_property
    def doubts(self) -> tuple[float, float]:
        """What the draw of donors leaves open: of the errors' variance, and of the effects' squares.

        Both are variances of logs. Genes move together, so that thousands of them settle neither.
        """
        n_genes, n_donors = self.parts.shape
        gram = self.parts.T @ self.parts / n_genes
        df = self.pooled_df
        correlation = max((np.sum(gram**2) - 1 / df) / max(1 - 1 / df, 0.5), 1 / n_genes)  # its mean square
        scores = np.clip(self.statistic, -_CLEAR_T, _CLEAR_T)
        along = 4 * np.sum((scores @ self.parts / n_genes) ** 2) - 4 * correlation
        signal = max(np.mean(scores**2) - 1, np.sqrt(2 * correlation))
        of_noisy_donors = np.var(n_donors * np.diag(gram)) / df
        of_noise = max(np.log1p(2 * correlation), _LEAST_CHANCE**2)
        return float(of_noise), float(np.log1p(max(along, 0) / signal**2 + of_noisy_donors))

    @cached_property
    def _belief(self) -> float:
        """How far wide statistics are taken for many small changes, which seldom come without clear ones."""
        pvalues = 2 * special.stdtr(self.df, -np.abs(self.statistic))
        clear = np.mean(benjamini_hochberg(pvalues) <= _CLEAR_FDR)
        return float(clear**2 / (clear**2 + _TELLING_SHARE**2))

    @cached_property
    def _spread(self) -> Floats:
        """For each gene, the log variance of the central statistics of its kind."""
        ratios = np.abs(self.statistic) / special.stdtrit(self.df, 0.75)
        kinds, kind = np.unique(self._kind, return_inverse=True)
        return 2 * np.log(np.array([np.median(ratios[self._kind == each]) for each in kinds]) + 1e-9)[kind]

    def forecasts(self, studies: list[Study]) -> list[dict[str, float]]:
        """For each study: the calls to expect, their 95% interval, and the change that it can detect."""
        reach = special.stdtrit(max(self.pooled_df, _LEAST_DF), 0.975)
        of_noise, of_effects = self.doubts
        chance = np.sqrt(of_noise)
        by_chance = (1 - self._belief) * np.clip(self._spread, -_MOST_CHANCE * chance, _MOST_CHANCE * chance)
        usual = self.true_sizes(by_chance)
        fewest = self.true_sizes(np.maximum(by_chance, reach * chance))
        most = self.true_sizes(by_chance - _LESS_NOISE * chance)
        # One factor serves all studies, so that no limit falls as donors are added. Noise is not scaled up.
        factor = np.exp(reach * np.sqrt(self._belief * of_effects + _MODEL_DOUBT))
        rows = []
        for study in studies:
            expected, cutoff = self.calls(usual, study)
            low = min(self.calls(fewest, study, 1 / factor)[0], expected)
            high = max(self.calls(most, study, factor)[0], expected)
            rows.append(
                {
                    "expected_calls": expected,
                    "ci_low": max(low - 2 * np.sqrt(low), 0),
                    "ci_high": min(high + 2 * np.sqrt(high) + 1, len(self.se)),
                    "detectable_log2fc": self.detectable(study, cutoff),
                    "calls_with_double_cells": self.calls(usual, Study(study.donors, 2 * study.cells))[0],
                }
            )
        return rows


def list_cutoff(fdr: float, n_called: float, n_genes: int) -> float:
    """The p-value that the calls of a list must reach. An empty list needs that of a first call."""
    n_called = max(n_called, 1)
    return fdr * n_called / n_genes / (1 + calibration.SHORT_LIST / n_called)


def detectable_size(
    se: Floats | float, df: Floats | float, cutoff: Floats | float, threshold: float
) -> Floats:
    """The true change whose p-value reaches the cut-off four times in five."""
    tail = cutoff / (1 if threshold else 2)
    return threshold + se * (special.stdtrit(df, POWER) - special.stdtrit(df, tail))


def _quantile_groups(values: Floats) -> Ints:
    n_groups = int(np.clip(len(values) // _GENES_PER_GROUP, 1, _MOST_GROUPS))
    return np.digitize(values, np.quantile(values, np.arange(1, n_groups) / n_groups))
