"""How many genes another study would call, from this one's statistics. `docs/plan.md` has the formulas."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from genewinnow.arrays import Floats, Ints
from genewinnow.stats.donor_model import calibration
from genewinnow.stats.donor_model.baseline import mixture_weights
from genewinnow.stats.matrices import membership

POWER = 0.8
_SIZES = np.concatenate([np.arange(0, 4, 0.25), np.geomspace(4, 60, 20)])  # true effects, in standard errors
_EM_STEPS = 100
_GENES_PER_GROUP = 500
_MOST_GROUPS = 4
_MOST_ROUNDS = 40
_CLEAR_T = 4.0  # a gene beyond it is called by any larger study, however it varies
_LEAST_DF = 2.0
# These three were chosen on seeds 40 to 45 of `benchmarks/de_plan.py`.
_CHANCE_RANGE = (-2.0, 0.5)  # in s.d.; how far the statistics' spread is put down to the draw of donors
_LEAST_NOISE = -0.7  # of the interval's reach; much less noise would make every gene a changed one
_MODEL_DOUBT = 0.02  # a variance of logs, for what the forecast leaves out, such as weights on p-values


@dataclass(frozen=True)
class Study:
    """A study's size, as multiples of the pilot's `donors` and of the `cells` of each."""

    donors: float
    cells: float = 1.0


@dataclass(frozen=True)
class Pilot:
    """Each gene's t `statistic`, with its `se` and `df`, and the share of se² due to `sampling` cells.

    `parts` (genes × donors) are rows of length one whose products are the genes' correlations, and
    `pooled_df` is what they were measured with. Calls are of changes beyond `threshold`, at the rate `fdr`.
    """

    statistic: Floats
    se: Floats
    df: Floats
    sampling: Floats
    parts: Floats
    pooled_df: float
    threshold: float
    fdr: float

    @cached_property
    def _kind(self) -> Ints:
        """Genes that are alike in their share of sampling, and so in abundance, share a law of effects."""
        return _quantile_groups(self.sampling)

    @cached_property
    def _groups(self) -> tuple[Ints, Floats, Floats, Floats]:
        """Each gene's group of like genes, and the groups' mean se, df and share of sampling."""
        group = np.unique(self._kind * _MOST_GROUPS + _quantile_groups(self.se), return_inverse=True)[1]
        means = membership(group, 1 / np.bincount(group)[group])
        return group, means @ self.se, 1 / (means @ (1 / self.df)), means @ self.sampling

    def true_sizes(self, noise: float = 1) -> Floats:
        """How many genes of each group have each true effect, if errors have `noise` times their variance."""
        df = self.df[:, None]
        likelihood = sum(
            (1 + (self.statistic[:, None] - sizes) ** 2 / (noise * df)) ** (-(df + 1) / 2)
            for sizes in (_SIZES, -_SIZES)
        )
        posterior = np.maximum(likelihood / (np.max(likelihood, axis=1, keepdims=True) + 1e-300), 1e-12)
        for kind in np.unique(self._kind):
            genes = self._kind == kind
            posterior[genes] *= mixture_weights(posterior[genes].astype(np.float32), _EM_STEPS)
        return membership(self._groups[0]) @ (posterior / posterior.sum(axis=1, keepdims=True))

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
            if before - n_called < 0.002 * before:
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
        return float(np.log1p(2 * correlation)), float(np.log1p(max(along, 0) / signal**2 + of_noisy_donors))

    def forecasts(self, studies: list[Study]) -> list[dict[str, float]]:
        """For each study: the calls to expect, their 95% interval, and the change that it can detect."""
        reach = special.stdtrit(max(self.pooled_df, _LEAST_DF), 0.975)
        of_noise, of_effects = self.doubts
        chance = np.sqrt(of_noise)
        spread = 2 * np.log(np.median(np.abs(self.statistic) / special.stdtrit(self.df, 0.75)) + 1e-9)
        usual = self.true_sizes(np.exp(np.clip(spread, *np.multiply(_CHANCE_RANGE, chance))))
        fewest = self.true_sizes(np.exp(reach * chance))
        most = self.true_sizes(np.exp(_LEAST_NOISE * reach * chance))
        rows = []
        for study in studies:
            # The next study draws its own donors too.
            factor = np.exp(reach * np.sqrt((of_effects + _MODEL_DOUBT) * (1 + 1 / study.donors)))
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
