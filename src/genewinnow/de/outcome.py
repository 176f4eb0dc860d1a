"""What every method gives for a contrast, and what the checks ask of a method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from genewinnow.arrays import Floats, Ints
from genewinnow.cached import cached_property
from genewinnow.de.empirical_null import EmpiricalNull
from genewinnow.stats.fdr import benjamini_hochberg

MOST_GENES = "most genes"
CONTROL_GENES = "control genes"
TWO_READINGS = "two readings"


def adjust(weighted: Floats, pvalue: Floats, short_list: float) -> Floats:
    """The false discovery rate at which each gene is called. It is never below the gene's own p-value."""
    return np.clip(benjamini_hochberg(weighted, short_list), pvalue, 1)


@dataclass(frozen=True)
class Outcome:
    """Per-gene results. A joint test has an F statistic, and NaN for its fold change.

    `padj` is made from `pvalue_weighted`. An unchanged gene's `log2fc` lies within `baseline`.
    `log_pvalue` is the natural log, worked out so that it holds where `pvalue` underflows.
    """

    log2fc: Floats
    log2fc_se: Floats
    statistic: Floats
    df: Floats
    pvalue: Floats
    pvalue_weighted: Floats
    short_list: float = 0
    baseline: tuple[float, float] = (0.0, 0.0)
    baseline_from: str = ""
    n_axes: int = 0
    share_removed: float = 0.0
    log_pvalue: Floats | None = None
    null: EmpiricalNull | None = None

    @property
    def log10pvalue(self) -> Floats:
        """−log10 of the p-value."""
        with np.errstate(divide="ignore"):
            return np.abs(np.log(self.pvalue) if self.log_pvalue is None else self.log_pvalue) / np.log(10)

    @cached_property
    def padj(self) -> Floats:
        return adjust(self.pvalue_weighted, self.pvalue, self.short_list)

    def cutoffs(self, fdr: float) -> Floats:
        """The p-value that each gene had to reach in this list, or would have had to as its first call."""
        n_called = max(int((self.padj <= fdr).sum()), 1)
        cutoff = fdr * n_called / len(self.pvalue) / (1 + self.short_list / n_called)
        weights = (self.pvalue + 1e-300) / (self.pvalue_weighted + 1e-300)
        return np.minimum(cutoff * weights, fdr)


class GeneTest(Protocol):
    """A test of one cohort. Contrasts are known by name."""

    @property
    def outcomes(self) -> dict[str, Outcome]: ...

    def without_each_donor(self, contrast: str, genes: Ints) -> Floats:
        """P-values with one donor left out, donors × genes; 1 where the effect turns around."""

    def shuffled(self, columns: Floats) -> dict[str, Floats]:
        """Adjusted p-values under other columns for the condition, for each contrast that they make null."""
