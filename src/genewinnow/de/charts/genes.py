"""Charts of the genes: volcano, forest, standard error, and one gene in each donor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genewinnow.arrays import Ints, Mask
from genewinnow.de.charts import (
    ShownContrast,
    comparison,
    documented,
    donor_rows,
    fold_change_label,
    gene_labels,
    levels_of,
)
from genewinnow.de.result import DEResult
from genewinnow.de.schema import log10pvalues
from genewinnow.errors import InputError, not_found
from genewinnow.figures import palette
from genewinnow.figures.chart import (
    Axis,
    Chart,
    Guide,
    Intervals,
    Labels,
    Line,
    Mark,
    Points,
    draw,
    joining_path,
    named_axis,
)
from genewinnow.genes import match_sets
from genewinnow.io.gene_sets import read_gene_sets

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDE_RANGE = 20  # the highest donor over the lowest, beyond which a gene's axis is logarithmic
COUNTS = Axis("counts per million", zero=True)
LOG_COUNTS = Axis("counts per million (log scale)", "log1p", zero=True, ticks=(0, *(10**n for n in range(7))))

Marked = str | Sequence[str] | Mapping[str, Sequence[str]] | None


@documented
def volcano(
    result: DEResult,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    gene_sets: Marked = None,
    labels: str | Sequence[str] | None = None,
    n_labels: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot each gene's significance against its fold change.

    A joint test has no fold change, so it is drawn against mean count. The FDR line is drawn
    if one p-value parts the calls from the rest.

    Parameters
    ----------
    n_labels : int, optional
        How many of the leading calls to name. By default these are ten, or none beside `labels`.
    {options}

    {returns}

    {raises}
        If the cell type, the contrast or a gene set is not in the result, or a gene was not tested.

    {examples}
    {analyse}
    >>> figure = gw.plot.volcano(result, labels=["GENE0003"], n_labels=5)
    """
    test = comparison(result, cell_type, contrast)
    if n_labels is None:
        n_labels = 10 if labels is None else 0
    return draw([volcano_chart(result, test, _members(result, test, gene_sets), n_labels, labels)], ax)


def volcano_chart(
    result: DEResult,
    test: ShownContrast,
    sets: Mapping[str, Mask],
    n_labels: int,
    labels: str | Sequence[str] | None = None,
) -> Chart:
    """The rows of its marks are those of `test.genes`."""
    x = test.genes["mean_count" if test.is_joint else "log2fc"].to_numpy()
    y = test.heights
    called = test.called

    def cloud(name: str, rows: Mask, colour: str, radius: float = 1.9) -> Points:
        return Points(x, y, radius, rows=rows, label=f"{name} ({rows.sum():,})", colour=colour, id="genes")

    marks: list[Mark] = [cloud("not called", ~called, palette.QUIET, 1.5)]
    if sets or test.is_joint:
        marks.append(cloud("called", called, palette.CALLED if sets else palette.UP))  # sets get the colours
    else:
        marks += [cloud("down", called & (x < 0), palette.DOWN), cloud("up", called & (x >= 0), palette.UP)]
    is_zero = np.isinf(log10pvalues(test.genes))
    marks.append(
        Points(x, y, 2.5, "triangle", rows=is_zero, label="p = 0, drawn at the top", colour=palette.INK)
    )
    coloured = zip(sets.items(), cycle(palette.MARKS))
    for (name, inside), colour in sorted(coloured, key=lambda entry: -entry[0][1].sum()):  # smaller on top
        marks.append(cloud(name, inside, colour))
    if test.fdr_height is not None:
        marks.append(Guide("y", test.fdr_height, label=f"FDR {test.fdr:g}"))
    leading = np.flatnonzero(called)[: max(n_labels, 0)]
    marks += gene_labels(x, y, test.genes["symbol"], test.rows_named(result, labels), leading)
    across = Axis(fold_change_label(result), margin=0.08)
    if test.is_joint:
        across = Axis("mean count (a joint test has no fold change)", "log")
    return Chart(test.title, across, Axis("−log10 p-value", zero=True, margin=0.08), marks, (6.4, 5.4))


