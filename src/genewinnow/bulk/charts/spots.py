"""Maps of the spots, coloured by a type's fraction or by the most common type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.charts import documented
from genewinnow.bulk.charts.mixture import type_colours
from genewinnow.bulk.spots.result import SpotDeconvolution
from genewinnow.errors import InputError, not_found
from genewinnow.figures import palette
from genewinnow.figures.chart import Axis, Chart, Mark, Points, Ramp, draw

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DRAWN = 20_000  # a panel has no more pixels to show them with
_FIGURE_SIDE = 200  # of a map, in typographic points
_LEAST_TOP = 0.1  # so that the colours do not make much of a type that is nowhere


@documented
def spot_maps(
    result: SpotDeconvolution,
    cell_types: str | Sequence[str] | None = None,
    *,
    section: int = 1,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Plot a map of the spots for each type, coloured by its fraction. Spots without a result are pale.

    Parameters
    ----------
    result : SpotDeconvolution
        From `deconvolve` with `spots=True`, or `load`.
    cell_types : str or list of str, optional
        The types that each get a map. By default all, and last a map of each spot's most common type.
    section : int
        The section to show, as the table `samples` numbers them.
    {options}

    {returns}

    {raises}
        If the spots came without positions, or there is no such type or section.

    {examples}
    {tissue}
    >>> cells.obsm["spatial"] = cells.X[:, :2].toarray()
    >>> result = gw.deconvolve(cells, cells, cell_type="cell_type", spots=True)
    >>> figure = gw.plot.spot_maps(result, "type1")
    """
    result = result.in_order()
    known = list(result.fractions.columns[1:])
    names = known if cell_types is None else [cell_types] if isinstance(cell_types, str) else list(cell_types)
    if not names:
        raise InputError("cell_types= is empty. Name a type, or leave it out to see all.")
    for name in names:
        if name not in known:
            raise not_found(name, "an estimated cell type", known)
    sections = mapped_sections(result)
    if not sections:
        raise InputError(
            "These spots came without positions. Put them in obsm['spatial'], or give Space Ranger's folder."
        )
    if section not in sections:
        raise not_found(str(section), "a section with positions", sections)
    shown = SectionMap(result, sections[section], _MOST_DRAWN, _FIGURE_SIDE)
    charts = [shown.of_type(name) for name in names]
    return draw(charts if cell_types is not None else [*charts, shown.most_common()], ax)


def mapped_sections(result: SpotDeconvolution) -> dict[int, Ints]:
    """The rows of each section's spots that have a position."""
    spots = result.samples
    rows = np.flatnonzero(spots["x"].notna())
    sections = spots["section"].to_numpy()[rows]
    return {int(number): rows[sections == number] for number in np.unique(sections)}


class SectionMap:
    """The spots of one section. Beyond `most` of them, those in each square of a grid are averaged."""

    def __init__(self, result: SpotDeconvolution, rows: Ints, most: int, side: float) -> None:
        self.colours = type_colours(result)
        spots = result.samples.iloc[rows]
        self.label = ", ".join(filter(None, spots.iloc[0].reindex(["subject", "group"], fill_value="")))
        places = spots[["x", "y"]].to_numpy()
        self.fractions = result.fractions.iloc[rows, 1:].reset_index(drop=True)
        self.checks = spots[["n_counts", "dispersion"]].reset_index(drop=True)
        self.names: np.ndarray | None = spots["sample"].to_numpy(dtype=object)
        step = _spacing(places)
        if len(rows) > most:
            square, places, step = _squares(places, step, most)
            self.fractions = self.fractions.groupby(square).mean()
            self.checks = self.checks.groupby(square).mean()
            self.names = None
        self.x, self.y = places.T.copy()
        # Both axes span the same length, so that the section keeps its shape.
        reach = np.ptp(places, axis=0).max() / 2 + step
        across, down = (places.min(axis=0) + places.max(axis=0)) / 2
        self.across = Axis(low=across - reach, high=across + reach, ticks=())
        self.down = Axis(low=down - reach, high=down + reach, ticks=(), reverse=True)
        overlap = 0.6 if self.names is not None else 0.85  # gaps in a fine grid would show as stripes
        self.radius = float(np.clip(overlap * side * step / (2 * reach), 0.7, 6))

    def of_type(self, cell_type: str) -> Chart:
        values = self.fractions[cell_type]
        return self._shaded(cell_type, values, Ramp("fraction", 0, max(_LEAST_TOP, _top(values))))

    def of_check(self, column: str, title: str) -> Chart:
        values = self.checks[column]
        return self._shaded(title, values, Ramp(title, 0, _top(values)))

    def most_common(self) -> Chart:
        values = self.fractions.to_numpy()
        top = np.where(np.isnan(values[:, 0]), -1, np.nan_to_num(values).argmax(axis=1))
        marks = [
            Points(self.x, self.y, self.radius, rows=top == code, colour=colour, names=self.names)
            for code, colour in enumerate([palette.MISSING, *self.colours.values()], -1)
        ]
        # The key gets dots of its own, as those of the map may be too small to show a colour.
        nowhere = np.array([np.nan])
        marks += [
            Points(nowhere, nowhere, 3, label=name, colour=colour) for name, colour in self.colours.items()
        ]
        return self._chart("Most common type", marks)

    def _shaded(self, title: str, values: pd.Series, ramp: Ramp) -> Chart:
        points = Points(self.x, self.y, self.radius, shades=values.to_numpy(), ramp=ramp, names=self.names)
        return self._chart(title, [points])

    def _chart(self, title: str, marks: Sequence[Mark]) -> Chart:
        return Chart(title, self.across, self.down, marks, (3.9, 3.5), square=True)


def _top(values: pd.Series) -> float:
    """An upper quantile, so that a few spots do not take all the colours."""
    return float(np.nan_to_num(values.quantile(0.998)))


def _spacing(places: Floats) -> float:
    """The usual distance from a spot to its neighbour."""
    distances = KDTree(places).query(places[:: len(places) // 1000 + 1], [2])[0]
    distances = distances[np.isfinite(distances) & (distances > 0)]
    return float(np.median(distances)) if len(distances) else 1.0


def _squares(places: Floats, step: float, most: int) -> tuple[Ints, Floats, float]:
    """Each spot's square, the squares' centres and their side, in the finest grid with `most` of them."""
    corner = places.min(axis=0) - step / 2
    side = step * np.ceil(np.sqrt(len(places) / most))
    while True:
        cells = np.floor((places - corner) / side)
        square, centres = pd.factorize(cells[:, 0] + 1j * cells[:, 1])
        if len(centres) <= most:
            return square, corner + side * (np.column_stack([centres.real, centres.imag]) + 0.5), float(side)
        side *= 1.25
