"""Charts of a deconvolution: the fractions, the fit, and the types whose errors go together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints
from genewinnow.bulk.charts import documented
from genewinnow.bulk.mixture.result import FITTED, Deconvolution
from genewinnow.errors import InputError, not_found, option
from genewinnow.figures import palette
from genewinnow.figures.chart import (
    Axis,
    Bars,
    Chart,
    Guide,
    Intervals,
    Labels,
    Mark,
    Points,
    Ramp,
    Tiles,
    draw,
    labelled_rows,
    named_axis,
)
from genewinnow.genes import find_genes
from genewinnow.options import as_tuple
from genewinnow.status import USED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_WRITTEN = 12  # types whose correlations fit in their squares
_MOST_SPACED = 150  # samples that have room for gaps between their bars


@documented
def composition(result: Deconvolution, *, ax: Axes | None = None) -> Figure:
    """Plot each sample's fractions as a stacked bar. A sample that was not fitted leaves a gap.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the result is not a deconvolution.

    {examples}
    {deconvolve}
    >>> figure = gw.plot.composition(result)
    """
    return draw([FractionCharts(result.in_order()).composition()], ax)


@documented
def fractions(
    result: Deconvolution,
    *,
    cell_types: str | Sequence[str] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Plot each sample's fraction with its 95% interval, and the means of compared groups.

    A condition that is a number is put on the horizontal axis.

    Parameters
    ----------
    cell_types : str or list of str, optional
        The types that each get a panel. By default all.
    {options}

    {returns}

    {raises}
        If the result is not a deconvolution, or a type was not estimated.

    {examples}
    {deconvolve}
    >>> figure = gw.plot.fractions(result, cell_types="type1")
    """
    result = result.in_order()
    charts = FractionCharts(result)
    chart = charts.trend if charts.has_trend else charts.intervals
    return draw([chart(name) for name in _chosen_types(result, cell_types)], ax)


def _chosen_types(result: Deconvolution, cell_types: str | Sequence[str] | None) -> list[str]:
    known = list(result.fractions.columns[1:])
    names = known if cell_types is None else [cell_types] if isinstance(cell_types, str) else list(cell_types)
    if not names:
        raise InputError("cell_types= is empty. Name a type, or leave it out to see all.")
    for name in names:
        if name not in known:
            raise not_found(name, "an estimated cell type", known)
    return names


