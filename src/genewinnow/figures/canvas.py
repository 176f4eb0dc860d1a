"""Charts drawn with Matplotlib. Users' text is never read as mathematics."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, singledispatch
from itertools import product
from textwrap import fill, wrap
from typing import Any

import numpy as np

from genewinnow.arrays import Floats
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
    from matplotlib import rc_context, rcParams
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_agg import RendererAgg
    from matplotlib.collections import PathCollection, PolyCollection
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.figure import Figure
    from matplotlib.font_manager import FontProperties, fontManager
    from matplotlib.text import Text
    from matplotlib.ticker import LogFormatter, MaxNLocator
    from matplotlib.transforms import Bbox, ScaledTranslation

_PANELS_PER_ROW = 3
_LONGEST_NAME = 30
_LONGEST_LABEL = 60
_LONGEST_TITLE = 80
_NAMES_PER_INCH = 56  # times the size of the type
_LETTERS_PER_INCH = 80  # likewise
_MOST_VECTORS = 2000  # larger marks are rasterised, to keep vector files small
_EAST_ASIAN_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Droid Sans Fallback"),  # Linux
    *("Arial Unicode MS", "Hiragino Sans"),  # macOS
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),  # Windows
)
# From a point to its label, in sizes of the type.
_LABEL_OFFSETS = [(side * 0.6, rise / 8) for rise in (2, -10, 12, -20, 22, -30, 32, -40) for side in (1, -1)]
_FAR_OFFSETS = sorted(product((-8, -5, -2.5, 2.5, 5, 8), np.arange(-8, 8, 1.3)), key=lambda at: np.hypot(*at))
_SAVED_DPI = 300  # what journals ask of pictures, such as the rasterised marks
_LEAST_PRINTED = 0.44  # of a chart's own width, before panels go on to another row
_PRINTED_ROW = 0.125  # inches, for each name of an upright axis


@dataclass(frozen=True)
class _Look:
    """Sizes of type in points, and how much smaller `marks` and their lines are than on a screen."""

    title: float
    small: float
    marks: float


_SCREEN = _Look(title=11, small=8, marks=1)
_PRINT = _Look(title=7, small=6, marks=0.7)


class _ChartFigure(Figure):
    """A figure that knows its charts, and saves text as text whatever Matplotlib's global settings."""

    charts: Sequence[Chart] = ()
    look = _SCREEN

    def savefig(self, fname: Any, **options: Any) -> None:
        settings: dict[Any, Any] = {"svg.fonttype": "none", "ps.fonttype": 42}
        # PdfPages embeds its fonts when it closes, and they must be of the type that the pages used.
        if not hasattr(fname, "savefig"):
            settings["pdf.fonttype"] = 42
        if rcParams["savefig.dpi"] == "figure":
            settings["savefig.dpi"] = _SAVED_DPI
        with rc_context(settings):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        """Notebooks only display figures once pyplot is loaded, unless the figure draws itself."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=self.dpi / self.look.marks)
        return image.getvalue()


class _PlainPowers(LogFormatter):
    """0.01 and 1,000 on a logarithmic axis, since an exponent would be set too small to print."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:,.7g}".replace("-", "−") if super().__call__(x, pos) else ""


def figure_of(charts: Sequence[Chart], ax: Axes | Sequence[Axes] | None) -> Figure:
    """A panel for each chart, on the caller's axes or in a new figure."""
    if ax is None:
        axes = _new_figure(charts, _PANELS_PER_ROW, charts[0].inches, _SCREEN).axes
    else:
        axes = list(np.ravel(np.asarray(ax, dtype=object)))
    if len(axes) != len(charts):
        raise InputError(
            f"This plot has {len(charts)} panels, so ax= needs {len(charts)} axes, not {len(axes)}."
        )
    for chart, panel in zip(charts, axes, strict=True):
        _draw_key(_draw_chart(chart, panel, chart.inches), panel)
        _draw_labels(chart, panel, room=0.85)  # layout may yet shrink the axes
    return axes[0].figure.figure  # the second step leaves a subfigure


