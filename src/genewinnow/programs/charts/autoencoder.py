"""Figures of the autoencoder's fit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genewinnow.arrays import Floats
from genewinnow.errors import not_found
from genewinnow.figures.canvas import GUIDE, describe, label_points, legend, panels
from genewinnow.figures.palette import DOWN, GROUPS, UP
from genewinnow.programs.charts.numbers import Source, encoder_of
from genewinnow.programs.charts.programs import signed_bars

_TRACES = {
    "Loss": "^loss",
    "Length of the gradient": "_gradient$",
    "Share of the targets fitted": "^boosting_r2",
    "Genes in each dimension": "^n_genes_",
    "Likeness to the iteration before": "^support_jaccard|^least_cosine",
    "Weights": "^weight_",
    "Variance of each dimension": "^variance_",
}


def training(result: Source, *, ax: Sequence[Axes] | None = None) -> Figure:
    """The loss by iteration, and the trace if it was kept. The line marks the iteration chosen."""
    model = encoder_of(result).model
    traces = {title: own for title, kind in _TRACES.items() if (own := model.history.filter(regex=kind)).size}
    figure, axes = panels(ax, len(traces), (4.6, 3.6))
    for each, (title, columns) in zip(axes, traces.items(), strict=True):
        for number, (name, values) in enumerate(columns.items()):
            label = name if 1 < columns.shape[1] <= 4 else None
            each.plot(values.index + 1, values, color=GROUPS[number % len(GROUPS)], linewidth=1, label=label)
        each.axvline(model.best + 1, **GUIDE)
        describe(each, title, "iteration", "")
        legend(each)
    return figure


def gene_shares(result: Source, dimension: str | int = 1, *, n: int = 25, ax: Axes | None = None) -> Figure:
    """Each gene's share of a dimension's variance."""
    fitted = encoder_of(result)
    name = dict(enumerate(fitted.dimensions, start=1)).get(dimension, dimension)  # type: ignore[arg-type]
    if name not in fitted.dimensions:
        raise not_found(str(name), "a dimension", fitted.dimensions)
    genes = fitted.top_genes(len(fitted.names.names))
    genes = genes[genes["program"] == name].nlargest(n, "share")
    figure, (axes,) = panels(ax, size=(5, 1.6 + 0.17 * len(genes)))
    signed_bars(axes, genes["gene"], genes["share"])
    describe(axes, str(name), "share of the variance", "")
    return figure


def coefficient_paths(
    paths: Floats, genes: Sequence[str], *, n_labels: int = 8, ax: Axes | None = None
) -> Figure:
    """One target's coefficients (steps × genes) along the steps of boosting."""
    figure, (axes,) = panels(ax)
    order = np.argsort(-np.abs(paths[-1]))[: np.count_nonzero(paths[-1])]
    for gene in order:
        axes.plot(np.append(0, paths[:, gene]), color=UP if paths[-1, gene] > 0 else DOWN, linewidth=0.9)
    axes.set_xlim(0, 1.25 * len(paths))
    if len(named := order[:n_labels]):
        label_points(axes, [len(paths)] * len(named), paths[-1, named], [genes[gene] for gene in named])
    describe(axes, "Coefficient paths", "step", "coefficient")
    return figure
