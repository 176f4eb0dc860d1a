"""Both renderers put each kind of mark in the same place, in the same colour."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from report.pages import point_at

from genewinnow.figures.chart import Axis, Bars, Chart, Intervals, Line, Points, Ramp, Tiles, draw, named_axis

RED, BLUE = "#ff0000", "#0000ff"
RAMP = Ramp("level", 0, 1, (RED, BLUE))
ONE, TWO = np.array([1.0, 3.0]), np.array([2.0, 4.0])
NOTHING = None


def chart(*marks, **axes):
    return Chart("", **{"x": Axis(low=0, high=5), "y": Axis(low=0, high=5)} | axes, marks=marks)


CHARTS = {
    "rows": (
        chart(Points(ONE, TWO, 4, rows=np.array([False, True]), colour=RED)),
        {(3, 4): RED, (1, 2): NOTHING},
    ),
    "colours": (chart(Points(ONE, TWO, 4, colour=np.array([RED, BLUE]))), {(1, 2): RED, (3, 4): BLUE}),
    "shades": (chart(Points(np.ones(2), np.ones(2), 4, shades=np.array([1, 0]), ramp=RAMP)), {(1, 1): BLUE}),
    "order": (chart(Line(ONE, TWO, 4), Points(ONE, TWO, 4, colour=RED)), {(1, 2): RED}),
    "break": (
        chart(Line(np.array([1, 2, np.nan, 3, 4]), np.full(5, 1.2), colour=RED)),
        {(1.6, 1.2): RED, (2.6, 1.2): NOTHING},
    ),
    "intervals": (
        chart(Intervals(ONE + 0.2, 1, TWO, True, colour=RED)),
        {(3.7, 3.2): RED, (3.7, 1.2): NOTHING},
    ),
    "bars": (chart(Bars(ONE, np.ones(2), TWO, colour=RED)), {(1.2, 2.7): RED, (1.2, 1.7): NOTHING}),
    "bars across": (chart(Bars(ONE, TWO, across=True, colour=RED)), {(3.7, 3.2): RED, (3.7, 1.2): NOTHING}),
    "log": (
        chart(Points(np.array([1, 30, 900]), np.ones(3), 4, colour=RED), x=Axis(scale="log")),
        {(30, 1): RED},
    ),
    "tiles": (
        chart(
            Tiles(np.array([[0, 0, 1], [1, 0, 0]]), RAMP),
            x=named_axis("abc"),
            y=named_axis("de", reverse=True),
        ),
        {(2, 0): BLUE, (0, 1): BLUE, (2, 1): RED},
    ),
}


def nearest(channels):
    red, _, blue = map(int, channels)
    return RED if red > blue + 100 else BLUE if blue > red + 100 else NOTHING


def test_marks_are_drawn_alike(show):
    page = show({"charts": [described for described, _ in CHARTS.values()]})
    for number, (name, (described, expected)) in enumerate(CHARTS.items()):
        page.evaluate(f"GW.draw('chart', GW.data.charts[{number}])")
        figure = draw([described])
        figure.set_dpi(200)
        FigureCanvasAgg(figure).draw()
        image = np.asarray(figure.canvas.buffer_rgba())[::-1]
        for place, colour in expected.items():
            column, row = figure.axes[0].transData.transform(place).astype(int)
            assert nearest(image[row, column, :3]) == colour, name
            assert nearest(bytes.fromhex(point_at(page, "chart", *place)[1][1:])) == colour, name


def test_thinning_keeps_a_lone_point_of_a_large_cloud(show):
    x, y = np.arange(5000) % 3 + 1, np.append(np.ones(4999), 4)
    page = show({"chart": chart(Points(x, y, 3, colour=RED, names=np.arange(5000).astype(str)))})
    page.evaluate("GW.draw('chart', GW.data.chart)")
    assert [point_at(page, "chart", *place)[1] for place in ((1, 1), (3, 1), (2, 4))] == [RED] * 3
    assert page.text_content(".tip") == "4999"


@pytest.mark.parametrize("axis", [Axis(), Axis(scale="log"), Axis(zero=True)])
def test_one_point_or_none_still_gets_axes(show, axis):
    lone = chart(Points(TWO[:1], TWO[:1], 4, colour=RED), x=axis, y=axis)
    page = show({"lone": lone, "empty": replace(lone, marks=[], y=named_axis("a"), remarks=["why"])})
    page.evaluate("GW.draw('chart', GW.data.empty)")
    assert page.evaluate("Chart.getChart('chart').scales.remarks.ticks[0].label") == "why"
    page.evaluate("GW.draw('chart', GW.data.lone)")
    assert point_at(page, "chart", 2, 2)[1] == RED
