"""Charts drawn with Matplotlib. Users' text is never read as mathematics."""

from __future__ import annotations

import io
from collections.abc import Sequence
from functools import singledispatch
from textwrap import fill
from typing import Any

import numpy as np

from genewinnow.errors import InputError, printable
from genewinnow.figures.chart import (
    Axis,
    Bars,
    Chart,
    Guide,
    Intervals,
    Labels,
    Line,
    Mark,
    Points,
    Ramp,
    Tiles,
    shortened,
    told_apart,
)
from genewinnow.figures.homeless import unremarked_cache
from genewinnow.figures.palette import INK, MISSING

with unremarked_cache():
    from matplotlib import rcParams
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_agg import RendererAgg
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.figure import Figure
    from matplotlib.font_manager import fontManager
    from matplotlib.ticker import MaxNLocator, PercentFormatter
    from matplotlib.transforms import Bbox, ScaledTranslation

_PANELS_PER_ROW = 3
_LABEL_SIZE = 8
_LONGEST_NAME = 30
_LONGEST_LABEL = 60
_LONGEST_TITLE = 80
_NAMES_PER_INCH = 7
_LETTERS_PER_INCH = 10
_MOST_VECTORS = 2000  # larger marks are rasterised, to keep vector files small
_EAST_ASIAN_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Droid Sans Fallback"),  # Linux
    *("Arial Unicode MS", "Hiragino Sans"),  # macOS
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),  # Windows
)
_LABEL_OFFSETS = [(side * 5, rise) for rise in (2, -10, 12, -20, 22, -30, 32, -40) for side in (1, -1)]


class _NotebookFigure(Figure):
    """Notebooks only display figures once pyplot is loaded, unless the figure draws itself."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def figure_of(charts: Sequence[Chart], ax: Axes | Sequence[Axes] | None) -> Figure:
    """A panel for each chart, on the caller's axes or in a new figure."""
    if ax is None:
        axes = _new_axes(len(charts), charts[0].inches)
    else:
        axes = list(np.ravel(np.asarray(ax, dtype=object)))
    if len(axes) != len(charts):
        raise InputError(
            f"This plot has {len(charts)} panels, so ax= needs {len(charts)} axes, not {len(axes)}."
        )
    for chart, panel in zip(charts, axes, strict=True):
        _draw_chart(chart, panel)
    return axes[0].figure.figure  # the second step leaves a subfigure


