"""Figures of a deconvolution: the fractions, the fit, and the types whose errors go together."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from genewinnow.arrays import Ints
from genewinnow.bulk.charts import numbers as bulk_numbers
from genewinnow.bulk.mixture.findings import FITTED, MixtureFindings
from genewinnow.errors import InputError, not_found
from genewinnow.figures import palette
from genewinnow.figures.canvas import GUIDE, describe, dots, label_points, legend, name_places, panels
from genewinnow.status import USED

_MOST_WRITTEN = 12  # types whose correlations fit in their squares


def composition(result: MixtureFindings, *, ax: Axes | None = None) -> Figure:
    """Each sample's fractions as a stacked bar. A sample that was not fitted leaves a gap."""
    result = _mixture(result)
    colours, order = bulk_numbers.type_colours(result), bulk_numbers.sample_order(result)
    figure, (ax,) = panels(ax, size=(min(max(6, 0.2 * len(order)), 12), 4.4 + 0.05 * len(colours)))
    shares = result.fractions.iloc[order, 1:].to_numpy()
    places = np.flatnonzero(~np.isnan(shares[:, 0]))
    edges = np.cumsum(np.pad(shares[places], ((0, 0), (1, 0))), axis=1)
    has_gaps = len(order) <= 150
    x = places[:, None] + (0.42 if has_gaps else 0.5) * np.array([-1, 1, 1, -1])
    # One collection for each type: `bar` makes an artist of every rectangle.
    for number, (name, colour) in enumerate(colours.items()):
        corners = np.dstack([x, edges[:, number + np.array([0, 0, 1, 1])]])
        bars = PolyCollection(list(corners), facecolors=colour, linewidths=0, antialiaseds=False, label=name)
        bars.set_rasterized(not has_gaps)
        ax.add_collection(bars)
    ax.set_ylim(0, 1)
    _by_sample(ax, result, order, "Composition", 50)
    legend(ax, gap=_under_names(ax))
    return figure


def fractions(
    result: MixtureFindings,
    *,
    cell_types: str | Sequence[str] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Each sample's fraction with its 95% interval, a panel for each type. Compared groups get means."""
    result = _mixture(result)
    known = list(result.fractions.columns[1:])
    names = known if cell_types is None else [cell_types] if isinstance(cell_types, str) else list(cell_types)
    if not names:
        raise InputError("cell_types= is empty. Name a type, or leave it out to see all.")
    for name in names:
        if name not in known:
            raise not_found(name, "an estimated cell type", known)
    figure, axes = panels(ax, len(names), (4.6, 3.8))
    order, (codes, groups) = bulk_numbers.sample_order(result), bulk_numbers.sample_groups(result)
    size = 22 if len(order) <= 100 else 5
    for name, panel in zip(names, axes, strict=True):
        rows = result.estimates[result.estimates["cell_type"] == name].iloc[order]
        is_fitted, means = rows["fraction"].notna().to_numpy(), bulk_numbers.group_means(result, name)
        colours = dict(zip(dict.fromkeys([*groups, *means]), cycle(palette.GROUPS)))
        bounds = rows["ci_low"][is_fitted], rows["ci_high"][is_fitted]
        panel.vlines(np.flatnonzero(is_fitted), *bounds, color=palette.QUIET, linewidth=1.2)
        for code, group in enumerate(["", *groups], -1):
            places = np.flatnonzero(is_fitted & (codes[order] == code))
            style = {"color": colours.get(group, palette.INK), "s": size, "zorder": 3, "clip_on": False}
            dots(panel, places, rows["fraction"].iloc[places], group, **style)
        for group, mean in means.items():
            panel.axhline(mean, label=f"mean of {group}", **GUIDE).set_color(colours[group])
        panel.set_ylim(bottom=0)
        _by_sample(panel, result, order, name, 24)
        legend(panel, gap=_under_names(panel))
    return figure


def observed_against_fitted(
    result: MixtureFindings, *, sample: str | None = None, n_labels: int = 6, ax: Axes | None = None
) -> Figure:
    """One sample's genes against their fit, by default the worst sample's. The furthest genes are named."""
    result = _mixture(result)
    rows = bulk_numbers.fitted_rows(result)
    names = result.samples["sample"].to_list()
    if sample is None:
        column = int(bulk_numbers.worst_first(result)[0])
    elif sample not in names:
        raise not_found(sample, "a sample of this result", names)
    elif (status := result.samples["status"].iloc[names.index(sample)]) != FITTED:
        raise InputError(f"'{sample}' was not fitted, as it has {status}. Name another with sample=.")
    else:
        column = int(np.searchsorted(rows, names.index(sample)))
    figure, (ax,) = panels(ax, size=(5.2, 5))
    x, y = result.fitted[:, column] + 1, result.observed[:, column] + 1
    dots(ax, x, y, "", color=palette.DOWN, alpha=0.6)
    ax.plot([x.min(), x.max()], [x.min(), x.max()], **GUIDE)
    ax.set(xscale="log", yscale="log")
    describe(ax, names[rows[column]], "fitted + 1, with the platform correction", "observed + 1")
    gaps = np.abs(np.log((y + 10) / (x + 10)))  # small counts stray by chance
    furthest = np.argsort(-gaps, kind="stable")[: max(n_labels, 0)]
    label_points(
        ax, x[furthest], y[furthest], result.genes["gene"][result.genes["status"] == USED].iloc[furthest]
    )
    return figure


def trade_offs(result: MixtureFindings, *, ax: Axes | None = None) -> Figure:
    """How the types' errors correlate. Near −1, too much of one means too little of the other."""
    result = _mixture(result)
    types = list(result.trade_offs.columns)
    side = 3.4 + 0.2 * len(types)
    figure, (ax,) = panels(ax, size=(side + 1.2, side))
    values = np.where(np.eye(len(types), dtype=bool), np.nan, result.error_correlation)
    colours = LinearSegmentedColormap.from_list("trade-offs", [palette.UP, "white", palette.DOWN])
    image = ax.imshow(values, colours.with_extremes(bad="#edf0f3"), vmin=-1, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="correlation of errors", shrink=0.8)
    if len(types) <= _MOST_WRITTEN:
        for row, column in np.argwhere(np.abs(values) >= 0.1):
            text = f"{values[row, column]:.1f}".replace("-", "−")
            ax.text(column, row, text, ha="center", va="center", fontsize=7)
    for axis in (ax.xaxis, ax.yaxis):
        name_places(axis, types, len(types))
    describe(ax, "Types that trade off", "", "")
    return figure


def _mixture(result: object) -> MixtureFindings:
    if not isinstance(result, MixtureFindings):
        raise InputError("This plot shows bulk samples. Give it the result of `deconvolve`.")
    return result.in_order()


def _by_sample(ax: Axes, result: MixtureFindings, order: Ints, title: str, most: int) -> None:
    """Samples across, fractions up."""
    ax.set_xlim(-0.6, len(order) - 0.4)
    name_places(ax.xaxis, result.samples["sample"].iloc[order].to_list(), most)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    describe(ax, title, "", "share of RNA" if result.panel.is_sorted else "share of cells")


def _under_names(ax: Axes) -> float:
    """The inches that the upright names of samples take."""
    dpi = ax.figure.dpi
    # Without a renderer, each label is measured on a new image of the whole figure.
    ruler = RendererAgg(1, 1, dpi)  # type: ignore[no-untyped-call]
    return 0.15 + max(label.get_window_extent(ruler).height for label in ax.get_xticklabels()) / dpi
