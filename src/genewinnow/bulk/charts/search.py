"""Figures of how a panel was chosen: error by size, the Pareto front, and confidence ellipses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genewinnow.bulk.panel.findings import PanelFindings
from genewinnow.errors import InputError, not_found
from genewinnow.figures import palette
from genewinnow.figures.canvas import GUIDE, describe, dots, legend, panels

_MEASURES = {"rmse": "RMSE", "worst_type_rmse": "RMSE of the worst type", "rare_recall": "rare types found"}
_RADIUS = np.sqrt(-2 * np.log(0.05))  # of 95% of a standard normal in the plane


def error_by_size(panel: PanelFindings, *, ax: Sequence[Axes] | None = None) -> Figure:
    """The cross-validated errors at each size, with one standard error, and the size chosen."""
    panel = panel.in_order()
    if not len(panel.sizes):
        raise InputError("This panel was not cross-validated. Make it with size='auto' or validate=True.")
    figure, axes = panels(ax, len(_MEASURES), (4, 4))
    sizes = np.unique(panel.sizes["size"])
    for each, (measure, name) in zip(axes, _MEASURES.items(), strict=True):
        for colour, (strategy, own) in zip(
            palette.GROUPS, panel.sizes.groupby("strategy", sort=False), strict=False
        ):
            error = own[f"{measure}_se"]
            each.plot(own["size"], own[measure], "o-", color=colour, markersize=4, label=strategy)
            each.vlines(own["size"], own[measure] - error, own[measure] + error, color=colour)
        each.axvline(panel.sizes["size"][panel.sizes["chosen"]].iloc[0], **GUIDE, label="chosen")
        each.set_xscale("log")
        each.set_xticks(sizes, list(map(str, sizes)))
        each.minorticks_off()
        describe(each, "", "genes in the panel", name)
    legend(axes[1])
    return figure


def pareto_front(panel: PanelFindings, *, ax: Axes | None = None) -> Figure:
    """The panels that no other beat on both objectives, and the one that information chose."""
    panel = panel.in_order()
    if not len(front := panel.front):
        raise InputError("This panel has no Pareto front. Make it with strategy='pareto' or 'stable-pareto'.")
    figure, (ax,) = panels(ax)
    x, y = front["condition_number"], front["log10_overlap"]
    ax.step(x, y, where="post", color=palette.QUIET, zorder=0)
    dots(ax, x[~front["chosen"]], y[~front["chosen"]], "on the front", color=palette.DOWN, s=30)
    dots(ax, x[front["chosen"]], y[front["chosen"]], "chosen by information", color=palette.UP, s=60)
    describe(ax, "Pareto front", "condition number of the means", "log10 mean overlap")
    legend(ax)
    return figure


def confidence_ellipses(
    panel: PanelFindings, types: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Figure:
    """The model's 95% region for two types' fractions in a balanced sample, beside that of plain markers.

    By default the two types are those whose difference is least sure.
    """
    if not panel.fraction_covariance:
        raise InputError("This panel has no criteria. Make it with criteria=True.")
    known, own = panel.reference.types, next(iter(panel.fraction_covariance.values()))
    if types is None:
        spread = np.diag(own)[:, None] + np.diag(own) - 2 * own
        types = [known[at] for at in divmod(int(spread.argmax()), len(known))]
    if isinstance(types, str) or len(types) != 2:
        raise InputError("An ellipse needs two cell types. Give them as a list.")
    for name in types:
        if name not in known:
            raise not_found(name, "a cell type of the panel", known)
    pair, angle = [known.index(name) for name in types], np.linspace(0, 2 * np.pi, 200)
    figure, (ax,) = panels(ax, size=(5, 5.2))
    for colour, (name, covariance) in zip(palette.GROUPS, panel.fraction_covariance.items(), strict=False):
        values, vectors = np.linalg.eigh(covariance[np.ix_(pair, pair)])
        circle = _RADIUS * np.array([np.cos(angle), np.sin(angle)])
        ax.plot(
            *(1 / len(known) + (vectors * np.sqrt(np.maximum(values, 0))) @ circle), color=colour, label=name
        )
    dots(ax, [1 / len(known)], [1 / len(known)], "true fractions", color=palette.INK, s=20)
    ax.set_aspect("equal", "datalim")
    describe(ax, "95% confidence ellipses", *(f"fraction of {name}" for name in types))
    legend(ax)
    return figure
