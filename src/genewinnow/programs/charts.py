"""Charts of programs, or of an autoencoder's dimensions and its fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.design.labels import own_name
from genewinnow.design.variables import standardise
from genewinnow.design.vocabulary import default_control
from genewinnow.errors import InputError, listing, not_found, option, plural
from genewinnow.figures import palette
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
    documenter,
    draw,
    joining_path,
    named_axis,
)
from genewinnow.genes import some_names
from genewinnow.options import as_tuple
from genewinnow.programs.autoencoder.result import Autoencoder
from genewinnow.programs.enrichment import CALL_FDR
from genewinnow.programs.result import Programs, position_of, titled
from genewinnow.programs.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Source = Programs | Autoencoder

_TRACES = {
    "Loss": "^loss",
    "Length of the gradient": "_gradient$",
    "Share of the targets fitted": "^boosting_r2",
    "Genes in each dimension": "^n_genes_",
    "Likeness to the iteration before": "^support_jaccard|^least_cosine",
    "Weights": "^weight_",
    "Variance of each dimension": "^variance_",
}
_CELLS = """>>> planting = gw.simulate.Planting(n_programs=2, strength=1.6, mean_count=2.0)
>>> cells = gw.simulate.planted_programs(400, 100, planting)"""

documented = documenter(
    result="""result : Programs or Autoencoder
    From `find_programs`, `fit_autoencoder` or `load`.""",
    program="""program : str or int
    The program's name, or its number from 1.""",
    cells=_CELLS,
    find=_CELLS + '\n>>> programs = gw.find_programs(cells, donor="donor", stability=False)',
    fit=_CELLS + "\n>>> model = gw.fit_autoencoder(cells, 2, gw.AutoencoderSettings(iterations=4))",
)


@dataclass(frozen=True)
class Shown:
    """What charts show of either kind of result.

    `scores` are those of the view's cells, and `genes` has a row for each gene of each program. Its `layer`
    is the gene's place among the view's, or −1. `titles` are the `names` with their labels.
    """

    names: list[str]
    titles: list[str]
    scores: Floats
    genes: pd.DataFrame
    view: View
    view_genes: list[str]

    def position(self, program: str | int) -> int:
        """Of a program given by name, or by its number from 1."""
        return position_of(program, self.names)

    def genes_of(self, position: int) -> pd.DataFrame:
        return self.genes[self.genes["program"] == self.names[position]]

    def label(self, column: str) -> pd.Series:
        """The cells' groups under a column of labels that the run kept."""
        labels = self.view.labels
        if (column := own_name(labels, column)) not in labels:
            raise InputError(
                f"The result keeps no column '{column}', only those that the run named "
                f"({listing(labels.columns) or 'none'}). Run it again with {option('show', column)}."
            )
        groups = labels.select_dtypes(exclude="number")
        if column not in groups:
            raise not_found(column, "a column of labels that the result keeps (by)", groups.columns)
        return groups[column]


def shown(result: Source) -> Shown:
    """Gather what there is to show, which may be no program."""
    result = result.in_order()
    if isinstance(result, Programs):
        names = result.names
        genes = result.programs
        titles = list(map(titled, names, result.summary["label"]))
        known = result.scaling.names
    else:
        names = titles = list(result.dimensions)
        genes = result.top_genes(len(result.names.names))
        known = result.names if result.scaling is None else result.scaling.names
    if result.view is None or result.scores is None:
        raise InputError("This autoencoder keeps no cells to show. Plot the programs that it belongs to.")
    scores = result.scores[names].to_numpy(np.float32)[result.view.cells]
    in_view = some_names(known, result.view.genes)
    if "gene_index" in genes:
        layer = pd.Index(result.view.genes).get_indexer(genes["gene_index"])
    else:
        layer = np.array(
            [in_view.names.index(gene) if gene in in_view.names else -1 for gene in genes["gene"]]
        )
    return Shown(names, titles, scores, genes.assign(layer=layer), result.view, list(in_view.shown))


def _some_programs(result: Source) -> Shown:
    """For figures, which need a program."""
    if not (found := shown(result)).names:
        raise InputError("This result has no program, so there is nothing to plot.")
    return found


