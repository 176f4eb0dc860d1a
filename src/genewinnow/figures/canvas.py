"""What every figure shares: its axes, its look, and text that is never read as mathematics."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.transforms import Bbox, ScaledTranslation

from genewinnow.errors import InputError, printable
from genewinnow.figures.palette import INK

GUIDE: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.8}
_PANELS_PER_ROW = 3
_LABEL_SIZE = 8
_LONGEST_NAME, _LONGEST_LABEL, _LONGEST_TITLE = 30, 60, 80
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


def panels(
    ax: Axes | Sequence[Axes] | None, count: int = 1, size: tuple[float, float] = (6, 4.4)
) -> tuple[Figure, list[Axes]]:
    """The caller's axes and their figure, or a new figure with `count` panels of `size` inches."""
    if ax is not None:
        given = list(np.ravel(np.asarray(ax, dtype=object)))
        if len(given) != count:
            raise InputError(f"This plot has {count} panels, so ax= needs {count} axes, not {len(given)}.")
        return cast(Figure, given[0].figure.figure), given  # the second step leaves a subfigure
    columns = min(count, _PANELS_PER_ROW)
    rows = -(-count // columns)
    figure = _NotebookFigure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object, most: int = _LONGEST_LABEL) -> str:
    """One line that fits, with no dollar signs between which Matplotlib would see a formula.

    Long text loses its middle, since names often differ only at the end.
    """
    line, tail = printable(text).replace("\n", " "), most // 3
    if len(line) > most:
        line = f"{line[: most - tail - 1]}…{line[-tail:]}"
    return line.replace("$", r"\$")


def fonts() -> list[str]:
    """The style's fonts, then those installed that have the letters which Matplotlib's own lack."""
    installed = {font.name for font in fontManager.ttflist}
    return [*rcParams["font.family"], *(name for name in _EAST_ASIAN_FONTS if name in installed)]


def describe(ax: Axes, title: str, x: str, y: str) -> None:
    """Set the title and the axes' names."""
    lines = [plain(line, _LONGEST_TITLE) for line in title.rsplit("\n", 1)]
    ax.set_title("\n".join(lines), fontsize=11, fontfamily=fonts())
    ax.set_xlabel(plain(x, _LONGEST_TITLE), fontfamily=fonts())
    ax.set_ylabel(plain(y, _LONGEST_TITLE), fontfamily=fonts())


def dots(ax: Axes, x: Any, y: Any, label: str, **style: Any) -> None:
    """A named cloud of points. Large ones are rasterised, to keep vector files small."""
    if len(x):
        ax.scatter(x, y, label=label, rasterized=len(x) > 2000, **{"s": 9, "linewidths": 0, **style})


def name_places(axis: Axis, names: Sequence[str], most: int = 60) -> None:
    """Write names at 0, 1, 2 and so on, or at `most` evenly spaced ones. Long names are cut."""
    places = range(0, len(names), max(-(-len(names) // most), 1))
    upright = 90 * isinstance(axis, XAxis)
    name_ticks(axis, places, [names[at] for at in places], fontsize=_LABEL_SIZE, rotation=upright)


def name_ticks(axis: Axis, places: Sequence[int], names: Iterable[object], **style: Any) -> None:
    """Write a name at each place."""
    axis.set_ticks(places, [plain(name, _LONGEST_NAME) for name in names], fontfamily=fonts(), **style)


def legend(ax: Axes, gap: float = 0.5) -> None:
    """List the labelled points and lines `gap` inches under the axes, where they hide nothing."""
    named = [a for a in (*ax.collections, *ax.lines) if not str(a.get_label()).startswith("_child")]
    if not named:
        return
    longest = max(len(plain(artist.get_label())) for artist in named)
    below = ax.transAxes + ScaledTranslation(0, -gap, ax.figure.dpi_scale_trans)
    columns = int(np.clip(ax.bbox.width / ax.figure.dpi * 18 // (longest + 7), 1, 4))
    # Texts are set afterwards: a label that starts with an underscore would be dropped.
    box = ax.legend(
        named,
        ["-"] * len(named),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=columns,
        frameon=False,
        fontsize=8,
    )
    for text, artist in zip(box.get_texts(), named, strict=True):
        text.set(text=plain(artist.get_label()), fontfamily=fonts())


def label_points(ax: Axes, x: Iterable[float], y: Iterable[float], names: Iterable[str]) -> None:
    """Name points in order of importance, each at the nearest free place. One with no room is skipped."""
    ax.autoscale_view()
    # Layout may yet shrink the axes, so distances are judged as if it had.
    to_points = 0.85 * 72 / ax.figure.dpi
    frame = Bbox(ax.bbox.get_points() * to_points)
    points = np.column_stack([list(x), list(y)])
    spots = ax.transData.transform(points) * to_points
    taken = [Bbox([spot - 1.5, spot + 1.5]) for spot in spots]
    for point, (left, bottom), name in zip(points, spots, names, strict=True):
        width = 0.68 * _LABEL_SIZE * len(label := plain(name, _LONGEST_NAME))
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
                    fontfamily=fonts(),
                    bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.4},
                    arrowprops=line | {"relpos": (float(across < 0), 0.5)} if abs(up + 4) > 6 else None,
                ).set_in_layout(False)
                break
