"""Figures of the checks: p-values, shuffled labels, the donor map, and what could have been seen."""

from __future__ import annotations

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from genewinnow.de.charts.numbers import PVALUE_BINS, comparison, donor_rows, fold_change_label
from genewinnow.de.findings import Findings
from genewinnow.errors import InputError
from genewinnow.figures import palette
from genewinnow.figures.canvas import GUIDE, describe, dots, fonts, label_points, legend, panels, plain


def pvalue_histogram(
    result: Findings, *, cell_type: str | None = None, contrast: str | None = None, ax: Axes | None = None
) -> Figure:
    """The tested genes' p-values, beside the line that uniform ones would reach."""
    test = comparison(result, cell_type, contrast)
    figure, (ax,) = panels(ax)
    counts, edges = test.histogram(), np.arange(PVALUE_BINS) / PVALUE_BINS
    ax.bar(edges, counts, 1 / PVALUE_BINS, align="edge", color=palette.BARS, edgecolor="white")
    ax.axhline(counts.mean(), label="uniform", **GUIDE)
    ax.set_xlim(0, 1)
    describe(ax, test.title, "p-value", "genes")
    legend(ax)
    return figure


def shuffles(
    result: Findings, *, cell_type: str | None = None, contrast: str | None = None, ax: Axes | None = None
) -> Figure:
    """The number of calls under each shuffle of the labels, beside that under the true ones."""
    result = result.in_order()
    _require_checks(result)
    test = comparison(result, cell_type, contrast)
    rows = test.rows_of(result.shuffles)
    if not len(rows):
        raise InputError(
            f"No labels were shuffled for '{test.title}': shuffles= was 0, or the design allows none."
        )
    figure, (ax,) = panels(ax)
    ax.vlines(rows["shuffle"], 0, rows["n_called"], color=palette.DOWN)
    dots(ax, rows["shuffle"], rows["n_called"], "shuffled labels", color=palette.DOWN, s=34)
    n_called = int(test.called.sum())
    ax.axhline(n_called, color=palette.UP, label=f"true labels ({n_called:,})")
    top = max(n_called, rows["n_called"].max(), 1)
    ax.set_ylim(-0.04 * top, 1.08 * top)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    describe(ax, test.title, "shuffle", f"genes called at FDR {test.fdr:g}")
    legend(ax)
    return figure


def donor_map(result: Findings, *, cell_type: str | None = None, ax: Axes | None = None) -> Figure:
    """Donors on the two main axes of expression. Outliers and contradicted sexes are ringed and named."""
    result = result.in_order()
    _require_checks(result)
    name = result.cell_type(cell_type).name
    rows, levels = donor_rows(result, name), result.census.columns.levels
    figure, (ax,) = panels(ax)
    for level, colour in zip(levels, cycle(palette.GROUPS)):
        arm = rows[rows["condition"] == level]
        dots(ax, arm["map_x"], arm["map_y"], level, color=colour, s=40)
    if not levels:
        points = ax.scatter(rows["map_x"], rows["map_y"], c=rows["x"], s=40, cmap="viridis")
        ax.figure.colorbar(points, ax=ax).set_label(plain(result.question.condition), fontfamily=fonts())
    odd = rows[rows["is_odd"]]
    ring = {"facecolors": "none", "edgecolors": palette.INK, "linewidths": 1, "s": 110}
    dots(ax, odd["map_x"], odd["map_y"], "outlying, or sex contradicted", **ring)
    ax.margins(0.12)
    describe(ax, f"{name}: donors", "first axis of expression", "second axis of expression")
    label_points(ax, odd["map_x"], odd["map_y"], odd["label"])
    legend(ax)
    return figure


def detectable_change(
    result: Findings, *, cell_type: str | None = None, contrast: str | None = None, ax: Axes | None = None
) -> Figure:
    """The fold change that would be called with 80% power, by expression level."""
    result = result.in_order()
    _require_checks(result)
    test = comparison(result, cell_type, contrast)
    rows = test.rows_of(result.power)
    if not len(rows):
        raise InputError(
            f"'{test.contrast}' is a joint test, which has no fold change. Name another with contrast=."
        )
    figure, (ax,) = panels(ax)
    ax.plot(rows["mean_count"], rows["detectable_log2fc"], "o-", color=palette.DOWN)
    ax.set_xscale("log")
    ax.set_ylim(bottom=0)
    describe(ax, f"{test.title}\ndetectable with 80% power", "mean count", fold_change_label(result))
    return figure


def _require_checks(result: Findings) -> None:
    if not result.settings.checks:
        raise InputError("This plot shows a check, and the checks were off. Run again with checks=True.")
