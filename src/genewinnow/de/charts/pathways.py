"""Charts of gene sets: the leading ones in every cell type, and one set in each donor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genewinnow.de.charts import (
    ShownContrast,
    comparison,
    documented,
    donor_rows,
    fold_change_label,
    levels_of,
)
from genewinnow.de.pathway_scores import require_sets, sample_scores
from genewinnow.de.pathways import TABLE
from genewinnow.de.result import DEResult
from genewinnow.errors import InputError, not_found
from genewinnow.figures import palette
from genewinnow.figures.chart import (
    Axis,
    Chart,
    Guide,
    Intervals,
    Line,
    Mark,
    Points,
    Ramp,
    Tiles,
    draw,
    joining_path,
    named_axis,
    shortened,
)
from genewinnow.options import as_tuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LONGEST_NAME = 44


@documented
def pathways(
    result: DEResult,
    *,
    contrast: str | None = None,
    gene_sets: int | str | Sequence[str] = 15,
    ax: Axes | None = None,
) -> Figure:
    """Plot the effects of the leading gene sets: with intervals in one cell type, or as tiles in several.

    Called sets are filled, or starred.

    Parameters
    ----------
    gene_sets : int, str or list of str
        How many of the leading sets to show, or the sets' names.
    {options}

    {returns}

    {raises}
        If no set has an effect in this contrast, as in a joint test, or a name is not in the result.

    {examples}
    {analyse}
    >>> figure = gw.plot.pathways(result.retest(gene_sets={"first": cells.var_names[:20]}))
    """
    names = () if isinstance(gene_sets, int | np.integer) else as_tuple(gene_sets)
    require_sets(result, names)
    table = TABLE.conform([result.in_order().enrichment])  # a result of 0.2.0 has no effects
    contrasts = list(table["contrast"].unique())
    if contrast is not None and contrast not in contrasts:
        raise not_found(contrast, "a tested contrast", contrasts)
    rows = table[table["contrast"] == (contrast or contrasts[0])]
    if isinstance(gene_sets, int | np.integer):
        names = tuple(leading_sets(rows, max(gene_sets, 0)))
    if (chart := effects_chart(result, rows, names)) is None:
        raise InputError(
            "No set to show has an effect. A joint test has none, nor has a set of too few tested genes: "
            "see `enrichment`. Name another with contrast= or gene_sets=."
        )
    return draw([chart], ax)


def leading_sets(rows: pd.DataFrame, most: int) -> list[str]:
    """The tested sets with the smallest p-values in some rows of `enrichment`."""
    ranked = rows.dropna(subset="pvalue").sort_values("pvalue", kind="stable")
    return list(ranked["gene_set"].unique()[:most])


def effects_chart(result: DEResult, rows: pd.DataFrame, names: Sequence[str]) -> Chart | None:
    """Some sets in one contrast's rows of `enrichment`, or nothing if none of them has an effect."""
    names = list(dict.fromkeys(names))
    rows = rows[rows["gene_set"].isin(names)]
    if rows["effect"].isna().all():
        return None
    types = list(rows["cell_type"].unique())
    effect, low, high, padj = (
        rows.pivot(index="gene_set", columns="cell_type", values=column).loc[names, types].to_numpy()
        for column in ("effect", "ci_low", "ci_high", "padj")
    )
    called = padj <= result.settings.fdr
    label = f"mean {fold_change_label(result)}"
    # Collections start every name alike, as in 'HALLMARK_'.
    collection = names[0].partition("_")[0]
    if not all(name.startswith(f"{collection}_") for name in names):
        collection = ""
    start = len(collection) + 1 if collection else 0
    down = named_axis((name[start:] for name in names), collection, reverse=True)
    title = rows["contrast"].iloc[0]
    height = 2 + 0.25 * len(names)
    if len(types) > 1:
        reach = float(np.nanmax(np.abs(effect))) or 1.0
        tiles = Tiles(effect, Ramp(label, -reach, reach, palette.SIGNED), np.where(called, "*", ""))
        across = named_axis(types, f"* called at FDR {result.settings.fdr:g}")
        return Chart(title, across, down, [tiles], (6 + 0.45 * len(types), height + 0.8))
    places = np.arange(len(names))
    x = effect[:, 0]
    colour = np.where(x > 0, palette.UP, palette.DOWN)
    marks: list[Mark] = [
        Guide("x", 0),
        Intervals(places, low[:, 0], high[:, 0], across=True, colour=colour),
        Points(x, places, 2.8, rows=called[:, 0], colour=colour, names=names),
        Points(x, places, 2.5, "hollow", rows=~called[:, 0], colour=colour, names=names),
    ]
    return Chart(f"{types[0]}: {title}", Axis(f"{label}, with 95% interval"), down, marks, (8, height))


@documented
def pathway(
    result: DEResult,
    name: str,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot one gene set's score in each donor, not adjusted for covariates. Lines join a donor's conditions.

    Parameters
    ----------
    name : str
        The gene set.
    {options}

    {returns}

    {raises}
        If the set, the cell type or the contrast is not in the result, or the set has no tested gene.

    {examples}
    {analyse}
    >>> figure = gw.plot.pathway(result.retest(gene_sets={"first": cells.var_names[:20]}), "first")
    """
    result = result.in_order()
    require_sets(result, [name])
    test = comparison(result, cell_type, contrast)
    scores = sample_scores(result, test.cell_type, {test.contrast: [name]})[test.contrast][name]
    if scores.isna().all():
        raise InputError(f"'{name}' has no tested gene in '{test.cell_type}'. Name another set or cell type.")
    return draw(
        [scores_chart(result, test, donor_rows(result, test.cell_type, test.contrast), name, scores)], ax
    )


def scores_chart(
    result: DEResult, test: ShownContrast, donors: pd.DataFrame, name: str, scores: pd.Series
) -> Chart:
    """A set's `sample_scores` in the `donor_rows` of the test's cell type."""
    x = donors["x"].to_numpy()
    y = scores.loc[donors.index]
    path = joining_path(donors["donor"], x)
    means = y.groupby(donors["visit"]).transform("mean")
    colours = donors["level"].map(palette.group_colour)
    marks = [
        Line(np.append(x, np.nan)[path], np.append(means, np.nan)[path], colour=palette.QUIET, id="pairs"),
        Points(x, y, 1.9 if len(x) > 80 else 2.9, colour=colours, names=donors["label"], id="donors"),
    ]
    rows = test.rows_of(result.enrichment)
    padj = rows["padj"][rows["gene_set"] == name].iloc[0]
    verdict = "not tested" if np.isnan(padj) else f"adjusted p {padj:.2g}"
    levels = levels_of(result, donors)
    across = named_axis(levels, result.question.condition) if levels else Axis(result.question.condition)
    up = Axis("score: log2, relative to like genes")
    title = f"{shortened(name, _LONGEST_NAME)}\n{test.title}, {verdict}"
    return Chart(title, across, up, marks, (max(5.4, 0.9 * len(levels)), 4.2))
