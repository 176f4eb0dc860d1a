"""The numbers that both the figures and the report of `de` draw. Nothing here imports Matplotlib."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.de.embedding import Embedding, Observations
from genewinnow.de.findings import Findings
from genewinnow.figures.scales import minus_log10
from genewinnow.status import USED

PVALUE_BINS = 20
FAR_SDS = 3
_JITTER = 0.36
_GOLDEN_RATIO = 0.6180339887


@dataclass(frozen=True)
class Comparison:
    """One contrast in one cell type. `genes` are its tested genes: the calls first, then by p-value."""

    cell_type: str
    contrast: str
    genes: pd.DataFrame
    fdr: float

    @property
    def title(self) -> str:
        return f"{self.cell_type}: {self.contrast}"

    @property
    def called(self) -> Mask:
        return (self.genes["padj"] <= self.fdr).to_numpy()

    @property
    def is_joint(self) -> bool:
        return bool(self.genes["log2fc"].isna().all())

    @property
    def _cutoff_height(self) -> float:
        return float(-np.log10(self.fdr * max(int(self.called.sum()), 1) / len(self.genes)))

    @property
    def fdr_height(self) -> float | None:
        """The −log10 p-value that parts the calls from the rest. Weighted p-values may leave none."""
        is_above = minus_log10(self.genes["pvalue"]) >= self._cutoff_height
        return self._cutoff_height if np.array_equal(is_above, self.called) else None

    @property
    def zero_height(self) -> float:
        """Where p-values of exactly 0 are drawn: a little above all others."""
        scores = minus_log10(self.genes["pvalue"])
        return 1.05 * float(scores[np.isfinite(scores)].max(initial=self._cutoff_height))

    @property
    def heights(self) -> Floats:
        return np.minimum(minus_log10(self.genes["pvalue"]), self.zero_height)

    def histogram(self) -> Ints:
        """The number of genes in each of `PVALUE_BINS` equal bins of p-value."""
        return np.histogram(self.genes["pvalue"].dropna(), PVALUE_BINS, (0, 1))[0]

    def rows_of(self, table: pd.DataFrame) -> pd.DataFrame:
        """This comparison's part of `shuffles`, `power` or `enrichment`."""
        return table[(table["cell_type"] == self.cell_type) & (table["contrast"] == self.contrast)]


def comparison(findings: Findings, cell_type: str | None, contrast: str | None) -> Comparison:
    """Pick a tested cell type and contrast; by default the only cell type, and its first contrast."""
    genes = findings.tested_genes(cell_type, contrast)
    is_uncalled = genes["padj"] > findings.settings.fdr
    genes = genes.iloc[np.lexsort((-genes["statistic"].abs(), genes["pvalue"], is_uncalled))]
    return Comparison(genes["cell_type"].iloc[0], genes["contrast"].iloc[0], genes, findings.settings.fdr)


def fold_change_label(findings: Findings) -> str:
    """The axis title, with the unit that a continuous condition needs."""
    is_slope = not findings.census.columns.levels and findings.question.formula is None
    return "log2 fold change" + (f" per unit of {findings.question.condition}" if is_slope else "")


def donor_rows(findings: Findings, cell_type: str) -> pd.DataFrame:
    """A cell type's used rows of `donors`, indexed by their rows of `census.counts`, with drawing places.

    `level` numbers the condition (0 if it is continuous), and `x` is the row's place on its axis.
    Rows of one donor and condition share a `visit`; a line through a donor's visits shows the pairing.
    """
    donors, levels = findings.donors, findings.census.columns.levels
    rows = donors[(donors["cell_type"] == cell_type) & (donors["status"] == USED)]
    if levels:
        level = pd.Index(levels).get_indexer(rows["condition"])
        x = level + _JITTER * ((pd.factorize(rows["donor"])[0] * _GOLDEN_RATIO + 0.5) % 1 - 0.5)
    else:
        level, x = np.zeros(len(rows), dtype=int), rows["condition"].astype(float).to_numpy()
    detail = rows["sample"].where(rows["sample"] != "", rows["condition"] if findings.census.paired else "")
    return rows.assign(
        level=level,
        x=x,
        visit=rows.groupby(["donor", "condition"], sort=False).ngroup(),
        label=rows["donor"].where(detail == "", rows["donor"] + " (" + detail + ")"),
        is_odd=(rows["is_outlier"].fillna(False) | rows["sex_mismatch"].fillna(False)).astype(bool),
        per_million=1e6 / rows["effective_count"],
    )


def donor_lines(rows: pd.DataFrame) -> list[list[list[int]]]:
    """For each donor seen under several conditions, the positions in `rows` of each visit, left to right."""
    visits: dict[str, dict[int, list[int]]] = {}
    donor, visit = rows["donor"].to_list(), rows["visit"].to_list()
    for position in np.argsort(rows["x"].to_numpy(), kind="stable").tolist():
        visits.setdefault(donor[position], {}).setdefault(visit[position], []).append(position)
    return [list(own.values()) for own in visits.values() if len(own) > 1]


@dataclass(frozen=True)
class Agreement:
    """Single counts beside their fitted mean and standard deviation."""

    observed: Floats
    fitted: Floats
    sd: Floats

    @property
    def is_far(self) -> Mask:
        return np.abs(self.observed - self.fitted) > FAR_SDS * self.sd


def agreement(embedding: Embedding, cap: float, at: Observations | None = None) -> Agreement:
    """Hold counts against the fit; by default the random ones that were kept with it."""
    at = at or embedding.spot_checks
    return Agreement(at.counts, *embedding.mean_and_sd(at, cap))


def remaining_fall(embedding: Embedding) -> tuple[Ints, Floats]:
    """Iterations, and how far the objective was above its lowest value. This suits a log scale."""
    objective = embedding.convergence.objective
    above = np.flatnonzero(objective > objective.min())
    return above, objective[above] - objective.min()
