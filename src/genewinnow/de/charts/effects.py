"""Figures of the genes' effects: volcano, forest, and standard error."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genewinnow.arrays import Mask
from genewinnow.de.charts.numbers import Comparison, comparison, fold_change_label
from genewinnow.de.findings import Findings
from genewinnow.errors import InputError, not_found
from genewinnow.figures import palette
from genewinnow.figures.canvas import GUIDE, describe, dots, label_points, legend, name_ticks, panels

Marked = str | Sequence[str] | Mapping[str, Sequence[str]] | None


def volcano(
    result: Findings,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    gene_sets: Marked = None,
    n_labels: int = 10,
    ax: Axes | None = None,
) -> Figure:
    """Significance against fold change, or against mean count for a joint test.

    `gene_sets` names sets of the result to colour, or maps new names to genes. By default all of
    the result's sets are coloured, if there are at most four. The leading `n_labels` calls are named.
    """
    test = comparison(result, cell_type, contrast)
    sets = _members(result, test, gene_sets)
    figure, (ax,) = panels(ax, size=(6.4, 5.4))
    x, y = test.genes["mean_count" if test.is_joint else "log2fc"].to_numpy(), test.heights
    called, is_zero = test.called, (test.genes["pvalue"] == 0).to_numpy()
    kinds = [("not called", ~called, palette.QUIET)]
    ax.set_xscale("log" if test.is_joint else "linear")
    if sets or test.is_joint:
        kinds.append(("called", called, palette.CALLED if sets else palette.UP))  # sets get the colours
    else:
        kinds += [("down", called & (x < 0), palette.DOWN), ("up", called & (x >= 0), palette.UP)]
    for name, chosen, colour in kinds:
        dots(ax, x[chosen], y[chosen], f"{name} ({chosen.sum():,})", color=colour)
    dots(ax, x[is_zero], y[is_zero], "p = 0, drawn at the top", color=palette.INK, marker="^", s=22)
    for (name, inside), colour in zip(sets.items(), cycle(palette.MARKS)):
        smaller_on_top = 2 - inside.mean()
        dots(ax, x[inside], y[inside], f"{name} ({inside.sum():,})", color=colour, zorder=smaller_on_top)
    if test.fdr_height is not None:
        ax.axhline(test.fdr_height, label=f"FDR {test.fdr:g}", **GUIDE)
    ax.margins(0.08)
    describe(ax, test.title, "mean count" if test.is_joint else fold_change_label(result), "−log10 p-value")
    leading = np.flatnonzero(called)[: max(n_labels, 0)]
    label_points(ax, x[leading], y[leading], test.genes["gene"].iloc[leading])
    legend(ax)
    return figure


def forest(
    result: Findings,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    genes: int | str | Sequence[str] = 30,
    gene_sets: Marked = None,
    ax: Axes | None = None,
) -> Figure:
    """Fold changes with their 95% intervals, for some leading genes or those named. Calls are filled.

    `gene_sets` is as in `volcano`. A gene takes the colour of the first set that holds it.
    """
    test = _with_fold_changes(comparison(result, cell_type, contrast))
    shown = _chosen(result, test, genes)
    shown = shown[np.argsort(test.genes["log2fc"].to_numpy()[shown], kind="stable")]
    table, called = test.genes.iloc[shown], test.called[shown]
    sets = _members(result, test, gene_sets)
    figure, (ax,) = panels(ax, size=(6, 1.8 + 0.19 * len(shown)))
    groups = [(name, inside[shown], c) for (name, inside), c in zip(sets.items(), cycle(palette.MARKS))]
    left = np.ones(len(shown), dtype=bool)
    for name, inside, colour in [*groups, ("other" if sets else "", left.copy(), palette.DOWN)]:
        place = np.flatnonzero(inside & left)
        left[place] = False
        rows = table.iloc[place]
        ax.hlines(place, rows["ci_low"], rows["ci_high"], color=colour, linewidth=1.2)
        for chosen, kind, fill in (
            (called[place], "called", colour),
            (~called[place], "not called", "white"),
        ):
            style = {"facecolors": fill, "edgecolors": colour, "linewidths": 1, "s": 26, "zorder": 3}
            dots(ax, rows["log2fc"][chosen], place[chosen], f"{name}, {kind}" if name else kind, **style)
    ax.axvline(0, **GUIDE)
    name_ticks(ax.yaxis, range(len(shown)), table["gene"], fontsize=8)
    ax.set_ylim(-0.8, len(shown) - 0.2)
    describe(ax, test.title, f"{fold_change_label(result)}, with 95% interval", "")
    legend(ax)
    return figure


def standard_error(
    result: Findings, *, cell_type: str | None = None, contrast: str | None = None, ax: Axes | None = None
) -> Figure:
    """The fold change's standard error against mean count, by dispersion status if there is a fit."""
    test = _with_fold_changes(comparison(result, cell_type, contrast))
    figure, (ax,) = panels(ax)
    for status, colour in {**palette.DISPERSION, "": palette.DOWN}.items():
        rows = test.genes[test.genes["dispersion_status"] == status]
        name = f"{status or 'tested'} ({len(rows):,})"
        dots(ax, rows["mean_count"], rows["log2fc_se"], name, color=colour, alpha=0.5)
    ax.set(xscale="log", yscale="log")
    describe(ax, test.title, "mean count", "standard error of log2 fold change")
    legend(ax)
    return figure


def _with_fold_changes(test: Comparison) -> Comparison:
    if test.is_joint:
        raise InputError(
            f"'{test.contrast}' is a joint test, which has no fold change. Name another with contrast=."
        )
    return test


def _chosen(result: Findings, test: Comparison, genes: int | str | Sequence[str]) -> np.ndarray:
    """Positions in `test.genes`."""
    if isinstance(genes, int | np.integer):
        shown = np.arange(min(genes, len(test.genes)))
    else:
        names = [genes] if isinstance(genes, str) else list(genes)
        shown = np.flatnonzero(test.genes["gene"].isin(names))
        if missing := sorted(set(names) - set(test.genes["gene"].iloc[shown])):
            result.gene_positions(missing)  # a misspelt name gets the better message
            raise InputError(f"'{missing[0]}' was not tested in '{test.cell_type}'. Leave it out of genes=.")
    if not len(shown):
        raise InputError("genes= must be a number above 0, or at least one name.")
    return shown


def _members(result: Findings, test: Comparison, wanted: Marked) -> dict[str, Mask]:
    """Which of the tested genes are in each set to be marked."""
    if isinstance(wanted, Mapping):
        return {
            name: test.genes["gene"].isin([held] if isinstance(held, str) else held).to_numpy()
            for name, held in wanted.items()
        }
    if wanted is None:
        wanted = list(result.gene_sets) if len(result.gene_sets) <= len(palette.MARKS) else []
    names = [wanted] if isinstance(wanted, str) else wanted
    for name in names:
        if name not in result.gene_sets:
            raise not_found(name, "a gene set of this result", result.gene_sets)
    return {name: np.isin(test.genes["gene_index"], result.gene_sets[name]) for name in names}
