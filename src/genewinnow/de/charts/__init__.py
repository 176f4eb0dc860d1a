"""The charts of `de`. Here is what they share: a comparison, its donors, and their docstrings' parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.cached import cached_property
from genewinnow.de.result import DEResult
from genewinnow.de.schema import log10pvalues
from genewinnow.de.wording import leading_tests
from genewinnow.design.contrasts import read_contrasts
from genewinnow.design.samples import ALL_CELLS
from genewinnow.errors import InputError
from genewinnow.figures import palette
from genewinnow.figures.chart import Labels, Mark, Points, documenter, labelled_rows
from genewinnow.genes import bearers
from genewinnow.options import as_tuple
from genewinnow.status import USED

_MOST_LEVELS = 8
_JITTER = 0.36
_GOLDEN_RATIO = 0.6180339887

documented = documenter(
    result="""result : DEResult
    From `differential_expression` or `load`.""",
    cell_type="""cell_type : str, optional
    The cell type to show. It is needed if several were tested.""",
    contrast="""contrast : str, optional
    The contrast to show, as ``result.summary`` names it. By default the first.""",
    gene_sets="""gene_sets : str, list of str or dict, optional
    Names of the result's gene sets to colour, or ``{"name": [genes]}``. By default all of the
    result's sets are coloured, if there are at most four.""",
    labels="""labels : str or list of str, optional
    Genes to name, by name, symbol or Ensembl id. Each is ringed, and always finds a place.""",
    analyse_types=""">>> cells = gw.simulate.case_control(5, 5, 40, gw.simulate.Biology(n_genes=200))
>>> cells.obs["type"] = ["B", "T"] * (cells.n_obs // 2)
>>> result = gw.differential_expression(
...     cells, donor="donor", condition="condition", control="control", cell_type="type", method="pseudobulk"
... )""",
    analyse=""">>> cells = gw.simulate.case_control(5, 5, 30, gw.simulate.Biology(n_genes=200))
>>> result = gw.differential_expression(cells, donor="donor", condition="condition", control="control")""",
)


@dataclass(frozen=True)
class ShownContrast:
    """One contrast in one cell type. `genes` are its tested genes: the calls first, then by p-value."""

    cell_type: str
    contrast: str
    genes: pd.DataFrame
    fdr: float

    @cached_property
    def title(self) -> str:
        return self.contrast if self.cell_type == ALL_CELLS else f"{self.cell_type}: {self.contrast}"

    def rows_named(self, result: DEResult, names: str | Sequence[str] | None) -> Ints:
        """Where some genes are in `genes`."""
        return named_rows(result, self.genes["gene_index"], names, f"'{self.cell_type}'")

    @cached_property
    def called(self) -> Mask:
        return (self.genes["padj"] <= self.fdr).to_numpy()

    @cached_property
    def is_joint(self) -> bool:
        return bool(self.genes["log2fc"].isna().all())

    @cached_property
    def _cutoff_height(self) -> float:
        return float(-np.log10(self.fdr * max(int(self.called.sum()), 1) / len(self.genes)))

    @cached_property
    def fdr_height(self) -> float | None:
        """The −log10 p-value that parts the calls from the rest. Weighted p-values may leave none."""
        is_above = log10pvalues(self.genes) >= self._cutoff_height
        return self._cutoff_height if np.array_equal(is_above, self.called) else None

    @cached_property
    def zero_height(self) -> float:
        """Where an old result's p-values of 0 are drawn: a little above all others."""
        scores = log10pvalues(self.genes)
        return 1.05 * float(scores[np.isfinite(scores)].max(initial=self._cutoff_height))

    @cached_property
    def heights(self) -> Floats:
        return np.minimum(log10pvalues(self.genes), self.zero_height)

    def require_fold_changes(self) -> None:
        if self.is_joint:
            raise InputError(
                f"'{self.contrast}' is a joint test, which has no fold change. Name another with contrast=."
            )

    def rows_of(self, table: pd.DataFrame) -> pd.DataFrame:
        """This comparison's part of `shuffles`, `power` or `enrichment`."""
        return table[(table["cell_type"] == self.cell_type) & (table["contrast"] == self.contrast)]


