"""The value that `deconvolve` produces."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.bulk.panel.findings import PanelFindings
from genewinnow.bulk.settings import MixtureSettings
from genewinnow.errors import listing, plural
from genewinnow.results.rows import Keyed

UNKNOWN, FITTED = "unknown", "fitted"
TABLES = ("fractions", "estimates", "samples", "genes", "comparisons")


@dataclass(frozen=True, repr=False)
class MixtureFindings(Keyed):
    """`docs/deconvolve.md` describes the tables.

    `observed` and `fitted` have the used rows of `genes` by the fitted rows of `samples`, at one depth.
    `error_correlation` is among the columns of `fractions`. `foreign_genes` stand for the unknown RNA.
    """

    fractions: pd.DataFrame
    estimates: pd.DataFrame
    samples: pd.DataFrame
    genes: pd.DataFrame
    comparisons: pd.DataFrame
    observed: Floats
    fitted: Floats
    error_correlation: Floats
    platform_spread: float
    foreign_genes: tuple[str, ...]
    settings: MixtureSettings
    panel: PanelFindings
    fingerprint: str
    notes: tuple[str, ...]

    KEYS: ClassVar = {
        "fractions": ("sample",),
        "estimates": ("sample", "cell_type"),
        "samples": ("sample",),
        "genes": ("gene_index",),
    }
    WIDE: ClassVar = ("fractions",)

    @property
    def trade_offs(self) -> pd.DataFrame:
        """How the types' errors correlate. Near −1, more of one means less of the other."""
        types = list(self._original("fractions").columns[1:])
        return pd.DataFrame(self.error_correlation, types, types)

    def sentences(self) -> list[str]:
        """The answer, then what speaks against it."""
        fitted = self.samples[self.samples["status"] == FITTED]
        means = self.fractions.iloc[:, 1:].mean().sort_values(ascending=False, kind="stable")
        shown = ", ".join(f"{name} {share:.0%}" for name, share in means.items() if share >= 0.005)
        size = f"{plural(len(fitted), 'sample')} on {plural(len(self.observed), 'gene')}"
        lines = [f"Fitted {size}. Mean fractions: {shown}."]
        if len(flagged := fitted[fitted["flag"] != ""]):
            genes = f" Genes that stand out: {listing(self.foreign_genes)}." if self.foreign_genes else ""
            lines.append(
                f"Warning: the reference does not describe {len(flagged)} of the samples "
                f"({listing(flagged['sample'], 5)}): {'; '.join(flagged['flag'].unique())}. It may lack a "
                "cell type, which is then counted wholly or partly as the nearest types." + genes
            )
        for status, group in self.samples[self.samples["status"] != FITTED].groupby("status"):
            lines.append(f"Not fitted, with {status}: {listing(group['sample'], 20)}.")
        for contrast, tests in self.comparisons.groupby("contrast", sort=False):
            called = tests[tests["padj"] <= 0.05]
            changes = ", ".join(f"{row.cell_type} {row.difference:+.1%}" for row in called.itertuples())
            lines.append(f"{contrast}: {changes or 'no type differs'} at FDR 0.05.")
        return lines + self.panel.sentences()[2:]