@documented
def fractions_by_group(
    result: Deconvolution,
    *,
    cell_types: str | Sequence[str] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Plot the samples' fractions by their condition, with a panel for each cell type.

    A stroke marks the mean of a group's samples. The title has the adjusted p-value of the joint test, or
    else of the first comparison.

    Parameters
    ----------
    cell_types : str or list of str, optional
        The types that each get a panel. By default all.
    {options}

    {returns}

    {raises}
        If the result compared no groups, or a type was not estimated.

    {examples}
    {tissue}
    >>> import pandas as pd
    >>> bulk = tissue.bulk(6)[0]
    >>> sheet = pd.DataFrame({"sample": bulk.columns, "state": ["well", "ill"] * 3})
    >>> result = gw.deconvolve(
    ...     bulk, cells, cell_type="cell_type", samples=sheet, condition="state", control="well"
    ... )
    >>> figure = gw.plot.fractions_by_group(result)
    """
    result = result.in_order()
    charts = FractionCharts(result)
    if not charts.groups:
        raise InputError(
            f"This result has no groups of samples. Run it again with {option('samples')} and a "
            f"{option('condition')} that has levels."
        )
    return draw([charts.by_group(name) for name in _chosen_types(result, cell_types)], ax)


class FractionCharts:
    """Charts with the samples across, group by group. Their marks' rows are those of `estimates`."""

    def __init__(self, result: Deconvolution) -> None:
        self.result = result
        samples = result.samples
        labels = samples["group"] if "group" in samples else pd.Series("", samples.index)
        codes, groups = pd.factorize(labels.where(labels != ""))
        order = np.argsort(np.where(codes < 0, len(groups), codes), kind="stable")
        sample = pd.Index(samples["sample"]).get_indexer(result.estimates["sample"])
        self.groups = [str(group) for group in groups]
        self.group = codes[sample]
        self.place = np.argsort(order)[sample]
        title = f"samples, by group: {', '.join(self.groups)}" if self.groups else ""
        self.across = named_axis(samples["sample"].iloc[order], title)
        self.unit = "share of cells" if result.panel.counts_cells else "share of RNA"
        self.fraction = result.estimates["fraction"].to_numpy()
        # An interval with no upper limit runs to the top.
        self.high = result.estimates["ci_high"].fillna(1).where(result.estimates["ci_low"].notna())
        self.has_trend = "condition" in samples
        self._sample = sample
        self._by_type = result.estimates.groupby("cell_type", sort=False).indices

    def _rows(self, cell_type: str) -> Ints:
        """A type's rows in the fitted samples, left to right."""
        rows = self._by_type[cell_type]
        rows = rows[~np.isnan(self.fraction[rows])]
        return rows[np.argsort(self.place[rows])]

    def composition(self) -> Chart:
        n_samples = len(self.result.samples)
        width = 0.84 if n_samples <= _MOST_SPACED else 1
        colours = type_colours(self.result)
        stacked = np.zeros(n_samples)
        base = np.zeros(len(self.fraction))
        marks = []
        for name, colour in colours.items():
            rows = self._rows(name)
            base[rows] = stacked[self.place[rows]]
            stacked[self.place[rows]] += self.fraction[rows]
            marks.append(
                Bars(
                    self.place,
                    self.fraction,
                    base,
                    width,
                    rows=rows,
                    label=name,
                    colour=colour,
                    id="estimates",
                )
            )
        inches = (min(max(6, 0.2 * n_samples), 12), 4.4 + 0.05 * len(colours))
        return Chart(
            "Composition", self.across, Axis(self.unit, low=0, high=1, numbers="percent"), marks, inches
        )

    def intervals(self, cell_type: str) -> Chart:
        estimates = self.result.estimates
        rows = self._rows(cell_type)
        means = []
        radius = 2.4 if len(rows) <= 100 else 1.1
        marks: list[Mark] = [
            Intervals(self.place, estimates["ci_low"], self.high, rows=rows, colour=palette.QUIET)
        ]
        for code, group in enumerate(["", *self.groups], -1):
            members = rows[self.group[rows] == code]
            colour = palette.group_colour(code) if group else palette.INK
            marks.append(
                Points(
                    self.place,
                    self.fraction,
                    radius,
                    rows=members,
                    label=group,
                    colour=colour,
                    id="estimates",
                )
            )
            if group and len(members):
                means.append(
                    Guide("y", self.fraction[members].mean(), label=f"mean of {group}", colour=colour)
                )
        marks += means
        return Chart(cell_type, self.across, Axis(self.unit, zero=True, numbers="percent"), marks, (4.6, 3.8))

    def trend(self, cell_type: str) -> Chart:
        """The fractions against a condition that is a number."""
        result = self.result
        values = result.samples["condition"].to_numpy()[self._sample]
        rows = self._rows(cell_type)
        rows = rows[~np.isnan(values[rows])]
        marks: list[Mark] = [
            Intervals(values, result.estimates["ci_low"], self.high, rows=rows, colour=palette.QUIET),
            Points(values, self.fraction, 2.4, rows=rows, colour=palette.INK, id="estimates"),
        ]
        across = Axis(result.question.condition if result.question else "")
        return Chart(cell_type, across, Axis(self.unit, zero=True, numbers="percent"), marks, (4.6, 3.8))

    def by_group(self, cell_type: str) -> Chart:
        comparisons = self.result.comparisons
        controls = set(comparisons.get("control", ()))
        groups = sorted(self.groups, key=lambda group: group not in controls)
        rows = self._rows(cell_type)
        rows = rows[self.group[rows] >= 0]
        place = pd.Index(groups).get_indexer(self.groups)[self.group[rows]]
        fraction = pd.Series(self.fraction[rows])
        x = place + 0.4 * ((np.arange(len(rows)) * 0.618) % 1 - 0.5)  # spread evenly, in no order
        means = fraction.groupby(place).mean()
        colours = np.array([palette.group_colour(at) for at in place], dtype=object)
        marks = [
            Intervals(means, means.index - 0.3, means.index + 0.3, across=True, colour=palette.INK),
            Points(x, fraction, 2.5 if len(rows) <= 60 else 1.5, colour=colours, opacity=0.8),
        ]
        title = cell_type
        tests = comparisons[(comparisons["cell_type"] == cell_type) & comparisons["padj"].notna()]
        if len(tests):
            test = tests.sort_values("difference", key=pd.notna, kind="stable").iloc[0]  # a joint test first
            title += f"\n{test['contrast']}: adjusted p {test['padj']:.2g}"
        return Chart(
            title, named_axis(groups), Axis(self.unit, zero=True, numbers="percent"), marks, (3.2, 3)
        )


def type_colours(result: Deconvolution) -> dict[str, str]:
    """A colour for each column of `fractions`. Unknown content is grey."""
    colours = {name: palette.type_colour(number) for number, name in enumerate(result.panel.reference.types)}
    return {name: colours.get(name, palette.QUIET) for name in result.fractions.columns[1:]}


@documented
def observed_against_fitted(
    result: Deconvolution,
    *,
    sample: str | None = None,
    labels: str | Sequence[str] | None = None,
    n_labels: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot one sample's genes against their fit, which includes the platform correction.

    Parameters
    ----------
    sample : str, optional
        The sample to show. By default the worst: flagged ones come first, then the largest residual.
    labels : str or list of str, optional
        Genes of the fit to name, by name, symbol or Ensembl id.
    n_labels : int, optional
        How many of the furthest genes to name. By default these are six, or none beside `labels`.
    {options}

    {returns}

    {raises}
        If the result is not a deconvolution, or the sample or a gene was not fitted.

    {examples}
    {deconvolve}
    >>> figure = gw.plot.observed_against_fitted(result, sample="sample2")
    """
    result = result.in_order()
    if not len(result.observed):
        raise InputError("A fit of spots keeps no values of single genes. See `dispersion` in its `samples`.")
    names = result.samples["sample"].to_list()
    if sample is None:
        column = int(worst_first(result)[0])
    elif sample not in names:
        raise not_found(sample, "a sample of this result", names)
    elif (status := result.samples["status"].iloc[names.index(sample)]) != FITTED:
        raise InputError(f"'{sample}' was not fitted, as it has {status}. Name another with sample=.")
    else:
        column = int(np.searchsorted(fitted_rows(result), names.index(sample)))
    if n_labels is None:
        n_labels = 6 if labels is None else 0
    return draw([sample_chart(result, column, n_labels, as_tuple(labels))], ax)


def sample_chart(result: Deconvolution, column: int, n_labels: int, labels: Sequence[str] = ()) -> Chart:
    """The sample in this column of `observed` and `fitted`."""
    genes = result.genes[result.genes["status"] == USED]
    names = result.panel.names.shown_at(genes["gene_index"])
    fitted, observed = result.fitted[:, column], result.observed[:, column]
    x, y = fitted + 1, observed + 1
    chosen = (
        pd.Index(genes["gene_index"]).get_indexer(find_genes(labels, result.panel.names)) if labels else []
    )
    for name, row in zip(labels, chosen, strict=True):
        if row < 0:
            raise InputError(f"'{name}' is not among the genes of the fit. Leave it out of labels=.")
    named = labelled_rows(chosen, furthest_genes(observed, fitted, n_labels))
    marks = [
        Points(
            x, y, opacity=0.6, names=names, notes=genes["highest_in"].map("highest in {}".format), id="genes"
        ),
        Guide("diagonal"),
        Labels(x, y, len(set(chosen)), italic=True, rows=named, names=names, id="furthest"),
    ]
    title = result.samples["sample"].iloc[fitted_rows(result)[column]]
    across = Axis("fitted + 1, with the platform correction", "log")
    return Chart(title, across, Axis("observed + 1", "log"), marks, (5.2, 5))


def furthest_genes(observed: Floats, fitted: Floats, count: int) -> Ints:
    """The rows that are furthest from their fit, in each column."""
    gaps = np.abs(np.log((observed + 11) / (fitted + 11)))  # small counts stray by chance
    return np.argsort(-gaps, axis=0, kind="stable")[: max(count, 0)]


def fitted_rows(result: Deconvolution) -> Ints:
    """The rows of `samples` that the columns of `observed` and `fitted` stand for."""
    return np.flatnonzero(result.samples["status"] == FITTED)


def worst_first(result: Deconvolution) -> Ints:
    """The columns of `observed`: flagged samples first, and then by falling residual."""
    rows = result.samples.iloc[fitted_rows(result)]
    return np.lexsort((-rows["residual"], rows["flag"] == ""))


@documented
def trade_offs(result: Deconvolution, *, ax: Axes | None = None) -> Figure:
    """Plot how the types' errors correlate. Near −1, too much of one means too little of the other.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the result is not a deconvolution.

    {examples}
    {deconvolve}
    >>> figure = gw.plot.trade_offs(result)
    """
    return draw([trade_offs_chart(result.in_order())], ax)


def trade_offs_chart(result: Deconvolution) -> Chart:
    types = list(result.trade_offs.columns)
    values = np.where(np.eye(len(types), dtype=bool), np.nan, result.error_correlation)
    texts = None
    if len(types) <= _MOST_WRITTEN:
        texts = np.where(np.abs(values) >= 0.1, np.char.replace(np.char.mod("%.1f", values), "-", "−"), "")
    tiles = Tiles(values, Ramp("correlation of errors", -1, 1, palette.SIGNED[::-1]), texts, id="pairs")
    side = 3.4 + 0.2 * len(types)
    down = named_axis(types, reverse=True)
    return Chart("Types that trade off", named_axis(types), down, [tiles], (side + 1.2, side))
