"""The charts that only the page has: one sample's fractions, and all samples by group."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from genewinnow.bulk.charts.mixture import FractionCharts
from genewinnow.figures import palette
from genewinnow.figures.chart import Axis, Chart, Guide, Intervals, Mark, Points, named_axis

_GOLDEN_RATIO = 0.618
_MANY_SAMPLES = 60


def _places(by_sample: FractionCharts) -> tuple[np.ndarray, pd.Index]:
    """Each row of `estimates` on an axis of the types."""
    return pd.factorize(by_sample.result.estimates["cell_type"])


def one_sample_chart(by_sample: FractionCharts) -> Chart:
    """The script chooses a sample's rows of `estimates`."""
    place, types = _places(by_sample)
    low = by_sample.result.estimates["ci_low"]
    marks = [
        Intervals(place, low, by_sample.high, across=True, colour=palette.CALLED, id="estimates"),
        Points(by_sample.fraction, place, 3, id="estimates"),
    ]
    across = Axis(f"{by_sample.unit}, with 95% interval", zero=True, numbers="percent")
    return Chart("", across, named_axis(types, reverse=True), marks)


def groups_chart(by_sample: FractionCharts) -> Chart | None:
    """Each type's samples side by side for each group, with a stroke at their mean."""
    if not (n_groups := len(by_sample.groups)):
        return None
    place, types = _places(by_sample)
    width = 0.8 / n_groups
    middle = place + width * (by_sample.group + 0.5) - 0.4
    x = middle + 0.6 * width * (by_sample.place * _GOLDEN_RATIO % 1 - 0.5)
    radius = 2.2 if len(by_sample.result.samples) <= _MANY_SAMPLES else 1.3
    is_fitted = ~np.isnan(by_sample.fraction)
    marks: list[Mark] = []
    for code, group in enumerate(by_sample.groups):
        rows = is_fitted & (by_sample.group == code)
        colour = palette.group_colour(code)
        marks.append(
            Points(x, by_sample.fraction, radius, rows=rows, label=group, colour=colour, id="estimates")
        )
    rows = is_fitted & (by_sample.group >= 0)
    means = pd.Series(by_sample.fraction[rows]).groupby(middle[rows]).mean()
    at = means.index.to_numpy()
    groups = np.array(by_sample.groups, dtype=object)[
        pd.Series(by_sample.group[rows]).groupby(middle[rows]).first()
    ]
    ends = at - 0.45 * width, at + 0.45 * width
    marks.append(Intervals(means, *ends, across=True, label="mean", colour=palette.INK, notes=groups))
    return Chart(
        "Fractions by group", named_axis(types), Axis(by_sample.unit, zero=True, numbers="percent"), marks
    )


def parted_by_group(by_sample: FractionCharts, chart: Chart) -> Chart:
    """A chart of many samples gets lines between its groups, which the axis names in place of the samples."""
    _, firsts = np.unique(by_sample.place, return_index=True)
    sizes = [int((by_sample.group[firsts] == code).sum()) for code in range(len(by_sample.groups))]
    if not sizes or len(firsts) <= _MANY_SAMPLES:
        return chart
    listed = ", ".join(f"{size} {group}" for size, group in zip(sizes, by_sample.groups, strict=True))
    across = replace(chart.x, title=f"samples, from the left: {listed}", ticks=())
    lines = [Guide("x", end - 0.5) for end in np.cumsum(sizes) if end < len(firsts)]
    return replace(chart, x=across).with_marks(*lines)
