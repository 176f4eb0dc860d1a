"""What the default run finds, and its summary in words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.errors import plural
from genewinnow.programs.autoencoder.readouts import Fitted
from genewinnow.programs.projection import Transform
from genewinnow.programs.settings import ProgramColumns, ProgramSettings
from genewinnow.programs.view import View
from genewinnow.results.rows import Keyed

TABLES = ("genes", "scoring", "summary", "activity", "donor_scores", "enrichment", "dropped_cells")
CALL_FDR = 0.05  # of differences in activity, and of gene sets


@dataclass(frozen=True)
class ProgramFindings(Keyed):
    """`score_weights` has a row for each of the genes that `scaling` standardises."""

    programs: pd.DataFrame
    genes: pd.DataFrame
    scores: pd.DataFrame
    summary: pd.DataFrame
    activity: pd.DataFrame
    donor_scores: pd.DataFrame
    enrichment: pd.DataFrame
    dropped_cells: pd.DataFrame
    scaling: Transform
    score_weights: Floats
    encoder: Fitted | None
    view: View
    columns: ProgramColumns
    settings: ProgramSettings
    fingerprint: str
    n_fitted: int
    halves: str  # 'donors', 'cells', or '' if recurrence was not measured
    notes: tuple[str, ...]

    KEYS: ClassVar = {
        "programs": ("program", "gene_index"),
        "genes": ("gene",),
        "scores": ("cell",),
        "summary": ("program",),
        "dropped_cells": ("cell_index",),
    }
    WIDE: ClassVar = ("scores",)

    @property
    def names(self) -> list[str]:
        """The programs' names, strongest first."""
        return list(self._original("scores").columns[1:])

    def weights(self, column: str = "weight") -> pd.DataFrame:
        """A column of `programs` as all genes × programs, with zero for genes that are not listed."""
        result = self.in_order()
        table = np.zeros((len(result.genes), len(result.names)))
        at = pd.Index(result.names).get_indexer(result.programs["program"])
        table[result.programs["gene_index"].to_numpy(int), at] = result.programs[column]
        if column == "score_weight":  # a faint anchor need not be listed
            table[result.scaling.genes] = result.score_weights
        return pd.DataFrame(table, pd.Index(result.genes["gene"]), result.names)

    @property
    def scoring(self) -> pd.DataFrame:
        """The few genes that compute each score. A score is their standardised residuals times `weight`."""
        program, row = np.nonzero(self.score_weights.T)
        gene = self.scaling.genes[row]
        known = np.array(self.scaling.names.names, object)
        names = {"program": np.array(self.names, str)[program], "gene": known[gene]}
        return pd.DataFrame(names | {"weight": self.score_weights[row, program], "gene_index": gene})

    def headline(self) -> str:
        cells = plural(len(self.scores) - len(self.dropped_cells), "cell")
        if not self.names:
            return f"No program in {cells}: no genes vary together clearly enough for a list."
        return (
            f"{plural(len(self.names), 'program')} in {cells}, with "
            f"{plural(len(self.programs), 'listed gene')} at a false discovery rate of {self.settings.fdr:g} "
            "in each list."
        )

    def sentences(self) -> list[str]:
        """The headline, a line for each program, and one for each difference in activity."""
        lines = [self.headline()]
        for row in self.summary.itertuples():
            recurs = f"; in {row.halves_found} of 2 halves of the {self.halves}" if self.halves else ""
            lines.append(f"  {row.program}: {row.top_genes} ({row.n_up} up, {row.n_down} down{recurs})")
        if len(self.activity):
            called = self.activity[self.activity["padj"] <= CALL_FDR]
            lines.append(f"{plural(len(called), 'difference')} in activity at an FDR of {CALL_FDR}.")
            for row in called.itertuples():
                lines.append(f"  {row.program}, {row.contrast}: {row.difference:+.2f} (padj {row.padj:.2g})")
        return lines
