"""Figures of a gene panel. Each takes a panel, or a deconvolution that used one."""

from __future__ import annotations

from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from genewinnow.bulk.charts.numbers import funnel_steps, panel_of, relative_signature
from genewinnow.bulk.mixture.findings import MixtureFindings
from genewinnow.bulk.panel.findings import PanelFindings
from genewinnow.errors import InputError, plural
from genewinnow.figures import palette
from genewinnow.figures.canvas import describe, name_places, panels, plain

_MOST_NAMED = 60


def signature(result: PanelFindings | MixtureFindings, *, ax: Axes | None = None) -> Figure:
    """Each panel gene's share of each type's RNA, over that of its highest type. Up to 60 genes are named."""
    panel = panel_of(result)
    if not len(panel.chosen):
        raise InputError(
            "This panel is empty, so it has no signature. `funnel` shows what stopped its genes."
        )
    (genes, shades), types = relative_signature(panel), panel.reference.types
    figure, (ax,) = panels(ax, size=(9, 2.2 + 0.2 * len(types)))
    colours = LinearSegmentedColormap.from_list("signature", ["white", palette.DOWN])
    image = ax.imshow(shades.T, colours, aspect="auto", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="relative to highest type")
    name_places(ax.xaxis, [panel.names.names[gene] for gene in genes] if len(genes) <= _MOST_NAMED else [])
    name_places(ax.yaxis, types, len(types))
    describe(ax, "Signature", f"{plural(len(genes), 'panel gene')}, by their highest type", "")
    return figure


def funnel(result: PanelFindings | MixtureFindings, *, ax: Axes | None = None) -> Figure:
    """The genes left after each tier, and why the others stopped there."""
    steps = funnel_steps(result.in_order())
    figure, (ax,) = panels(ax, size=(8.5, 1.2 + 0.6 * len(steps)))
    left, places = np.array([step.n_left for step in steps]), np.arange(len(steps))
    ax.barh(places, left, 0.7, color=palette.DOWN)
    ax.barh(places[1:], -np.diff(left), 0.7, left[1:], color=palette.QUIET)
    for place, step in enumerate(steps):
        if step.stopped:
            reasons = plain(fill(f"stopped: {step.reasons}", 44))
            ax.text(1.02, place, reasons, transform=ax.get_yaxis_transform(), va="center", fontsize=8)
    name_places(ax.yaxis, [f"{step.n_left:,} {step.name}" for step in steps])
    ax.set(xlim=(0, left[0]), ylim=(len(steps) - 0.5, -0.5))
    describe(ax, "Genes through the tiers", "genes", "")
    return figure