def comparison(result: DEResult, cell_type: str | None, contrast: str | None) -> ShownContrast:
    """Pick a tested cell type and contrast; by default the only cell type, and its first contrast."""
    genes = result.tested_genes(cell_type, contrast)
    genes = genes.assign(symbol=result.census.names.shown_at(genes["gene_index"]))
    is_uncalled = genes["padj"] > result.settings.fdr
    genes = genes.iloc[np.lexsort((-genes["statistic"].abs(), -log10pvalues(genes), is_uncalled))]
    return ShownContrast(genes["cell_type"].iloc[0], genes["contrast"].iloc[0], genes, result.settings.fdr)


def named_rows(result: DEResult, shown: ArrayLike, names: str | Sequence[str] | None, where: str) -> Ints:
    """Where some named genes are among those `shown`, which are positions in the input."""
    wanted = list(as_tuple(names))
    if not wanted:
        return np.zeros(0, dtype=int)
    result.gene_positions(wanted)  # a misspelt name gets the better message
    rows = [np.flatnonzero(np.isin(shown, found)) for found in bearers(wanted, result.census.names)]
    for name, found in zip(wanted, rows, strict=True):
        if not len(found):
            raise InputError(f"'{name}' was not tested in {where}. Leave it out.")
    return np.unique(np.concatenate(rows))


def gene_labels(
    x: ArrayLike, y: ArrayLike, names: ArrayLike, chosen: Ints, leading: ArrayLike = ()
) -> list[Mark]:
    """Rings around the rows that the user chose, and the names of those and of the leading ones."""
    rows = labelled_rows(chosen, np.asarray(leading))
    across, up = (np.asarray(column)[rows] for column in (x, y))
    labels = Labels(across, up, len(chosen), italic=True, names=np.asarray(names)[rows], id="leading")
    return [Points(x, y, 2.6, "ring", rows=chosen, colour=palette.INK), labels] if len(chosen) else [labels]


def fold_change_label(result: DEResult) -> str:
    """The axis title, with the unit that a continuous condition needs."""
    is_slope = not result.census.columns.levels and result.question.formula is None
    return "log2 fold change" + (f" per unit of {result.question.condition}" if is_slope else "")


def _compared_levels(result: DEResult, cell_type: str, contrast: str) -> list[str]:
    """The levels of a screen's contrast. For its joint test, the control and those with the most calls."""
    columns = result.census.columns
    [found] = read_contrasts(columns, [contrast])
    compared = [found]
    if not found.levels:
        leading = leading_tests(result.summary[result.summary["cell_type"] == cell_type], _MOST_LEVELS)
        compared = list(read_contrasts(columns, list(leading["contrast"])))
    return [columns.levels[at] for at in sorted({0, *(at for each in compared for at in each.levels)})]


def levels_of(result: DEResult, donors: pd.DataFrame) -> Sequence[str]:
    """The levels that the column `level` of `donor_rows` numbers."""
    columns = result.census.columns
    present = set(donors["condition"])
    return [level for level in columns.levels if level in present] if columns.is_screen else columns.levels


def donor_rows(result: DEResult, cell_type: str, contrast: str | None = None) -> pd.DataFrame:
    """A cell type's used rows of `donors`, indexed by their rows of `census.counts`, with drawing places.

    `level` numbers the condition (0 if it is continuous), and `x` is the row's place on its axis.
    Rows of one donor and condition share a `visit`; a line through a donor's visits shows the pairing.
    `unit` is what the checks leave out: the donor, or its batch where batches are a random effect.
    Of a screen, a `contrast` keeps only the levels that it compares.
    """
    donors = result.donors
    rows = donors[(donors["cell_type"] == cell_type) & (donors["status"] == USED)]
    if contrast and result.census.columns.is_screen:
        rows = rows[rows["condition"].isin(_compared_levels(result, cell_type, contrast))]
    if levels := levels_of(result, rows):
        level = pd.Index(levels).get_indexer(rows["condition"])
        x = level + _JITTER * ((pd.factorize(rows["donor"])[0] * _GOLDEN_RATIO + 0.5) % 1 - 0.5)
    else:
        level = np.zeros(len(rows), dtype=int)
        x = rows["condition"].astype(float).to_numpy()
    detail = rows["sample"].where(rows["sample"] != "", rows["condition"] if result.census.paired else "")
    return rows.assign(
        unit=result.census.rows[result.unit],
        level=level,
        x=x,
        visit=rows.groupby(["donor", "condition"], sort=False).ngroup(),
        label=rows["donor"].where(detail == "", rows["donor"] + " (" + detail + ")"),
        is_odd=(rows["is_outlier"].fillna(False) | rows["sex_mismatch"].fillna(False)).astype(bool),
        per_million=1e6 / rows["effective_count"],
    )
