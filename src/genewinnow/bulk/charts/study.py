"""Figures of the screening study."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from genewinnow.bulk.study.findings import KEPT, REGIMES, StudyFindings
from genewinnow.figures import palette
from genewinnow.figures.canvas import describe, legend, name_places, panels


def study_recovery(study: StudyFindings, *, ax: Sequence[Axes] | None = None) -> Figure:
    """The share of each class of genes that each strategy keeps, in each regime."""
    study = study.in_order()
    figure, axes = panels(ax, len(REGIMES), (5.2, 5))
    colours = LinearSegmentedColormap.from_list("kept", ["white", palette.DOWN])
    for each, regime in zip(axes, REGIMES, strict=True):
        kept = study.recovery(regime)
        each.imshow(kept, colours, aspect="auto", vmin=0, vmax=1)
        for (row, column), share in np.ndenumerate(kept.to_numpy()):
            text, colour = "–" if np.isnan(share) else f"{share:.0%}", "white" if share > 0.6 else palette.INK
            each.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
        name_places(each.xaxis, list(KEPT))
        name_places(each.yaxis, list(kept.index))
        describe(each, f"Genes kept, {regime}", "", "")
    return figure


def study_error(study: StudyFindings, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Each strategy's error in each scenario, with two Monte Carlo standard errors."""
    study = study.in_order()
    figure, axes = panels(ax, len(REGIMES), (5.2, 5))
    for each, regime in zip(axes, REGIMES, strict=True):
        scenarios = study.scenarios(regime)
        for index, (name, own) in enumerate(scenarios.items()):
            places = np.arange(len(own)) + 0.7 * (index + 0.5) / len(scenarios) - 0.35
            colour, error = palette.GROUPS[index % len(palette.GROUPS)], 2 * own["rmse_se"]
            each.plot(own["rmse"], places, "o", color=colour, markersize=4, label=name)
            each.hlines(places, own["rmse"] - error, own["rmse"] + error, color=colour, linewidth=1)
        name_places(each.yaxis, list(own["strategy"]))
        each.set(xlim=(0, None), ylim=(len(own) - 0.5, -0.5))
        each.locator_params(axis="x", nbins=5)
        describe(each, f"Error, {regime}", "RMSE of the fractions", "")
        legend(each)
    return figure
