"""Reading the charts and tables of an open page."""

import io
from pathlib import Path

import pandas as pd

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
_CUT = """() => [...document.querySelectorAll("main :is(td, th:has(button))")].filter((cell) => {
    if (!cell.textContent.trim() || !cell.closest("table").checkVisibility()) return false;
    const text = document.createRange();
    text.selectNodeContents(cell);
    const parts = [text, cell, cell.closest(".scroll")];
    const [inner, outer, box] = parts.map((part) => part.getBoundingClientRect());
    const isBroken = cell.matches("td.number") && !cell.textContent.includes(" ") &&
        new Set([...text.getClientRects()].map(({ top }) => top)).size > 1;
    return isBroken || !inner.width || inner.right > Math.min(outer.right, box.right) + 1;
}).map((cell) => cell.textContent)"""


def cut_on_a_phone(page):
    """The cells that are hidden, cut off or broken within a number at 320 px, with every fold open."""
    page.set_viewport_size({"width": 320, "height": 700})
    page.evaluate("document.querySelectorAll('main details').forEach((fold) => (fold.open = true))")
    page.evaluate(
        "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"
    )
    page.wait_for_function("() => document.documentElement.scrollWidth <= 320", timeout=10_000)
    return page.evaluate(_CUT)


def saved(page, place, button):
    """The bytes of the file that a button saves."""
    with page.expect_download() as download:
        page.click(f"{place} button:text-is('{button}')")
    return Path(download.value.path()).read_bytes()


def downloaded(page, place):
    return pd.read_csv(io.BytesIO(saved(page, place, "Download")), sep="\t", engine="python")


def reopened(page, part):
    """Open the page's address afresh, once it has this part."""
    page.wait_for_function("(part) => location.hash.includes(part)", arg=part)
    page.reload()
    page.wait_for_selector("body[data-drawn]")


def drawn(page, chart, label=""):
    """The first points whose label starts so, or else the corners of the first line."""
    return page.evaluate(_POINTS, [chart, label])


def point_at(page, chart, x, y):
    """Move the pointer to a place on a chart's axes, and give its position and the colour there."""
    page.locator(f"#{chart}").scroll_into_view_if_needed()
    position, colour = page.evaluate(_PIXEL, [chart, x, y])
    page.hover(f"#{chart}", position=position)
    return position, "#" + bytes(colour[:3]).hex()
