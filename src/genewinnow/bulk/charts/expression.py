"""Charts of the types' expression: one gene by sample, the genes that change, and those that are resolved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genewinnow.bulk.charts import documented
from genewinnow.bulk.expression.declared import FDR, RESOLVED, UNTOLD
from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.errors import InputError, not_found, option
from genewinnow.figures import palette
from genewinnow.figures.chart import Axis, Bars, Chart, Intervals, Mark, Points, draw, named_axis
from genewinnow.genes import find_genes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMED = 40  # samples
_MOST_PANELS = 6


@documented
def type_expression(
    result: Deconvolution,
    gene: str,
    *,
    cell_type: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Plot a gene's expression within types, for each sample, with 95% intervals.

    Parameters
    ----------
    gene : str
        The gene's name, symbol or id.
    cell_type : str, optional
        The type. By default there is a panel for each of the six that supply most of the gene.
    {options}

    {returns}

    {raises}
        If the result is not a deconvolution, or has no such gene or type.

    {examples}
    {deconvolve}
    >>> figure = gw.plot.type_expression(result, "GENE0001")
    """
    profiles = result._profiles
    [position] = find_genes([gene], result.panel.names)
    if position not in profiles.bulk.genes:
        raise InputError(f"'{gene}' is not in the bulk table. Choose a gene of `resolution`.")
    own = result.resolution.query(f"gene_index == {position}")
    types = list(own.nlargest(_MOST_PANELS, "share")["cell_type"]) if cell_type is None else [cell_type]
    return draw(gene_charts(result, position, types), ax)


def gene_charts(result: Deconvolution, gene: int, cell_types: Sequence[str]) -> list[Chart]:
    """A chart for each type, of the gene at this position in the reference. Samples stand by group."""
    profiles = result._profiles
    row = np.flatnonzero(profiles.bulk.genes == gene)
    samples = result.in_order().samples
    group, levels = pd.factorize(samples["group"] if "group" in samples else np.full(len(samples), ""))
    order = np.argsort(group, kind="stable")
    place = np.argsort(order)
    names = samples["sample"].to_numpy(dtype=object)
    across = named_axis(names[order]) if len(names) <= _MOST_NAMED else Axis("samples", numbers="whole")
    charts = []
    for cell_type in cell_types:
        mean, low, high = profiles.estimate(cell_type, row)[:, 0]
        marks: list[Mark] = []
        for number, level in enumerate(levels):
            colour = palette.group_colour(number)
            rows = (group == number) & profiles.fitted
            marks.append(Intervals(place, low, high, rows=rows, colour=colour, opacity=0.5))
            marks.append(Points(place, mean, 2.5, rows=rows, colour=colour, label=str(level), names=names))
        status = profiles.status[row[0], profiles.index_of(cell_type)]
        title = f"{result.panel.names.shown[gene]} in {cell_type}"
        title += "" if status == RESOLVED else f" ({status})"
        charts.append(Chart(title, across, Axis("counts per million", low=0), marks, (6, 3.2)))
    return charts


@documented
def type_genes(result: Deconvolution, *, contrast: str | None = None, ax: Axes | None = None) -> Figure:
    """Plot how many genes rise and fall within each type at FDR 0.05, and how many change in no clear type.

    Parameters
    ----------
    contrast : str, optional
        The contrast. By default the calls of all contrasts are added up.
    {options}

    {returns}

    {raises}
        If the result is not a deconvolution with a condition, or has no such contrast.

    {examples}
    {tissue}
    >>> import pandas as pd
    >>> bulk = tissue.bulk(12)[0]
    >>> bulk.iloc[::20, 1::2] *= 4
    >>> sheet = pd.DataFrame({"sample": bulk.columns, "group": ["control", "case"] * 6})
    >>> result = gw.deconvolve(bulk, cells, cell_type="cell_type", samples=sheet, condition="group")
    >>> figure = gw.plot.type_genes(result)
    """
    contrasts = list(result.type_genes["contrast"].unique())
    if not contrasts:
        raise InputError(
            f"This result has no `type_genes`. Run `deconvolve` with {option('samples')} and "
            f"{option('condition')}."
        )
    if contrast is not None and contrast not in contrasts:
        raise not_found(contrast, "a contrast of this result", contrasts)
    return draw([change_chart(result, contrast)], ax)


def change_chart(result: Deconvolution, contrast: str | None = None) -> Chart:
    tests = result.type_genes
    tests = tests if contrast is None else tests[tests["contrast"] == contrast]
    types = list(result.panel.reference.types)
    called = tests[tests["padj"] <= FDR]
    kinds = {
        "up": (called["log2fc"] >= 0, palette.UP),
        "down": (called["log2fc"] < 0, palette.DOWN),
        "in a joint test": (called["log2fc"].isna(), palette.CALLED),
    }
    parts = {
        label: (np.append(_count(called[rows], types), 0), colour) for label, (rows, colour) in kinds.items()
    }
    n_untold = len(tests[tests["status"] == UNTOLD].drop_duplicates(["gene_index", "contrast"]))
    parts["type not known"] = (np.append(np.zeros(len(types)), n_untold), palette.QUIET)
    return _stacked(contrast or "Genes that change within types", [*types, "cannot be told"], parts)


@documented
def resolved_genes(result: Deconvolution, *, ax: Axes | None = None) -> Figure:
    """Plot for how many genes the bulk shows each type's own expression, and why not for the others.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the result is not a deconvolution, or did not keep its bulk.

    {examples}
    {deconvolve}
    >>> figure = gw.plot.resolved_genes(result)
    """
    return draw([resolution_chart(result)], ax)


def resolution_chart(result: Deconvolution) -> Chart:
    status = result._profiles.status
    labels = dict.fromkeys([RESOLVED, *sorted(pd.unique(status.ravel()))])
    colours = (palette.DOWN, palette.BARS, palette.QUIET, palette.CALLED)
    parts = {
        label: ((status == label).sum(axis=0), colour) for label, colour in zip(labels, colours, strict=False)
    }
    return _stacked("Genes that can be followed in each type", result.panel.reference.types, parts)


def _count(rows: pd.DataFrame, types: list[str]) -> np.ndarray:
    return rows["cell_type"].value_counts().reindex(types, fill_value=0).to_numpy()


def _stacked(title: str, names: Sequence[str], parts: dict[str, tuple[np.ndarray, str]]) -> Chart:
    """A bar for each name, made of the parts that have any genes."""
    base = np.zeros(len(names))
    marks = []
    for label, (counts, colour) in parts.items():
        if counts.any():
            marks.append(Bars(np.arange(len(names)), counts, base, across=True, colour=colour, label=label))
            base = base + counts
    across = Axis("genes", low=0, high=None if marks else 1, numbers="whole")
    return Chart(title, across, named_axis(names, reverse=True), marks, (6, 1.8 + 0.3 * len(names)))
