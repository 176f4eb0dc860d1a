"""Charts of the screening study."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from genewinnow.bulk.charts import documented
from genewinnow.bulk.study.result import Study
from genewinnow.figures import palette
from genewinnow.figures.chart import Axis, Chart, Intervals, Mark, Points, Ramp, Tiles, draw, named_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@documented
def study_recovery(study: Study, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot the share of each class of genes that each strategy keeps, with a panel for each regime.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If `ax` does not have one axes for each regime.

    {examples}
    >>> study = gw.run_study(quick=True, strategy=["effect-size", "all-genes"])
    >>> figure = gw.plot.study_recovery(study)
    """
    charts = []
    for regime in study.settings.regimes:
        kept = study.recovery(regime)
        shares = kept.to_numpy()
        texts = np.where(np.isnan(shares), "–", np.char.mod("%.0f%%", 100 * shares))
        tiles = Tiles(shares, Ramp("share kept", 0, 1, palette.AMOUNTS), texts)
        down = named_axis(kept.index, reverse=True)
        charts.append(Chart(f"Genes kept, {regime}", named_axis(kept.columns), down, [tiles], (5.6, 5)))
    return draw(charts, ax)


@documented
def study_error(study: Study, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot each strategy's error in each scenario, with two Monte Carlo standard errors.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If `ax` does not have one axes for each regime.

    {examples}
    >>> study = gw.run_study(quick=True, strategy=["effect-size", "all-genes"])
    >>> figure = gw.plot.study_error(study)
    """
    return draw([error_chart(study, regime) for regime in study.settings.regimes], ax)


def error_chart(study: Study, regime: str) -> Chart:
    scenarios = study.scenarios(regime)
    marks: list[Mark] = []
    for number, (name, rows) in enumerate(scenarios.items()):
        places = np.arange(len(rows)) + 0.7 * (number + 0.5) / len(scenarios) - 0.35
        rmse, error = rows["rmse"], rows["rmse_se"]
        notes = np.array([f"{name}: {mean:.3g} ± {se:.3g}" for mean, se in zip(rmse, error, strict=True)])
        colour = palette.group_colour(number)
        marks.append(
            Points(rmse, places, 2.2, label=name, colour=colour, names=rows["strategy"], notes=notes)
        )
        marks.append(Intervals(places, rmse - 2 * error, rmse + 2 * error, across=True, colour=colour))
    across = Axis("RMSE of the fractions", low=0, zero=True)
    return Chart(f"Error, {regime}", across, named_axis(rows["strategy"], reverse=True), marks, (5.2, 5))
