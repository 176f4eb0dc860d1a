"""Reading the charts of an open page."""

_POINTS = """([id, label]) => {
    const cell = (column, row) => (typeof column === "function" ? column(row) : column?.[row]);
    const isWanted = (mark) => mark.kind === "Points" && mark.label.startsWith(label);
    const { marks } = Chart.getChart(id);
    const { x, y, names, rows } = marks.find(isWanted) ?? marks.find(({ kind }) => kind === "Line");
    return Array.from(rows, (row) => ({ x: cell(x, row), y: cell(y, row), name: cell(names, row), row }));
}"""
_PIXEL = """([id, x, y]) => {
    const { scales, canvas, currentDevicePixelRatio: ratio } = Chart.getChart(id);
    const at = { x: scales.x.getPixelForValue(x), y: scales.y.getPixelForValue(y) };
    const copy = new OffscreenCanvas(1, 1).getContext("2d");
    copy.drawImage(canvas, -Math.floor(at.x * ratio), -Math.floor(at.y * ratio));
    return [at, [...copy.getImageData(0, 0, 1, 1).data]];
}"""


def drawn(page, chart, label=""):
    """The first points whose label starts so, or else the corners of the first line."""
    return page.evaluate(_POINTS, [chart, label])


def point_at(page, chart, x, y):
    """Move the pointer to a place on a chart's axes, and give its position and the colour there."""
    page.locator(f"#{chart}").scroll_into_view_if_needed()
    position, colour = page.evaluate(_PIXEL, [chart, x, y])
    page.hover(f"#{chart}", position=position)
    return position, "#" + bytes(colour[:3]).hex()
