"""What every page can do: export its tables and figures, search, link, and suit a phone or the dark."""

import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from matplotlib.image import imread
from report.pages import cut_on_a_phone, downloaded, point_at, reopened, saved

from genewinnow.figures import palette
from genewinnow.figures.chart import Axis, Bars, Chart, Guide, Intervals, Points, draw, named_axis, told_apart

NAMES = [
    "=1+1",
    "CD4+ T, naive",
    "CD4+ T",
    "naive",
    'a "b"',
    "HMX1",
    *(f"MX{number}" for number in range(1, 30)),
]
CHANGES = np.linspace(-3.55123, 1.23456, len(NAMES))
TABLE = """
const { name, change } = GW.columns(GW.data.table);
const changes = GW.range(7).map((at) => GW.numberColumn(`Change ${at}`, change));
const columns = [{ title: "Name", value: name }, ...changes];
new GW.Table("table").show(columns, GW.range(GW.data.table.length));
"""
LEVELS = [f"treated with interferon at {dose} units for six hours in culture" for dose in (10, 100, 1000)]
PLACES = np.arange(3)
CHART = Chart(
    "Dose <&> response",
    named_axis(LEVELS),
    Axis("change", low=-2, high=5),
    [
        Bars(PLACES, np.array([0, 0, 2]), label="bars", colour="#00ff00"),
        Intervals(PLACES, PLACES - 1.5, PLACES + 2.0),
        Points(PLACES, PLACES - 0.25, 4, label="means", colour=palette.INK, names=np.array([*"abc"])),
        Guide("y", 4.5, label="limit"),
    ],
)
DRAW = 'GW.draw("chart", GW.data.chart, { onPick: (row) => (document.title = row) });'


def with_table(show, *more, **context):
    return show({"table": pd.DataFrame({"name": NAMES, "change": CHANGES})}, TABLE, *more, **context)


def listed(page):
    return page.locator("#table td:first-child").all_text_contents()


def test_a_table_leaves_whole_as_filtered_and_sorted(show):
    page = with_table(show, "<textarea></textarea>")
    assert downloaded(page, "#table")["Name"].to_list() == ["'=1+1", *NAMES[1:]]
    page.fill("#table input", "mx")
    page.click("#table th:has-text('Change 0')")
    page.click("#table .next")
    reopened(page, "page=2")
    assert listed(page) == NAMES[:4:-1][10:20]
    table = downloaded(page, "#table")
    assert table["Name"].to_list() == NAMES[:4:-1]
    np.testing.assert_allclose(table["Change 0"], CHANGES[:4:-1], rtol=1e-6)
    page.click("#table button:text-is('Copy')")
    page.wait_for_selector("#said:has-text('Copied 30 rows')")
    page.press("textarea", "ControlOrMeta+v")
    assert page.input_value("textarea") == saved(page, "#table", "Download").decode()
    page.emulate_media(media="print")
    page.wait_for_selector("#table tbody tr:nth-child(30)")


def test_a_written_table_leaves_in_full_and_no_number_is_cut(show):
    frame = pd.DataFrame(
        {"type": ["@B", "T"], "n": [1200, 3], **{f"p{n}": [-np.pi, np.nan] for n in range(6)}}
    )
    page = with_table(show, '<div id="written">{{ parts.numbers(rows) }}</div>', rows=frame)
    expected = frame.assign(type=["'@B", "T"])
    pd.testing.assert_frame_equal(downloaded(page, "#written"), expected, check_exact=True)
    assert cut_on_a_phone(page) == []
    page.evaluate("document.querySelector('#table .scroll').classList.remove('stacked')")
    assert "−3.55" in cut_on_a_phone(page)


def test_lists_are_found_however_they_are_written(show):
    page = with_table(show)
    for query, names in {
        "MX1\nMX2\n": ["MX1", "MX2"],
        "['mx1', 'MX2']": ["MX1", "MX2"],
        "CD4+ T, naive": ["CD4+ T, naive"],
        "T, nai": ["CD4+ T, naive"],
        "CD4+ T, naive, MX3": ["CD4+ T, naive", "MX3"],
        "hm, 1+": ["=1+1", "HMX1"],
        "MX3\tabsent\tCD4+ T": ["CD4+ T", "MX3"],
    }.items():
        page.fill("#table input", query)
        assert listed(page) == names, query
    assert page.text_content("#table [role=status]").endswith("Not listed: absent")


def test_a_figure_saves_on_white_with_its_title_and_key(show):
    page = show({"chart": CHART}, DRAW)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("() => Chart.getChart('chart').marks[2].colour(0) !== '#1d2733'")
    assert point_at(page, "chart", 1, 0.75)[1] == palette.ON_LIGHT_AND_DARK["ink"][1]
    svg = ElementTree.fromstring(saved(page, "#chart-tools", "SVG"))
    assert {"Dose <&> response", "bars", "means", "limit", "change"} < {node.text for node in svg}
    assert {node.tag.split("}")[1] for node in svg} == {"rect", "path", "text"}
    assert sum(node.get("fill") == palette.INK and "a" in node.get("d", "") for node in svg) == 3 + 1
    image = imread(io.BytesIO(saved(page, "#chart-tools", "PNG")))
    assert image.shape[:2] == (3 * int(svg.get("height")), 3 * int(svg.get("width")))
    assert (image[0, 0] == 1).all()
    *_, bar, sign = (node for node in svg if node.get("fill") == "#00ff00")
    for node in (bar, sign):
        assert image[3 * int(node.get("y")) + 6, 3 * int(node.get("x")) + 6].tolist() == [0, 1, 0, 1]


def test_the_keyboard_reaches_a_charts_values(show):
    page = show({"chart": CHART}, DRAW)
    page.press("#chart-tools button", "Enter")
    reopened(page, "chart.values")
    means = downloaded(page, "#chart-values").query("Key == 'means'")
    assert means[["Column", "change", "From", "To"]].to_numpy().tolist() == [
        [level, at - 0.25, at - 1.5, at + 2] for at, level in enumerate(LEVELS)
    ]
    page.press("#chart-values button:text-is('c')", "Enter")
    assert page.title() == "2"


def test_long_levels_are_told_apart_on_axes(show):
    page = show({"chart": CHART}, DRAW)
    cut_on_a_phone(page)
    page.wait_for_function("() => Chart.getChart('chart').width < 320")
    in_page = page.evaluate("Chart.getChart('chart').scales.x.ticks.map(({ label }) => String(label))")
    in_figure = [label.get_text() for label in draw([CHART]).axes[0].get_xticklabels()]
    for labels in (in_page, in_figure):
        assert len(set(labels)) == 3
        assert max(map(len, labels)) <= 30


def test_different_names_never_shorten_alike():
    rng = np.random.default_rng(0)
    for most in range(8, 40):
        names = ["".join(rng.choice(["a", "b"], rng.integers(30, 60), p=[0.97, 0.03])) for _ in range(12)]
        assert len(set(told_apart(names, most))) == len(set(names))
