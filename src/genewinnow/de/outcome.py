"""What every method gives for a contrast, and what the checks ask of a method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from genewinnow.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Outcome:
    """Per-gene results. A joint test has an F statistic, and NaN for its fold change."""

    log2fc: Floats
    log2fc_unadjusted: Floats
    log2fc_se: Floats
    statistic: Floats
    df: Floats
    pvalue: Floats
    n_axes: int = 0
    shift_is_real: bool = False


class Method(Protocol):
    """A test of one cohort. Contrasts are known by name."""

    @property
    def outcomes(self) -> dict[str, Outcome]: ...

    def without_each_donor(self, contrast: str, genes: Ints) -> Floats:
        """P-values with one donor left out, donors × genes; 1 where the effect turns around."""

    def shuffled(self, columns: Floats) -> dict[str, Floats]:
        """P-values under other columns for the condition, for each contrast that they make null."""