@documented
def forest(
    result: DEResult,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    genes: int | str | Sequence[str] = 30,
    gene_sets: Marked = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot some genes' fold changes with their 95% intervals. Calls are filled.

    A gene takes the colour of the first set that holds it.

    Parameters
    ----------
    genes : int, str or list of str
        How many of the leading genes to show, or the genes' names.
    {options}

    {returns}

    {raises}
        If the contrast is a joint test, or a gene was not tested.

    {examples}
    {analyse}
    >>> figure = gw.plot.forest(result, genes=10)
    """
    test = comparison(result, cell_type, contrast)
    test.require_fold_changes()
    shown = _chosen(result, test, genes)
    shown = shown[np.argsort(test.genes["log2fc"].to_numpy()[shown], kind="stable")]
    table = test.genes.iloc[shown]
    called = test.called[shown]
    places = np.arange(len(shown))
    sets = _members(result, test, gene_sets)
    groups = [(f"{name}, ", sets[name][shown], colour) for name, colour in zip(sets, cycle(palette.MARKS))]
    is_left = np.ones(len(shown), dtype=bool)
    marks: list[Mark] = [Guide("x", 0)]
    for name, inside, colour in [*groups, ("other, " if sets else "", is_left.copy(), palette.DOWN)]:
        rows = inside & is_left
        is_left &= ~rows
        x = table["log2fc"]
        marks += [
            Intervals(places, table["ci_low"], table["ci_high"], across=True, rows=rows, colour=colour),
            Points(x, places, 2.8, rows=rows & called, label=f"{name}called", colour=colour),
            Points(x, places, 2.5, "hollow", rows=rows & ~called, label=f"{name}not called", colour=colour),
        ]
    across = Axis(f"{fold_change_label(result)}, with 95% interval")
    return draw(
        [
            Chart(
                test.title,
                across,
                named_axis(table["symbol"], italic=True),
                marks,
                (6, 1.8 + 0.19 * len(shown)),
            )
        ],
        ax,
    )


@documented
def standard_error(
    result: DEResult,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    labels: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the fold change's standard error against mean count, by dispersion status if there is a fit.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the contrast is a joint test, which has no fold change.

    {examples}
    {analyse}
    >>> figure = gw.plot.standard_error(result)
    """
    test = comparison(result, cell_type, contrast)
    test.require_fold_changes()
    genes = test.genes
    marks: list[Mark] = []
    for status, colour in {**palette.DISPERSION, "": palette.DOWN}.items():
        rows = genes["dispersion_status"] == status
        label = f"{status or 'tested'} ({rows.sum():,})"
        marks.append(
            Points(
                genes["mean_count"], genes["log2fc_se"], rows=rows, label=label, colour=colour, opacity=0.5
            )
        )
    marks += gene_labels(
        genes["mean_count"], genes["log2fc_se"], genes["symbol"], test.rows_named(result, labels)
    )
    up = Axis("standard error of log2 fold change", "log")
    return draw([Chart(test.title, Axis("mean count", "log"), up, marks)], ax)


@documented
def gene(
    result: DEResult,
    name: str,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot one gene's counts per million in each donor, not adjusted for covariates.

    Lines join a donor's conditions. A donor on whom the call depends is ringed and named. The scale is
    logarithmic if donors differ over 20-fold.

    Parameters
    ----------
    name : str
        The gene's name, symbol or Ensembl id.
    {options}

    {returns}

    {raises}
        If the gene, the cell type or the contrast is not in the result.

    {examples}
    {analyse}
    >>> figure = gw.plot.gene(result, "GENE0003")
    """
    result = result.in_order()
    test = comparison(result, cell_type, contrast)
    (index,) = result.gene_positions([name])
    symbol = result.census.names.shown[index]
    return draw(
        [gene_chart(result, test, donor_rows(result, test.cell_type, test.contrast), symbol, index)], ax
    )


def gene_chart(result: DEResult, test: ShownContrast, donors: pd.DataFrame, name: str, index: int) -> Chart:
    """The gene at `index` in the input, in the `donor_rows` of the test's cell type."""
    x = donors["x"].to_numpy()
    y = result.census.counts[donors.index, index] * donors["per_million"]
    path = joining_path(donors["donor"], x)
    means = y.groupby(donors["visit"]).transform("mean")
    verdict = "not tested"
    is_decisive = np.zeros(len(donors), dtype=bool)
    for row in test.genes[test.genes["gene_index"] == index].to_dict("records"):
        verdict = f"adjusted p {row['padj']:.2g}" + ("" if test.is_joint else f", log2FC {row['log2fc']:.3g}")
        is_decisive = (donors["unit"] == row["depends_on_donor"]).to_numpy()
    colours = donors["level"].map(palette.group_colour)
    marks = [
        Line(np.append(x, np.nan)[path], np.append(means, np.nan)[path], colour=palette.QUIET, id="pairs"),
        Points(x, y, 1.9 if len(x) > 80 else 2.9, colour=colours, names=donors["label"], id="donors"),
        Points(x, y, 5, "ring", rows=is_decisive, colour=palette.INK, id="decisive"),
        Labels(x, y, rows=is_decisive, names=donors["label"], id="decisive"),
    ]
    levels = levels_of(result, donors)
    across = named_axis(levels, result.question.condition) if levels else Axis(result.question.condition)
    up = COUNTS
    if y.max() > WIDE_RANGE * (y.min() + donors["per_million"].median()):  # one count more, for zeros
        up = replace(LOG_COUNTS, ticks=[tick for tick in LOG_COUNTS.ticks or () if tick <= y.max()])
    return Chart(f"{name}, {test.title}\n{verdict}", across, up, marks, (max(4.8, 0.9 * len(levels)), 4.2))


def _chosen(result: DEResult, test: ShownContrast, genes: int | str | Sequence[str]) -> Ints:
    """Positions in `test.genes`."""
    if isinstance(genes, int | np.integer):
        shown: Ints = np.arange(min(genes, len(test.genes)))
    else:
        shown = test.rows_named(result, genes)
    if not len(shown):
        raise InputError("genes= must be a number above 0, or at least one name.")
    return shown


def _members(result: DEResult, test: ShownContrast, wanted: Marked) -> dict[str, Mask]:
    """Which of the tested genes are in each set to be marked."""
    if isinstance(wanted, Mapping):
        sets = match_sets(read_gene_sets(wanted), result.census.names, enough=1)[0]
        return {name: np.isin(test.genes["gene_index"], genes) for name, genes in sets.items()}
    if wanted is None:
        wanted = list(result.gene_sets) if len(result.gene_sets) <= len(palette.MARKS) else []
    names = [wanted] if isinstance(wanted, str) else wanted
    for name in names:
        if name not in result.gene_sets:
            raise not_found(name, "a gene set of this result", result.gene_sets)
    return {name: np.isin(test.genes["gene_index"], result.gene_sets[name]) for name in names}
