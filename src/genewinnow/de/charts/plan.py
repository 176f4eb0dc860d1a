"""The chart of a plan: calls against donors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from genewinnow.de.charts import documented
from genewinnow.de.plan import plan_study
from genewinnow.de.result import DEResult
from genewinnow.errors import InputError
from genewinnow.figures import palette
from genewinnow.figures.chart import Axis, Chart, Intervals, Line, Mark, Points, draw
from genewinnow.status import TESTED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@documented
def plan(
    result: DEResult,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    donors: Sequence[int] = (4, 6, 10, 15, 20, 30),
    cells: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the calls that other numbers of donors would give, and what twice the cells would add.

    Parameters
    ----------
    donors : list of int
        The numbers of donors in each arm, or for a slope in all.
    cells : int, optional
        The cells in each sample, of all types together. By default as many as now.
    {options}

    {returns}

    {raises}
        If the test is not in the result or cannot be planned, or a size is not a whole number.

    {examples}
    {analyse}
    >>> figure = gw.plot.plan(result, donors=[5, 10, 20])
    """
    test = result.tested_genes(cell_type, contrast).iloc[0]
    rows = plan_study(
        result, donors, None if cells is None else [cells], (test["cell_type"], test["contrast"])
    )
    if (status := rows["status"].iloc[0]) != TESTED:
        raise InputError(f"There is no plan to draw: {status}.")
    return draw([plan_chart(rows.sort_values("donors"))], ax)


def plan_chart(rows: pd.DataFrame) -> Chart:
    """One test's rows of a plan, at one number of cells."""
    first = rows.iloc[0]
    donors = rows["donors"]
    doubled = f"with twice the {'reads' if pd.isna(first['cells']) else 'cells'}"
    marks: list[Mark] = [
        Intervals(donors, rows["ci_low"], rows["ci_high"], colour=palette.BARS, label="95% interval"),
        Line(donors, rows["calls_with_double_cells"], 2, colour=palette.UP, label=doubled),
        Line(donors, rows["expected_calls"], 2.8, label="expected"),
        Points(
            [first["donors_now"]], [first["calls_now"]], 4.5, "ring", colour=palette.INK, label="this study"
        ),
    ]
    across = Axis(f"donors {first['donors_counted']}", numbers="whole")
    return Chart(f"{first['cell_type']}: {first['contrast']}", across, Axis("genes called", zero=True), marks)