def _encoder_of(result: Source) -> Autoencoder:
    """The autoencoder itself, or the one inside a default run."""
    fitted = result.encoder if isinstance(result, Programs) else result
    if fitted is None:
        raise InputError(
            f"This result has no autoencoder. One is fitted with {option('autoencoder', True)}, if there are "
            "programs."
        )
    return fitted.in_order()


@documented
def program_genes(
    result: Source,
    program: str | int = 1,
    *,
    n: int = 25,
    labels: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the largest weights of one program. Of a list's genes, those that compute the score are marked.

    Parameters
    ----------
    n : int
        How many genes to show.
    labels : str or list of str, optional
        Further genes of the program to show, by name or symbol, however small their weights.
    {options}

    {returns}

    {raises}
        If the result has no such program, or the program no such gene.

    {examples}
    {find}
    >>> figure = gw.plot.program_genes(programs, 1, n=10)
    """
    found = _some_programs(result)
    at = found.position(program)
    genes = found.genes_of(at)
    wanted = as_tuple(labels)
    for name in wanted:
        if name not in {*genes["gene"], *genes["symbol"]}:
            raise not_found(name, f"a gene of '{found.names[at]}'", genes["symbol"])
    genes = genes[(np.arange(len(genes)) < n) | genes["gene"].isin(wanted) | genes["symbol"].isin(wanted)]
    chart = _signed_bars(found.titles[at], genes["symbol"], genes["weight"], "weight")
    if "score_weight" in genes:
        rows = genes["score_weight"] != 0
        places = np.arange(len(genes))
        chart = chart.with_marks(
            Points(genes["weight"], places, 2, rows=rows, label="computes the score", colour=palette.INK)
        )
    return draw([chart], ax)


def _signed_bars(title: str, names: pd.Series, values: pd.Series, unit: str) -> Chart:
    """A bar for each name, the first on top."""
    bars = Bars(
        np.arange(len(values)), values, across=True, colour=np.where(values > 0, palette.UP, palette.DOWN)
    )
    return Chart(
        title,
        Axis(unit),
        named_axis(names, reverse=True, italic=True),
        [bars, Guide("x", 0)],
        (5, 1.6 + 0.17 * len(names)),
    )


@documented
def program_scores(
    result: Source, program: str | int = 1, *, by: str | None = None, ax: Axes | None = None
) -> Figure:
    """Plot the cells in order of their score.

    Parameters
    ----------
    by : str, optional
        A column of labels to colour the cells by. The run must have named it, in a role or with ``show``.
    {options}

    {returns}

    {raises}
        If the result has no such program, or keeps no such column.

    {examples}
    {find}
    >>> figure = gw.plot.program_scores(programs, 1, by="donor")
    """
    found = _some_programs(result)
    at = found.position(program)
    scores = found.scores[:, at]
    groups = pd.Series("cells", range(len(scores))) if by is None else found.label(by)
    marks = [*_clouds(scores.argsort().argsort(), scores, groups, 1.5), Guide("y", 0)]
    return draw([Chart(found.titles[at], Axis("cells, in order"), Axis("score"), marks)], ax)


def _clouds(x: Any, y: Any, groups: pd.Series, radius: float) -> list[Mark]:
    return [
        Points(x, y, radius, rows=cells, label=str(level), colour=palette.group_colour(number))
        for number, (level, cells) in enumerate(groups.groupby(groups, observed=True).indices.items())
    ]


@documented
def scores_by_group(result: Source, by: str, program: str | int = 1, *, ax: Axes | None = None) -> Figure:
    """Plot a program's scores in each group of cells, as boxes.

    A box spans the quartiles, and its whiskers reach the furthest cells within 1.5 times its length.

    Parameters
    ----------
    by : str
        The column of labels that groups the cells. The run must have named it, in a role or with ``show``.
    {options}

    {returns}

    {raises}
        If the result has no such program, or keeps no such column.

    {examples}
    {find}
    >>> figure = gw.plot.scores_by_group(programs, "donor")
    """
    found = _some_programs(result)
    at = found.position(program)
    return draw([box_charts(found, found.label(by), outliers=True)[at]], ax)


def box_charts(found: Shown, groups: pd.Series, *, outliers: bool) -> list[Chart]:
    """A chart for each program. They are made together, since a page needs all."""
    codes, levels = pd.factorize(groups, sort=True)
    boxes = np.empty((5, len(found.names), len(levels)))
    for code in range(len(levels)):
        scores = np.sort(found.scores[codes == code].T, axis=1)
        lower, median, upper = np.quantile(scores, [0.25, 0.5, 0.75], axis=1, keepdims=True)
        reach = 1.5 * (upper - lower)
        lowest = scores.min(axis=1, keepdims=True, where=scores >= lower - reach, initial=np.inf)
        highest = scores.max(axis=1, keepdims=True, where=scores <= upper + reach, initial=-np.inf)
        boxes[:, :, code] = np.hstack([lowest, lower, median, upper, highest]).T
    places = np.arange(len(levels))
    across = named_axis(levels, str(groups.name))
    notes = np.array([plural(count, "cell") for count in np.bincount(codes)])
    charts = []
    for at, name in enumerate(found.titles):
        lowest, lower, median, upper, highest = boxes[:, at]
        marks: list[Mark] = [
            Intervals(places, lowest, highest, colour=palette.INK),
            Bars(places, upper - lower, lower, 0.6, colour=palette.BARS, names=across.names, notes=notes),
            Intervals(median, places - 0.3, places + 0.3, across=True, colour=palette.INK),
        ]
        if outliers:
            scores = found.scores[:, at]
            is_far = (scores < lowest[codes]) | (scores > highest[codes])
            marks.append(Points(codes, scores, 0.9, rows=is_far, colour=palette.INK))
        charts.append(Chart(name, across, Axis("score"), marks, (max(6, 0.15 * len(levels)), 4.4)))
    return charts


@documented
def program_map(
    result: Source,
    programs: Sequence[str | int] | None = None,
    *,
    genes: int = 0,
    basis: str | None = None,
    ax: Sequence[Axes] | None = None,
) -> Figure:
    """Plot a map of the cells for each program, coloured by its score.

    Parameters
    ----------
    programs : list of str or int, optional
        The programs' names, or their numbers from 1. By default all.
    genes : int
        How many of each program's leading genes also get a map, up to five.
    basis : str, optional
        Which of the maps that the result keeps to use. By default the first.
    {options}

    {returns}

    {raises}
        If the result has no such program, or no such map.

    {examples}
    {find}
    >>> figure = gw.plot.program_map(programs, [1], genes=2)
    """
    found = _some_programs(result)
    basis = next(iter(found.view.maps)) if basis is None else basis
    if basis not in found.view.maps:
        raise not_found(basis, "a map that the result keeps (basis)", found.view.maps)
    charts = []
    for at in map(found.position, found.names if programs is None else programs):
        charts.append(map_chart(found.view, basis, found.titles[at], found.scores[:, at], "score"))
        layers = found.genes_of(at)["layer"]
        for layer in layers[layers >= 0].head(genes):
            values = found.view.expression[:, layer].astype(float)
            charts.append(map_chart(found.view, basis, found.view_genes[layer], values, "expression"))
    if not charts:
        raise InputError("programs= is empty. Name a program, or leave it out to see all.")
    return draw(charts, ax)


def map_chart(view: View, basis: str, title: str, values: Floats | pd.Series, unit: str = "") -> Chart:
    """The cells, coloured by an array of numbers or by a Series of labels."""
    x, y = view.maps[basis].T
    radius = float(np.clip(60 / np.sqrt(len(x)), 0.6, 2))
    if isinstance(values, np.ndarray):
        marks: list[Mark] = [Points(x, y, radius, shades=values, ramp=map_ramp(unit, values), id="cells")]
    else:
        marks = _clouds(x, y, values, radius)
    return Chart(title, Axis(basis, ticks=()), Axis(ticks=()), marks, (3.8, 3.2))


def map_ramp(title: str, values: Floats) -> Ramp:
    """Between two outer quantiles, so that a few cells do not take all the colours."""
    known = values[np.isfinite(values)]
    low, high = np.quantile(known, [0.002, 0.998]) if len(known) else (0, 0)
    return Ramp(title, float(low), float(high))


@documented
def program_correlation(result: Source, *, ax: Axes | None = None) -> Figure:
    """Plot the correlation of the programs' scores.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the result has no program.

    {examples}
    {find}
    >>> figure = gw.plot.program_correlation(programs)
    """
    found = _some_programs(result)
    scaled = standardise(found.scores.astype(float))
    tiles = Tiles(scaled.T @ scaled / max(len(scaled), 1), Ramp("correlation", -1, 1, palette.SIGNED))
    side = max(5, 0.15 * len(found.names))
    down = named_axis(found.names, reverse=True)
    return draw(
        [
            Chart(
                "Correlation of scores", named_axis(found.names), down, [tiles], (side + 1, side), square=True
            )
        ],
        ax,
    )


def stability_chart(genes: pd.DataFrame) -> Chart:
    """How often each of a program's genes is listed, against its weight."""
    x, y = genes["weight"], genes["frequency"]
    names = genes["symbol"]
    marks = [Points(x, y, 2.3, names=names)]
    if "score_weight" in genes:
        in_score = genes["score_weight"] != 0
        marks = [
            Points(x, y, 2.3, rows=~in_score, names=names, label="follows the program"),
            Points(x, y, 2.3, rows=in_score, names=names, label="computes the score", colour=palette.UP),
        ]
    return Chart("Stability", Axis("weight"), Axis("frequency", low=0, high=1.05), marks)


@documented
def program_activity(result: Programs, program: str | int = 1, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot each donor's mean score by cell type and condition, and the differences with their 95% intervals.

    Parameters
    ----------
    result : Programs
        From `find_programs` with a condition, or from `load`.
    {options}

    {returns}

    {raises}
        If the result has no such program, or compared no conditions.

    {examples}
    {cells}
    >>> programs = gw.find_programs(cells, donor="donor", condition="condition", stability=False)
    >>> figure = gw.plot.program_activity(programs, 1)
    """
    found = _some_programs(result)
    at = found.position(program)
    if not len(result.activity):
        raise InputError(f"This result compared no conditions. Run it again with {option('condition')}.")
    result = result.in_order()
    return draw([donor_charts(result, found.titles)[at], difference_charts(result)[at]], ax)


def donor_charts(result: Programs, titles: list[str]) -> list[Chart]:
    """For each program, each donor's mean score by condition. Lines join a donor's conditions in a type."""
    rows = result.donor_scores[result.donor_scores["used"]]
    slopes = result.activity[result.activity["contrast"] == result.columns.condition]
    groups = rows["cell_type"]
    levels = sorted(rows["condition"].unique())
    control = result.columns.control or (levels and default_control(levels))
    levels.sort(key=lambda level: level != control)
    conditions = rows["condition"].astype(pd.CategoricalDtype(levels))
    x = conditions.cat.codes.to_numpy()
    across = named_axis(levels)
    if slopes["difference"].notna().any():
        x = rows["condition"].to_numpy(dtype=float)
        across = Axis(str(result.columns.condition))
    elif result.columns.cell_type:
        place, types = pd.factorize(rows["cell_type"])
        x = place + 0.8 * ((x + 0.5) / len(levels) - 0.5)
        across = named_axis(types)
        groups = conditions
    names = rows["donor"]
    path = joining_path(zip(rows["cell_type"], names, strict=True), x)
    charts = []
    for name, title in zip(result.names, titles, strict=True):
        y = rows[name].to_numpy()
        line = Line(np.append(x, np.nan)[path], np.append(y, np.nan)[path], colour=palette.QUIET)
        points = _clouds(x, y, groups, 2.3) if result.columns.cell_type else [Points(x, y, 3)]
        marks = [line, *(replace(mark, names=names) for mark in points)]
        charts.append(Chart(title, across, Axis("mean score"), marks))
    return charts


def difference_charts(result: Programs) -> list[Chart]:
    """For each program, a row for each cell type and contrast, with the difference and its interval."""
    charts = []
    for name in result.names:
        tests = result.activity[result.activity["program"] == name]
        varying = [key for key in ("cell_type", "contrast") if tests[key].nunique() > 1] or ["contrast"]
        rows = tests[varying].agg(": ".join, axis=1)
        places = np.arange(len(tests))
        known = tests["difference"].notna()
        called = tests["padj"] <= CALL_FDR
        marks: list[Mark] = [Guide("x", 0)]
        for which, colour in ((known & ~called, palette.INK), (known & called, palette.UP)):
            marks += [
                Intervals(places, tests["ci_low"], tests["ci_high"], across=True, rows=which, colour=colour),
                Points(tests["difference"], places, 3, rows=which, names=rows, colour=colour),
            ]
        remarks = ["not tested" if np.isnan(padj) else f"padj {padj:.2g}" for padj in tests["padj"]]
        down = named_axis(rows, reverse=True)
        size = (6, max(4.4, 0.2 * len(tests)))
        charts.append(Chart("Differences", Axis("difference in score"), down, marks, size, remarks=remarks))
    return charts


@documented
def training(result: Source, *, ax: Sequence[Axes] | None = None) -> Figure:
    """Plot the autoencoder's loss by iteration, and its trace if that was kept.

    The dashed line marks the iteration that was chosen.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the result has no autoencoder.

    {examples}
    {fit}
    >>> figure = gw.plot.training(model)
    """
    model = _encoder_of(result).model
    charts = []
    for title, pattern in _TRACES.items():
        trace = model.history.filter(regex=pattern)
        has_key = 1 < trace.shape[1] <= 4
        lines = [
            Line(values.index + 1, values, label=name if has_key else "", colour=palette.group_colour(number))
            for number, (name, values) in enumerate(trace.items())
        ]
        if trace.size:
            marks = [*lines, Guide("x", model.best + 1)]
            charts.append(Chart(title, Axis("iteration", numbers="whole"), Axis(), marks, (4.6, 3.6)))
    return draw(charts, ax)


@documented
def gene_shares(result: Source, dimension: str | int = 1, *, n: int = 25, ax: Axes | None = None) -> Figure:
    """Plot each gene's share of the variance of one of the autoencoder's dimensions.

    Parameters
    ----------
    dimension : str or int
        The dimension's name, or its number from 1.
    n : int
        How many genes to show.
    {options}

    {returns}

    {raises}
        If the autoencoder has no such dimension.

    {examples}
    {fit}
    >>> figure = gw.plot.gene_shares(model, 1)
    """
    fitted = _encoder_of(result)
    name = dict(enumerate(fitted.dimensions, start=1)).get(dimension, dimension)  # type: ignore[arg-type]
    if name not in fitted.dimensions:
        raise not_found(str(name), "a dimension", fitted.dimensions)
    genes = fitted.top_genes(len(fitted.names.names))
    genes = genes[genes["program"] == name].nlargest(n, "share")
    return draw([_signed_bars(str(name), genes["symbol"], genes["share"], "share of the variance")], ax)


@documented
def coefficient_paths(
    paths: Floats, genes: Sequence[str], *, n_labels: int = 8, ax: Axes | None = None
) -> Figure:
    """Plot one target's coefficients along the steps of boosting.

    Parameters
    ----------
    paths : array
        The coefficients, steps × genes.
    genes : list of str
        The genes' names.
    n_labels : int
        How many of the genes with the largest final coefficients to name.
    {options}

    {returns}

    {raises}
        If `paths` does not have a column for each gene.

    {examples}
    {fit}
    >>> paths = model.coefficient_paths(cells)[:, :, 0]
    >>> figure = gw.plot.coefficient_paths(paths, model.names.names)
    """
    if np.shape(paths)[1:] != (len(genes),):
        raise InputError(
            f"paths has the shape {np.shape(paths)}. Give one target's paths: a row for each step, "
            f"and a column for each of the {len(genes):,} genes."
        )
    final = paths[-1]
    order = np.argsort(-np.abs(final))[: np.count_nonzero(final)]
    steps = np.arange(len(paths) + 1)
    marks: list[Mark] = [
        Line(steps, np.append(0, paths[:, gene]), colour=palette.UP if final[gene] > 0 else palette.DOWN)
        for gene in order
    ]
    marks.append(
        Labels(np.full(len(final), len(paths)), final, rows=order[: max(n_labels, 0)], names=np.array(genes))
    )
    return draw(
        [Chart("Coefficient paths", Axis("step", low=0, high=1.25 * len(paths)), Axis("coefficient"), marks)],
        ax,
    )
