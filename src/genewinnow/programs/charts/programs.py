"""Figures of programs, or of an autoencoder's dimensions. A program is a name, or a number from 1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genewinnow.design.labels import own_name
from genewinnow.errors import InputError, listing, not_found
from genewinnow.figures.canvas import GUIDE, describe, dots, legend, name_ticks, panels
from genewinnow.figures.palette import BARS, DOWN, GROUPS, INK, UP
from genewinnow.programs.charts.numbers import Shown, Source, some_programs


def signed_bars(ax: Axes, names: pd.Series, values: pd.Series) -> None:
    """A bar for each name, the first on top."""
    ax.barh(range(len(values)), values, color=[UP if value > 0 else DOWN for value in values])
    name_ticks(ax.yaxis, range(len(values)), names, fontsize=8)
    ax.invert_yaxis()
    ax.axvline(0, color=INK, linewidth=0.6)


def _label(found: Shown, column: str) -> pd.Series:
    groups = found.view.labels.select_dtypes(exclude="number")
    if (column := own_name(found.view.labels, column)) not in found.view.labels:
        kept = listing(found.view.labels.columns) or "none"
        raise InputError(
            f"The result keeps no column '{column}', only those that the run named ({kept}). "
            f"Run it again with show='{column}'."
        )
    if column not in groups:
        raise not_found(column, "a column of labels that the result keeps (by)", groups.columns)
    return groups[column]


def program_genes(result: Source, program: str | int = 1, *, n: int = 25, ax: Axes | None = None) -> Figure:
    """The largest weights of one program. Of a list's genes, those that compute the score are marked."""
    found = some_programs(result)
    name = found.names[found.position(program)]
    genes = found.genes[found.genes["program"] == name].head(n)
    figure, (axes,) = panels(ax, size=(5, 1.6 + 0.17 * len(genes)))
    signed_bars(axes, genes["gene"], genes["weight"])
    if "score_weight" in genes:
        rows = np.flatnonzero(genes["score_weight"])
        dots(axes, genes["weight"].to_numpy()[rows], rows, "computes the score", color=INK, s=16)
        legend(axes)
    describe(axes, name, "weight", "")
    return figure


def program_scores(
    result: Source, program: str | int = 1, *, by: str | None = None, ax: Axes | None = None
) -> Figure:
    """The cells in order of their score, coloured by a column of labels."""
    found = some_programs(result)
    at = found.position(program)
    scores = found.scores[:, at]
    rank = scores.argsort().argsort()
    figure, (axes,) = panels(ax)
    groups = pd.Series("cells", range(len(scores))) if by is None else _label(found, by)
    for number, (level, cells) in enumerate(groups.groupby(groups).indices.items()):
        dots(axes, rank[cells], scores[cells], level, color=GROUPS[number % len(GROUPS)])
    axes.axhline(0, **GUIDE)
    describe(axes, found.names[at], "cells, in order", "score")
    legend(axes)
    return figure


def scores_by_group(result: Source, by: str, program: str | int = 1, *, ax: Axes | None = None) -> Figure:
    """Box plots of a program's scores in each group of cells."""
    found = some_programs(result)
    at, groups = found.position(program), _label(found, by)
    members = groups.groupby(groups).indices
    figure, (axes,) = panels(ax)
    style = {
        "boxprops": {"facecolor": BARS},
        "medianprops": {"color": INK},
        "flierprops": {"markersize": 1.5},
    }
    axes.boxplot([found.scores[cells, at] for cells in members.values()], patch_artist=True, **style)  # type: ignore[arg-type]
    name_ticks(axes.xaxis, range(1, len(members) + 1), members, rotation=45, ha="right")
    describe(axes, found.names[at], by, "score")
    return figure


def program_map(
    result: Source,
    programs: Sequence[str | int] | None = None,
    *,
    genes: int = 0,
    basis: str | None = None,
    ax: Sequence[Axes] | None = None,
) -> Figure:
    """A map of the cells for each program, each followed by maps of up to five of its leading `genes`."""
    found = some_programs(result)
    basis = next(iter(found.view.maps)) if basis is None else basis
    if basis not in found.view.maps:
        raise not_found(basis, "a map that the result keeps (basis)", found.view.maps)
    layers = []
    for at in map(found.position, found.names if programs is None else programs):
        layers.append((found.names[at], found.scores[:, at]))
        own = found.genes.loc[found.genes["program"] == found.names[at], "gene"]
        for gene in own[own.isin(found.view_genes)].head(genes):
            layers.append((gene, found.view.expression[:, found.view_genes.index(gene)].astype(float)))
    figure, axes = panels(ax, len(layers), (3.8, 3.2))
    for each, (title, values) in zip(axes, layers, strict=True):
        order = np.argsort(values)
        low, high = np.quantile(values, [0.01, 0.995])
        x, y = found.view.maps[basis][order].T
        cloud = each.scatter(x, y, c=values[order], s=4, linewidths=0, vmin=low, vmax=high, rasterized=True)
        figure.colorbar(cloud, ax=each, shrink=0.7)
        each.set(xticks=[], yticks=[])
        describe(each, title, basis, "")
    return figure


def program_correlation(result: Source, *, ax: Axes | None = None) -> Figure:
    """The correlation of the programs' scores."""
    found = some_programs(result)
    figure, (axes,) = panels(ax, size=(6, 5))
    figure.colorbar(axes.imshow(found.correlation, cmap="RdBu_r", vmin=-1, vmax=1), ax=axes, shrink=0.8)
    names = found.names
    name_ticks(axes.xaxis, range(len(names)), names, rotation=90, fontsize=8)
    name_ticks(axes.yaxis, range(len(names)), names, fontsize=8)
    describe(axes, "Correlation of scores", "", "")
    return figure