def printed(source: Figure, width: float, height: float | None) -> Figure:
    """A figure's charts at a size in inches. It is laid out between the steps, so that each can measure."""
    if not isinstance(source, _ChartFigure):
        raise InputError(
            "for_print takes the figure that a function of `plot` returned without ax=, as in "
            "gw.plot.for_print(gw.plot.volcano(result))."
        )
    charts = source.charts
    least = _LEAST_PRINTED * max(chart.inches[0] for chart in charts)
    columns = int(np.clip(width // least, 1, len(charts)))
    rows = -(-len(charts) // columns)
    wanted = max(_printed_height(chart, width / columns) for chart in charts)
    figure = _new_figure(charts, columns, (width / columns, wanted + 2), _PRINT)
    panels = list(zip(charts, figure.axes, strict=True))
    size = (width / columns, height / rows if height else wanted)
    keys = [_draw_chart(chart, ax, size) for chart, ax in panels]
    layout = figure.get_layout_engine()
    assert layout is not None
    layout.execute(figure)
    for number, ((_, ax), key) in enumerate(zip(panels, keys, strict=True)):
        _fit_texts(ax, (number % columns + np.arange(2)) * size[0], size[1])
        if not _is_repeated(key, keys[number + 1 :]):
            _draw_key(key, ax)
    for _ in range(2):  # keys and colour bars move a little with the axes
        layout.execute(figure)
        spare = (
            min(ax.get_position(original=True).height for _, ax in panels) * figure.get_figheight() - wanted
        )
        figure.set_figheight(height or figure.get_figheight() - rows * spare)
    layout.execute(figure)
    for chart, ax in panels:
        _draw_labels(chart, ax, room=1)
    return figure


def _is_repeated(key: list[Artist], later: list[list[Artist]]) -> bool:
    """Whether a later panel has the same key, which then serves both."""
    return any([*map(Artist.get_label, key)] == [*map(Artist.get_label, other)] for other in later)


def _printed_height(chart: Chart, width: float) -> float:
    """Of the axes alone."""
    if chart.y.names is None:
        return min(0.62 * width, 2.6)
    return max(_PRINTED_ROW * np.size(chart.y.names), 0.62 * width if chart.square else 1.1)


def _new_figure(charts: Sequence[Chart], most: int, inches: tuple[float, float], look: _Look) -> Figure:
    """Empty panels of one size, up to `most` in a row."""
    columns = min(len(charts), most)
    rows = -(-len(charts) // columns)
    figure = _ChartFigure(figsize=(inches[0] * columns, inches[1] * rows), layout="constrained")
    figure.charts = charts
    figure.look = look
    for number in range(len(charts)):
        ax = figure.add_subplot(rows, columns, number + 1)
        ax.spines[["top", "right"]].set_visible(False)
        _size_frame(ax)
    return figure


def _look(ax: Axes) -> _Look:
    return getattr(ax.figure, "look", _SCREEN)


def _size_frame(ax: Axes) -> None:
    """On a screen, the axes' type and lines follow the user's style."""
    if (look := _look(ax)) is _PRINT:
        ax.tick_params(labelsize=look.small, length=2.5, width=0.5, pad=2)
        ax.tick_params(which="minor", labelsize=look.small, length=1.3, width=0.4)
        ax.spines[:].set_linewidth(0.5)
        for axis in (ax.xaxis, ax.yaxis):
            axis.label.set_fontsize(look.title)
            axis.get_offset_text().set_fontsize(look.small)
            axis.labelpad = 2.5


def _fit_texts(ax: Axes, sides: Floats, height: float) -> None:
    """Break the titles, which are centred on the axes, so that they stay between the panel's `sides`."""
    middle = ax.bbox.intervalx.mean() / ax.figure.dpi
    width = 2 * np.abs(sides - middle).min() - 0.08
    for text, room in ((ax.title, width), (ax.xaxis.label, width), (ax.yaxis.label, height + 0.3)):
        lines = [_broken(line, room, text) for line in text.get_text().split("\n")]
        text.set_text("\n".join(lines))


def _broken(line: str, inches: float, like: Text) -> str:
    """A line in as many even parts as its room needs. Names of gene sets break at their underscores."""
    share = 72 * inches / max(_width(line, like.get_fontproperties()), 1)
    if share >= 1:
        return line
    spaced = line.replace("_", "_\t")
    cut = partial(wrap, spaced, expand_tabs=False, replace_whitespace=False, break_on_hyphens=False)
    most = max(int(share * len(spaced)), 4)
    while most > max(map(len, spaced.split())) and len(cut(most - 1)) == len(cut(most)):
        most -= 1
    return "\n".join(cut(most)).replace("\t", "")


def _width(line: str, font: FontProperties) -> float:
    """In points."""
    return _ruler(72).get_text_width_height_descent(line, font, False)[0]  # type: ignore[no-untyped-call]


def _ruler(dpi: float) -> RendererAgg:
    """Without a renderer, each text is measured on a new image of the whole figure."""
    return RendererAgg(1, 1, dpi)  # type: ignore[no-untyped-call]


def _draw_chart(chart: Chart, ax: Axes, inches: tuple[float, float]) -> list[Artist]:
    """Draw all but the labels and the key, and return what the key lists."""
    look = _look(ax)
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
    _set_axis(ax, "x", chart.x, inches[0])
    _set_axis(ax, "y", chart.y, inches[1])
    if chart.square:
        ax.set_box_aspect(1)
    lines = [_plain(line, _LONGEST_TITLE) for line in chart.title.rsplit("\n", 1)]
    ax.set_title("\n".join(lines), fontsize=look.title, fontfamily=_fonts(), pad=0.55 * look.title)
    for place, remark in enumerate(chart.remarks):
        text = fill(_plain(remark, 2 * _LONGEST_TITLE), int(min(50, 12 * inches[0])))
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", fontsize=look.small)
    return key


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
        size = _look(ax).small
        is_crowded = side == "x" and size * max(map(len, names)) * len(names) > _LETTERS_PER_INCH * inches
        step = int(np.ceil(size * len(names) / (_NAMES_PER_INCH * inches))) if is_crowded else 1
        style = {"fontfamily": _fonts(), "fontsize": size, "fontstyle": "italic" if axis.italic else "normal"}
        if is_crowded and 3 * size * len(names) <= 72 * inches:  # slanted names are easier to read
            style |= {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        elif is_crowded:
            style |= {"rotation": 90}
        axis_artist.set_ticks(range(0, len(names), step), names[::step], **style)
    elif axis.scale == "log":
        axis_artist.set_major_formatter(_PlainPowers())
        axis_artist.set_minor_formatter(_PlainPowers())
    elif axis.numbers == "whole":
        axis_artist.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    elif axis.numbers == "percent":
        axis_artist.set_major_formatter(lambda share, _: f"{100 * share:z.6g}%".replace("-", "−"))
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
        "s": (2 * mark.radius * _look(ax).marks) ** 2,
        "linewidths": 0,
        "rasterized": len(x) > _MOST_VECTORS,
    }
    if mark.ramp:
        shades = mark.drawn(mark.shades)
        order = np.argsort(shades, kind="stable")
        points = ax.scatter(
            x[order], y[order], c=shades[order], plotnonfinite=True, **_colouring(mark.ramp), **style
        )
        _draw_ramp(mark.ramp, np.asarray(mark.shades), points, ax)
        return points
    colour = mark.drawn(mark.colour).tolist()
    if mark.shape in ("ring", "hollow"):
        style |= {"facecolors": "none" if mark.shape == "ring" else "white", "linewidths": _look(ax).marks}
        return ax.scatter(x, y, edgecolors=colour, **style)
    return ax.scatter(x, y, color=colour, marker="^" if mark.shape == "triangle" else "o", **style)


@_draw_mark.register
def _draw_line(mark: Line, ax: Axes) -> Artist | None:
    x, y = mark.drawn(mark.x), mark.drawn(mark.y)
    if not len(x):
        return None
    marker = "o" if mark.radius else ""
    scale = _look(ax).marks
    return ax.plot(x, y, color=mark.colour, lw=1.1 * scale, marker=marker, ms=2 * mark.radius * scale)[0]


@_draw_mark.register
def _draw_intervals(mark: Intervals, ax: Axes) -> Artist | None:
    at, low, high = map(mark.drawn, (mark.at, mark.low, mark.high))
    if not len(at):
        return None
    strokes = ax.hlines if mark.across else ax.vlines
    return strokes(
        at, low, high, color=mark.colour, lw=1.1 * _look(ax).marks, rasterized=len(at) > _MOST_VECTORS
    )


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
    _draw_ramp(mark.ramp, shades, image, ax)
    if mark.texts is not None:
        is_dark = image.to_rgba(shades)[..., :3].mean(axis=-1) < 0.6
        for (row, column), text in np.ndenumerate(np.asarray(mark.texts)):
            colour = "white" if is_dark[row, column] else INK
            ax.text(
                column,
                row,
                _plain(text),
                ha="center",
                va="center",
                fontsize=max(_look(ax).small - 1, _PRINT.small),
                color=colour,
            )
    return image


@_draw_mark.register
def _draw_guide(mark: Guide, ax: Axes) -> Artist:
    style: dict[str, Any] = {"color": mark.colour, "linestyle": "--", "linewidth": 0.9 * _look(ax).marks}
    if mark.axis == "diagonal":
        start = max(ax.dataLim.x0, 1)  # within the data, and valid on a log scale
        return ax.axline((start, start), (1.01 * start, 1.01 * start), **style)
    return ax.axvline(mark.at, **style) if mark.axis == "x" else ax.axhline(mark.at, **style)


def _colouring(ramp: Ramp) -> dict[str, Any]:
    colours = LinearSegmentedColormap.from_list("ramp", list(ramp.colours)).with_extremes(bad=MISSING)
    return {"cmap": colours, "vmin": ramp.low, "vmax": ramp.high}


def _draw_ramp(ramp: Ramp, shades: Floats, coloured: Any, ax: Axes) -> None:
    """Marks of one chart share their ramp, which is drawn once."""
    if any(other.colorbar for other in ax.collections):
        return
    # A pointed end says that values go beyond it.
    rounding = 1e-6 * (ramp.high - ramp.low)
    beyond = bool((shades < ramp.low - rounding).any()) + 2 * bool((shades > ramp.high + rounding).any())
    extend = ("neither", "min", "max", "both")[beyond]
    bar = ax.figure.colorbar(coloured, ax=ax, shrink=0.8, pad=0.03, aspect=25, extend=extend)
    bar.set_label(_plain(ramp.title), fontfamily=_fonts())
    _size_frame(bar.ax)


def _draw_labels(chart: Chart, ax: Axes, room: float) -> None:
    """Free places depend on the axes' ends and size, of which `room` is the share that is counted on."""
    for mark in chart.marks:
        if isinstance(mark, Labels):
            _place_labels(mark, ax, room * 72 / ax.figure.dpi)


class _Space:
    """The room for labels in a `frame`, which fills with their boxes and the lines that lead to them."""

    def __init__(self, frame: Bbox, spots: Floats) -> None:
        self.frame = frame
        self.spots = [Bbox([spot - 1.5, spot + 1.5]) for spot in spots]
        self.boxes: list[Bbox] = []
        self.lines = np.zeros((0, 2))  # points along them

    def take(self, spot: Floats, width: float, size: float, is_chosen: bool) -> Floats | None:
        """The offset of the best place for a label. Only a chosen one may cover another."""
        places = []
        for offset in size * np.array(_LABEL_OFFSETS + is_chosen * _FAR_OFFSETS):
            left, bottom = spot + offset
            box = Bbox.from_bounds(left - width * (offset[0] < 0), bottom - 1, width, size + 1)
            line = np.linspace(spot, (left, bottom + size / 3), 12)[:-1]
            is_inside = self.frame.contains(*box.min) and self.frame.contains(*box.max)
            covered = box.count_overlaps(self.spots + self.boxes) if is_inside else np.inf
            crossed = 0
            if not covered:
                crossed = box.count_contains(self.lines) + sum(
                    text.count_contains(line) for text in self.boxes
                )
            places.append((covered, crossed, offset, box, line))
            if not covered and not crossed:
                break
        covered, _, offset, box, line = min(places, key=lambda place: place[:2])
        if covered and not is_chosen:
            return None
        self.boxes.append(box.padded(size / 2, 0))  # or two names side by side read as one
        self.lines = np.vstack([self.lines, line])
        return offset


def _place_labels(mark: Labels, ax: Axes, to_points: float) -> None:
    size = _look(ax).small
    font = FontProperties(family=_fonts(), style="italic" if mark.italic else "normal", size=size)
    points = np.column_stack([mark.drawn(mark.x), mark.drawn(mark.y)])
    ax.autoscale_view()
    frame = Bbox(ax.bbox.get_points() * to_points)
    spots = ax.transData.transform(points) * to_points
    space = _Space(frame, spots)
    for number, (point, spot, name) in enumerate(zip(points, spots, mark.drawn(mark.names), strict=True)):
        label = _plain(name, _LONGEST_NAME)
        offset = space.take(spot, _width(label, font) + 2, size, is_chosen=number < mark.n_chosen)
        if offset is None:
            continue
        across, up = offset
        line = {"arrowstyle": "-", "linewidth": 0.4, "color": INK, "shrinkA": 0, "shrinkB": 1}
        ax.annotate(
            label,
            (point[0], point[1]),
            (across, up),
            textcoords="offset points",
            ha="left" if across > 0 else "right",
            fontproperties=font,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.4},
            arrowprops=line | {"relpos": (float(across < 0), 0.5)},
        ).set_in_layout(False)


def _draw_key(artists: Sequence[Artist], ax: Axes) -> None:
    """List the marks under the axes, where they hide nothing."""
    if not artists:
        return
    size = _look(ax).small
    labels = [_plain(artist.get_label()) for artist in artists]
    dpi = ax.figure.dpi
    below = ax.xaxis.get_tightbbox(_ruler(dpi))
    gap = (ax.bbox.y0 - below.y0) / dpi if below else 0
    entry = max(_width(label, FontProperties(family=_fonts(), size=size)) for label in labels) + 3 * size
    columns = int(np.clip((ax.bbox.width / dpi * 72 + 4 * size) // entry, 1, 4))
    # Texts are set afterwards: a label that starts with an underscore would be dropped.
    box = ax.legend(
        artists,
        ["-"] * len(artists),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -gap, ax.figure.dpi_scale_trans),
        ncols=columns,
        frameon=False,
        fontsize=size,
        handlelength=1.5,
        handletextpad=0.4,
        columnspacing=1.1,
        borderpad=0,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, fontfamily=_fonts())
    for handle in box.legend_handles:  # a cloud's own dots are too small and faint to show their colour
        if isinstance(handle, PathCollection) and len(handle.get_facecolor()):
            handle.set(alpha=1, sizes=np.maximum(handle.get_sizes(), (0.6 * size) ** 2))


def _plain(text: object, most: int = _LONGEST_LABEL) -> str:
    """One line that fits, with no dollar signs between which Matplotlib would see a formula."""
    return shortened(printable(text).replace("\n", " "), most).replace("$", r"\$")


def _fonts() -> list[str]:
    """The style's fonts, then those installed that have the letters which Matplotlib's own lack."""
    installed = {font.name for font in fontManager.ttflist}
    return [*rcParams["font.family"], *(name for name in _EAST_ASIAN_FONTS if name in installed)]