def _new_axes(count: int, inches: tuple[float, float]) -> list[Axes]:
    columns = min(count, _PANELS_PER_ROW)
    rows = -(-count // columns)
    figure = _NotebookFigure(figsize=(inches[0] * columns, inches[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return axes


def _draw_chart(chart: Chart, ax: Axes) -> None:
    for side, axis in (("x", chart.x), ("y", chart.y)):
        if axis.scale == "log1p":
            functions = (lambda value: np.log1p(np.maximum(value, -0.5)), np.expm1)
            getattr(ax, f"set_{side}scale")("function", functions=functions)
        elif axis.scale == "log":
            getattr(ax, f"set_{side}scale")("log")
        if axis.low is not None and axis.high is not None:  # so that the marks never scale it
            getattr(ax, f"set_{side}lim")(axis.low, axis.high)
    key = []
    for layer, mark in enumerate(chart.marks):
        if isinstance(mark, Labels) or (artist := _draw_mark(mark, ax)) is None:
            continue
        artist.set(zorder=1 + layer / len(chart.marks), alpha=mark.opacity, label=mark.label)
        if mark.label:
            key.append(artist)
    ax.update_datalim([(0, 0)], updatex=chart.x.zero, updatey=chart.y.zero)
    ax.margins(chart.x.margin, chart.y.margin)
    _set_axis(ax, "x", chart.x, chart.inches[0])
    _set_axis(ax, "y", chart.y, chart.inches[1])
    if chart.square:
        ax.set_box_aspect(1)
    lines = [_plain(line, _LONGEST_TITLE) for line in chart.title.rsplit("\n", 1)]
    ax.set_title("\n".join(lines), fontsize=11, fontfamily=_fonts())
    for place, remark in enumerate(chart.remarks):
        text = fill(_plain(remark, 2 * _LONGEST_TITLE), 50)
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", fontsize=_LABEL_SIZE)
    for mark in chart.marks:
        if isinstance(mark, Labels):  # last, since free places depend on the axes' ends
            _draw_labels(mark, ax)
    if key:
        _draw_key(key, ax)


def _set_axis(ax: Axes, side: str, axis: Axis, inches: float) -> None:
    axis_artist = getattr(ax, f"{side}axis")
    axis_artist.set_label_text(_plain(axis.title, _LONGEST_TITLE), fontfamily=_fonts())
    if (axis.low is None) != (axis.high is None):
        getattr(ax, f"set_{side}lim")(axis.low, axis.high)
    if axis.ticks is not None:
        axis_artist.set_ticks(axis.ticks, [f"{tick:,.10g}" for tick in axis.ticks])
        axis_artist.set_ticks([], minor=True)
    elif axis.names is not None:
        whole = [printable(name) for name in np.asarray(axis.names)]
        names = [_plain(name, len(name)) for name in told_apart(whole, _LONGEST_NAME)]
        is_crowded = side == "x" and max(map(len, names)) * len(names) > _LETTERS_PER_INCH * inches
        step = int(np.ceil(len(names) / (_NAMES_PER_INCH * inches))) if is_crowded else 1
        size = _LABEL_SIZE + 1 if side == "x" and not is_crowded else _LABEL_SIZE
        style = {"fontfamily": _fonts(), "fontsize": size, "rotation": 90 if is_crowded else 0}
        axis_artist.set_ticks(range(0, len(names), step), names[::step], **style)
    elif axis.numbers == "whole":
        axis_artist.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    elif axis.numbers == "percent":
        axis_artist.set_major_formatter(PercentFormatter(1))
    elif side == "x" and axis.scale == "linear":
        ax.locator_params("x", nbins=6)  # more would touch beside long names
    if axis.reverse:
        axis_artist.set_inverted(True)


@singledispatch
def _draw_mark(mark: Mark, ax: Axes) -> Artist | None:
    """Draw a mark, and return what stands for it in the key; None if it has no rows."""
    raise NotImplementedError(type(mark))


@_draw_mark.register
def _draw_points(mark: Points, ax: Axes) -> Artist | None:
    x, y = mark.drawn(mark.x), mark.drawn(mark.y)
    if not len(x):
        return None
    style: dict[str, Any] = {
        "s": (2 * mark.radius) ** 2,
        "linewidths": 0,
        "rasterized": len(x) > _MOST_VECTORS,
    }
    if mark.ramp:
        shades = mark.drawn(mark.shades)
        order = np.argsort(shades, kind="stable")
        points = ax.scatter(
            x[order], y[order], c=shades[order], plotnonfinite=True, **_colouring(mark.ramp), **style
        )
        _draw_ramp(mark.ramp, points, ax)
        return points
    colour = mark.drawn(mark.colour).tolist()
    if mark.shape in ("ring", "hollow"):
        style |= {"facecolors": "none" if mark.shape == "ring" else "white", "linewidths": 1}
        return ax.scatter(x, y, edgecolors=colour, **style)
    return ax.scatter(x, y, color=colour, marker="^" if mark.shape == "triangle" else "o", **style)


@_draw_mark.register
def _draw_line(mark: Line, ax: Axes) -> Artist | None:
    x, y = mark.drawn(mark.x), mark.drawn(mark.y)
    if not len(x):
        return None
    marker = "o" if mark.radius else ""
    return ax.plot(x, y, color=mark.colour, linewidth=1.1, marker=marker, markersize=2 * mark.radius)[0]


@_draw_mark.register
def _draw_intervals(mark: Intervals, ax: Axes) -> Artist | None:
    at, low, high = map(mark.drawn, (mark.at, mark.low, mark.high))
    if not len(at):
        return None
    strokes = ax.hlines if mark.across else ax.vlines
    return strokes(at, low, high, color=mark.colour, linewidth=1.1, rasterized=len(at) > _MOST_VECTORS)


@_draw_mark.register
def _draw_bars(mark: Bars, ax: Axes) -> Artist | None:
    at, length, base = np.broadcast_arrays(*map(mark.drawn, (mark.at, mark.length, mark.base)))
    if not len(at):
        return None
    sides = at[:, None] + mark.width * np.array([-0.5, 0.5, 0.5, -0.5])
    ends = base[:, None] + length[:, None] * np.array([0, 0, 1, 1])
    corners = np.dstack([ends, sides] if mark.across else [sides, ends])
    # One collection, since `bar` makes an artist of every rectangle.
    colour = mark.drawn(mark.colour).tolist()
    bars = PolyCollection(list(corners), facecolors=colour, linewidths=0, antialiaseds=False)
    bars.set_rasterized(mark.width == 1)  # vector bars that touch show seams
    return ax.add_collection(bars)


@_draw_mark.register
def _draw_tiles(mark: Tiles, ax: Axes) -> Artist:
    shades = np.asarray(mark.shades)
    image = ax.imshow(shades, aspect="auto", interpolation="nearest", origin="lower", **_colouring(mark.ramp))
    _draw_ramp(mark.ramp, image, ax)
    if mark.texts is not None:
        is_dark = image.to_rgba(shades)[..., :3].mean(axis=-1) < 0.6
        for (row, column), text in np.ndenumerate(np.asarray(mark.texts)):
            colour = "white" if is_dark[row, column] else INK
            ax.text(column, row, _plain(text), ha="center", va="center", fontsize=7, color=colour)
    return image


@_draw_mark.register
def _draw_guide(mark: Guide, ax: Axes) -> Artist:
    style: dict[str, Any] = {"color": mark.colour, "linestyle": "--", "linewidth": 0.9}
    if mark.axis == "diagonal":
        start = max(ax.dataLim.x0, 1)  # within the data, and valid on a log scale
        return ax.axline((start, start), (1.01 * start, 1.01 * start), **style)
    return ax.axvline(mark.at, **style) if mark.axis == "x" else ax.axhline(mark.at, **style)


def _colouring(ramp: Ramp) -> dict[str, Any]:
    colours = LinearSegmentedColormap.from_list("ramp", list(ramp.colours)).with_extremes(bad=MISSING)
    return {"cmap": colours, "vmin": ramp.low, "vmax": ramp.high}


def _draw_ramp(ramp: Ramp, coloured: Any, ax: Axes) -> None:
    ax.figure.colorbar(coloured, ax=ax, shrink=0.8).set_label(_plain(ramp.title), fontfamily=_fonts())


def _draw_labels(mark: Labels, ax: Axes) -> None:
    points = np.column_stack([mark.drawn(mark.x), mark.drawn(mark.y)])
    ax.autoscale_view()
    # Layout may yet shrink the axes, so distances are measured as if it had.
    to_points = 0.85 * 72 / ax.figure.dpi
    frame = Bbox(ax.bbox.get_points() * to_points)
    spots = ax.transData.transform(points) * to_points
    taken = [Bbox([spot - 1.5, spot + 1.5]) for spot in spots]
    for point, (left, bottom), name in zip(points, spots, mark.drawn(mark.names), strict=True):
        width = 0.68 * _LABEL_SIZE * len(label := _plain(name, _LONGEST_NAME))
        for across, up in _LABEL_OFFSETS:
            box = Bbox.from_bounds(left + across - width * (across < 0), bottom + up, width, _LABEL_SIZE + 1)
            if frame.contains(*box.min) and frame.contains(*box.max) and not box.count_overlaps(taken):
                taken.append(box)
                line = {"arrowstyle": "-", "linewidth": 0.4, "color": INK, "shrinkA": 0, "shrinkB": 2}
                ax.annotate(
                    label,
                    (point[0], point[1]),
                    (across, up),
                    textcoords="offset points",
                    ha="left" if across > 0 else "right",
                    fontsize=_LABEL_SIZE,
                    fontfamily=_fonts(),
                    bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.4},
                    arrowprops=line | {"relpos": (float(across < 0), 0.5)} if abs(up + 4) > 6 else None,
                ).set_in_layout(False)
                break


def _draw_key(artists: Sequence[Artist], ax: Axes) -> None:
    """List the marks under the axes, where they hide nothing."""
    labels = [_plain(artist.get_label()) for artist in artists]
    dpi = ax.figure.dpi
    # Without a renderer, each name is measured on a new image of the whole figure.
    ruler = RendererAgg(1, 1, dpi)  # type: ignore[no-untyped-call]
    upright = [name for name in ax.xaxis.get_majorticklabels() if name.get_rotation()]
    gap = max((name.get_window_extent(ruler).height / dpi for name in upright), default=0.15)
    gap += 0.35 if ax.get_xlabel() else 0.15
    # Texts are set afterwards: a label that starts with an underscore would be dropped.
    box = ax.legend(
        artists,
        ["-"] * len(artists),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -gap, ax.figure.dpi_scale_trans),
        ncols=int(np.clip(ax.bbox.width / dpi * 18 // (max(map(len, labels)) + 7), 1, 4)),
        frameon=False,
        fontsize=_LABEL_SIZE,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, fontfamily=_fonts())


def _plain(text: object, most: int = _LONGEST_LABEL) -> str:
    """One line that fits, with no dollar signs between which Matplotlib would see a formula."""
    return shortened(printable(text).replace("\n", " "), most).replace("$", r"\$")


def _fonts() -> list[str]:
    """The style's fonts, then those installed that have the letters which Matplotlib's own lack."""
    installed = {font.name for font in fontManager.ttflist}
    return [*rcParams["font.family"], *(name for name in _EAST_ASIAN_FONTS if name in installed)]
