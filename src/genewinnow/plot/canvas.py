"""What every figure shares: its axes, its look, and text that is never read as mathematics."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox, ScaledTranslation

from genewinnow.core.errors import InputError
from genewinnow.plot.palette import INK

GUIDE: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.8}
_PANELS_PER_ROW = 3
_LABEL_SIZE = 8
_LONGEST_NAME = 30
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


def plain(text: object) -> str:
    """Escape dollar signs, between which Matplotlib would see a formula."""
    return str(text).replace("$", r"\$")


def describe(ax: Axes, title: str, x: str, y: str) -> None:
    """Set the title and the axes' names."""
    ax.set_title(plain(title), fontsize=11)
    ax.set_xlabel(plain(x))
    ax.set_ylabel(plain(y))


def dots(ax: Axes, x: Any, y: Any, label: str, **style: Any) -> None:
    """A named cloud of points. Large ones are rasterised, to keep vector files small."""
    if len(x):
        ax.scatter(x, y, label=label, rasterized=len(x) > 2000, **{"s": 9, "linewidths": 0, **style})


def name_places(axis: Axis, names: Sequence[str], most: int = 60) -> None:
    """Write names at 0, 1, 2 and so on, or at `most` evenly spaced ones. Long names are cut."""
    places = range(0, len(names), max(-(-len(names) // most), 1))
    texts = (
        names[at] if len(names[at]) <= _LONGEST_NAME else names[at][: _LONGEST_NAME - 1] + "…"
        for at in places
    )
    axis.set_ticks(
        places, list(map(plain, texts)), fontsize=_LABEL_SIZE, rotation=90 * isinstance(axis, XAxis)
    )


def legend(ax: Axes, gap: float = 0.5) -> None:
    """List the labelled points and lines `gap` inches under the axes, where they hide nothing."""
    named = [a for a in (*ax.collections, *ax.lines) if not str(a.get_label()).startswith("_child")]
    if not named:
        return
    longest = max(len(str(artist.get_label())) for artist in named)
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
        text.set_text(plain(artist.get_label()))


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
        width = 0.68 * _LABEL_SIZE * len(name)
        for across, up in _LABEL_OFFSETS:
            box = Bbox.from_bounds(left + across - width * (across < 0), bottom + up, width, _LABEL_SIZE + 1)
            if frame.contains(*box.min) and frame.contains(*box.max) and not box.count_overlaps(taken):
                taken.append(box)
                line = {"arrowstyle": "-", "linewidth": 0.4, "color": INK, "shrinkA": 0, "shrinkB": 2}
                ax.annotate(
                    plain(name),
                    (point[0], point[1]),
                    (across, up),
                    textcoords="offset points",
                    ha="left" if across > 0 else "right",
                    fontsize=_LABEL_SIZE,
                    bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.4},
                    arrowprops=line | {"relpos": (float(across < 0), 0.5)} if abs(up + 4) > 6 else None,
                ).set_in_layout(False)
                break
