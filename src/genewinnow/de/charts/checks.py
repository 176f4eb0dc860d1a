"""Charts of the checks and of the low-rank fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from scipy import special

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.de.charts import (
    ShownContrast,
    comparison,
    documented,
    donor_rows,
    fold_change_label,
    gene_labels,
    levels_of,
    named_rows,
)
from genewinnow.de.cohort import Cohort
from genewinnow.de.embedding import Embedding, Observations
from genewinnow.de.empirical_null import EmpiricalNull
from genewinnow.de.result import DEResult
from genewinnow.de.single_cells import counts_at, open_analysed, require_fit
from genewinnow.design.limits import MOST_LEVELS_AS_COLUMNS
from genewinnow.errors import InputError, not_found, option, plural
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
    draw,
)
from genewinnow.io.sources import PathLike
from genewinnow.settings import require, require_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from genewinnow.io.cells import CellSource

FAR_SDS = 3
_MOST_POINTS = 1_000_000
_RANDOM = "random counts"
_PVALUE_BINS = 20
_AGAINST = {
    "mean_count": Axis("mean count", "log"),
    "significance": Axis("−log10 p-value"),
    "sparsity": Axis("share of cells with no count"),
}


@documented
def pvalue_histogram(
    result: DEResult, *, cell_type: str | None = None, contrast: str | None = None, ax: Axes | None = None
) -> Figure:
    """Plot the tested genes' p-values, beside the line that uniform ones would reach.

    For the published test, it also names the empirical null, and shows Welch's p-values before it.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the cell type or the contrast is not in the result.

    {examples}
    {analyse}
    >>> figure = gw.plot.pvalue_histogram(result)
    """
    test = comparison(result, cell_type, contrast)
    return draw([pvalue_chart(test, null_of(result, test))], ax)


def null_of(result: DEResult, test: ShownContrast) -> EmpiricalNull | None:
    return EmpiricalNull.in_summary(test.rows_of(result.in_order().summary).iloc[0])


def pvalue_chart(test: ShownContrast, null: EmpiricalNull | None = None) -> Chart:
    genes = test.genes
    counts, edges = np.histogram(genes["pvalue"].dropna(), _PVALUE_BINS, (0, 1))
    middles = (edges[:-1] + edges[1:]) / 2
    marks: list[Mark] = [
        Bars(middles, counts, width=0.94 / _PVALUE_BINS, colour=palette.BARS),
        Guide("y", counts.mean(), label="uniform"),
    ]
    title = test.title
    if null is not None:
        before = np.histogram(2 * special.stdtr(genes["df"], -genes["statistic"].abs()), edges)[0]
        marks.append(Line(middles, before, 2, colour=palette.UP, label="before the empirical null"))
        title += f"\nnull of {null}"
    return Chart(title, Axis("p-value", low=0, high=1), Axis("genes", low=0, numbers="whole"), marks)


@documented
def shuffles(
    result: DEResult, *, cell_type: str | None = None, contrast: str | None = None, ax: Axes | None = None
) -> Figure:
    """Plot the number of calls under each shuffle of the labels, beside that under the true ones.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the checks were off, or no labels were shuffled.

    {examples}
    {analyse}
    >>> figure = gw.plot.shuffles(result)
    """
    result = _checked(result)
    test = comparison(result, cell_type, contrast)
    if (chart := shuffles_chart(result, test)) is None:
        raise InputError(
            f"No labels were shuffled for '{test.title}': "
            f"{option('shuffles')} was 0, or the design allows none."
        )
    return draw([chart], ax)


def shuffles_chart(result: DEResult, test: ShownContrast) -> Chart | None:
    rows = test.rows_of(result.shuffles)
    if not len(rows):
        return None
    x, y = rows["shuffle"], rows["n_called"]
    n_called = int(test.called.sum())
    names = np.array([f"Shuffle {number}: {count:,} called" for number, count in zip(x, y, strict=True)])
    marks = [
        Intervals(x, 0, y),
        Points(x, y, 2.9, label="shuffled labels", names=names),
        Guide("y", n_called, colour=palette.UP, label=f"true labels ({n_called:,})"),
    ]
    top = max(n_called, y.max(), 1)
    up = Axis(f"genes called at FDR {test.fdr:g}", low=-0.04 * top, high=1.08 * top, numbers="whole")
    return Chart(test.title, Axis("shuffle", numbers="whole"), up, marks)


@documented
def donor_map(result: DEResult, *, cell_type: str | None = None, ax: Axes | None = None) -> Figure:
    """Plot the donors on the two main axes of expression, coloured by their condition.

    Outliers, and donors whose recorded sex is contradicted, are ringed and named.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the checks were off.

    {examples}
    {analyse}
    >>> figure = gw.plot.donor_map(result)
    """
    result = _checked(result)
    name = result.cell_type(cell_type).name
    return draw([donor_map_chart(result, name, donor_rows(result, name))], ax)


def donor_map_chart(result: DEResult, cell_type: str, donors: pd.DataFrame) -> Chart:
    x, y = donors["map_x"], donors["map_y"]
    names = donors["label"]
    notes = donors["n_cells"].map("{:,.0f} cells".format) if result.has_cells else None
    marks: list[Mark] = []
    levels = levels_of(result, donors)
    if result.census.columns.is_screen and len(levels) > MOST_LEVELS_AS_COLUMNS:
        levels = [levels[0], "other levels"]
    for number, level in enumerate(levels):
        rows = donors["level"].clip(upper=len(levels) - 1) == number
        colour = palette.group_colour(number)
        marks.append(Points(x, y, 3.2, rows=rows, label=level, colour=colour, names=names, notes=notes))
    if not marks:
        ramp = Ramp(result.question.condition, donors["x"].min(), donors["x"].max())
        marks.append(Points(x, y, 3.2, shades=donors["x"], ramp=ramp, names=names, notes=notes))
    is_odd = donors["is_odd"]
    marks.append(
        Points(x, y, 5.2, "ring", rows=is_odd, label="outlying, or sex contradicted", colour=palette.INK)
    )
    marks.append(Labels(x, y, rows=is_odd, names=names))
    across = Axis("first axis of expression", margin=0.12)
    return Chart(f"{cell_type}: donors", across, Axis("second axis of expression", margin=0.12), marks)


@documented
def detectable_change(
    result: DEResult, *, cell_type: str | None = None, contrast: str | None = None, ax: Axes | None = None
) -> Figure:
    """Plot the fold change that would be called with 80% power, by expression level.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the checks were off, or the contrast is a joint test.

    {examples}
    {analyse}
    >>> figure = gw.plot.detectable_change(result)
    """
    result = _checked(result)
    test = comparison(result, cell_type, contrast)
    test.require_fold_changes()
    return draw([power_chart(result, test)], ax)


def power_chart(result: DEResult, test: ShownContrast) -> Chart:
    rows = test.rows_of(result.power)
    change = rows["detectable_log2fc"]
    notes = rows["n_genes"].map("{:,} genes".format)
    line = Line(rows["mean_count"], change, 2.5, names=change.map("log2 FC {:.3g}".format), notes=notes)
    up = Axis(fold_change_label(result), low=0, zero=True)
    return Chart(f"{test.title}\ndetectable with 80% power", Axis("mean count", "log"), up, [line])


@documented
def dispersion(
    result: DEResult,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    against: Literal["mean_count", "significance", "sparsity"] | None = None,
    labels: str | Sequence[str] | None = None,
    n_labels: int | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Plot each gene's Gamma rate, relative to its median library. Higher is closer to Poisson.

    Parameters
    ----------
    against : {"mean_count", "significance", "sparsity"}, optional
        What goes on the horizontal axis. By default each gets a panel.
    n_labels : int, optional
        How many of the leading genes to name. By default these are five, or none beside `labels`.
    {options}

    {returns}

    {raises}
        If the result has no fit to single cells.

    {examples}
    {analyse}
    >>> figure = gw.plot.dispersion(result, against="mean_count")
    """
    _fit_of(result, cell_type)
    if against is not None and against not in _AGAINST:
        raise not_found(against, "something to plot dispersion against", _AGAINST)
    test = comparison(result, cell_type, contrast)
    kinds = [against] if against else list(_AGAINST)
    if n_labels is None:
        n_labels = 5 if labels is None else 0
    return draw([dispersion_chart(result, test, kind, n_labels, labels=labels) for kind in kinds], ax)


def dispersion_chart(
    result: DEResult,
    test: ShownContrast,
    against: str,
    n_labels: int,
    most: int | None = None,
    labels: str | Sequence[str] | None = None,
) -> Chart:
    """With `most`, only so many genes are drawn, though the key counts all."""
    genes = test.genes.assign(significance=test.heights, sparsity=test.genes["zero_share"])
    totals = genes["dispersion_status"].value_counts()
    if most is not None and len(genes) > most:
        # Evenly spaced in expression, so that the sample looks like the whole.
        genes = genes.sort_values("mean_count", kind="stable").iloc[:: -(-len(genes) // most)]
    x, y = genes[against], genes["relative_rate"]
    names = genes["symbol"]
    marks: list[Mark] = []
    for status, colour in palette.DISPERSION.items():
        rows = genes["dispersion_status"] == status
        label = f"{status} ({totals.get(status, 0):,})"
        marks.append(Points(x, y, rows=rows, label=label, colour=colour, opacity=0.5, names=names))
    if np.isfinite(cap := result.settings.posterior.cap):
        marks.append(Guide("y", cap, label=f"cap ({cap:g})"))
    leading = np.arange(len(genes)) < n_labels
    marks += [
        Points(x, y, 2, "ring", rows=leading, colour=palette.INK),
        *gene_labels(
            x,
            y,
            names,
            named_rows(result, genes["gene_index"], labels, f"'{test.cell_type}'"),
            np.flatnonzero(leading),
        ),
    ]
    return Chart(
        test.title, _AGAINST[against], Axis("rate / median library", "log", margin=0.15), marks, (4.6, 4.4)
    )


@documented
def fitted_against_observed(
    result: DEResult,
    *,
    cell_type: str | None = None,
    genes: str | Sequence[str] | None = None,
    data: CellSource | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    bars: bool = False,
    max_points: int | None = None,
    num_sd: float = FAR_SDS,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Plot fitted means against single counts, marking those that lie far apart.

    Parameters
    ----------
    genes : str or list of str, optional
        Genes that each get a panel of all their cells. By default the plot shows random pairs
        of cell and gene.
    data : AnnData or path, optional
        The counts that were analysed, which `genes` needs, and so do more than 5,000 random pairs.
    metadata : DataFrame or path, optional
        The analysis's metadata, if that chose the cells among the barcodes of `data`.
    bars : bool
        Whether to draw `num_sd` standard deviations to each side of each fitted mean.
    max_points : int, optional
        The most points in a panel, up to a million, drawn at random with the run's seed. By default these
        are the 5,000 pairs that the result keeps, or all cells of a gene.
    num_sd : float
        How many of the model's standard deviations count as far.
    {options}

    {returns}

    {raises}
        If the result has no fit to single cells, a gene was not fitted, or `data` is not what was analysed.

    {examples}
    {analyse}
    >>> figure = gw.plot.fitted_against_observed(result)
    """
    name, cohort, embedding = _fit_of(result, cell_type)
    require(0 < num_sd < np.inf, "num_sd", num_sd, "a number above 0")
    if max_points is not None:
        require_whole("max_points", max_points, 1, _MOST_POINTS)
    kept = embedding.spot_checks
    if genes is None and (max_points or 0) <= len(kept.counts):
        first = slice(max_points)
        observed = {_RANDOM: Observations(kept.cells[first], kept.genes[first], kept.counts[first])}
    elif data is None:
        raise InputError(f"A result keeps only {len(kept.counts):,} random counts. Pass all with data=.")
    else:
        pairs = _pairs(result, cohort, genes, max_points)
        observed = _read_pairs(result, cohort, pairs, data, metadata)
    cap = result.settings.posterior.cap
    charts = [
        agreement(embedding, cap, at, num_sd).chart(f"{name}: {title}", bars)
        for title, at in observed.items()
    ]
    return draw(charts, ax)


@dataclass(frozen=True)
class Agreement:
    """Single counts beside their fitted mean and standard deviation."""

    observed: Floats
    fitted: Floats
    sd: Floats
    num_sd: float = FAR_SDS

    @property
    def is_far(self) -> Mask:
        return np.abs(self.observed - self.fitted) > self.num_sd * self.sd

    def chart(self, title: str = "", bars: bool = False) -> Chart:
        half_width = self.num_sd * self.sd
        highs = self.fitted + half_width if bars else self.fitted
        marks: list[Mark] = []
        for rows, word, colour, opacity in (
            (~self.is_far, "within", palette.DOWN, 0.35),
            (self.is_far, "beyond", palette.UP, 0.9),
        ):
            x, y = self.observed[rows], self.fitted[rows]
            if bars:
                marks.append(
                    Intervals(
                        x,
                        np.maximum(y - half_width[rows], 0),
                        highs[rows],
                        colour=colour,
                        opacity=opacity / 5,
                    )
                )
            label = f"{word} {self.num_sd:g} SD ({rows.mean():.1%})"
            marks.append(Points(x, y, label=label, colour=colour, opacity=opacity))
        top = 1.2 * max(self.observed.max(), highs.max(), 1)
        ticks = [0, *(step * 10**power for power in range(9) for step in (1, 3) if step * 10**power <= top)]
        # log(1 + count) keeps the zeros, and spreads the small counts that most pairs have.
        across, up = (
            Axis(name, "log1p", -0.1, top, ticks=ticks) for name in ("observed count", "fitted mean")
        )
        return Chart(title, across, up, [*marks, Guide("diagonal")], (4.6, 4.8))


def agreement(
    embedding: Embedding, cap: float, at: Observations | None = None, num_sd: float = FAR_SDS
) -> Agreement:
    """Hold counts against the fit; by default the random ones that were kept with it."""
    at = at or embedding.spot_checks
    return Agreement(at.counts, *embedding.mean_and_sd(at, cap), num_sd)


@documented
def convergence(result: DEResult, *, cell_type: str | None = None, ax: Axes | None = None) -> Figure:
    """Plot how far the fit's objective, per cell and gene, was above its final value at each iteration.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the result has no fit to single cells.

    {examples}
    {analyse}
    >>> figure = gw.plot.convergence(result)
    """
    name, _, embedding = _fit_of(result, cell_type)
    return draw([convergence_chart(name, embedding)], ax)


def convergence_chart(cell_type: str, embedding: Embedding) -> Chart:
    objective = embedding.convergence.objective
    above = np.flatnonzero(objective > objective.min())
    ending = "converged" if embedding.convergence.converged else "stopped short of its tolerance"
    title = f"{cell_type}: {ending} after {plural(len(objective) - 1, 'iteration')}"
    line = Line(above, objective[above] - objective.min(), 1.5)
    return Chart(
        title, Axis("iteration", numbers="whole"), Axis("objective above final value", "log"), [line]
    )


def _checked(result: DEResult) -> DEResult:
    if not result.settings.checks:
        raise InputError(
            f"This plot shows a check, and the checks were off. Run again with {option('checks', True)}."
        )
    return result.in_order()


def _fit_of(result: DEResult, cell_type: str | None) -> tuple[str, Cohort, Embedding]:
    require_fit(result, "This plot shows")
    entry = result.cell_type(cell_type)
    assert entry.cohort is not None and entry.embedding is not None
    return entry.name, entry.cohort, entry.embedding


def _pairs(
    result: DEResult, cohort: Cohort, genes: str | Sequence[str] | None, most: int | None
) -> dict[str, tuple[Ints, Ints]]:
    """Each panel's cells and genes, as positions in the cohort."""
    rng = np.random.default_rng(result.settings.seed)

    def some_of(count: int) -> Ints:
        return np.sort(rng.choice(count, min(most or count, count), replace=False))

    if genes is None:
        return {_RANDOM: np.divmod(some_of(len(cohort.cells) * len(cohort.genes)), len(cohort.genes))}
    names = [genes] if isinstance(genes, str) else list(dict.fromkeys(genes))
    if not names:
        raise InputError("genes= is empty. Name a gene, or leave it out to see random counts.")
    cells = some_of(len(cohort.cells))
    pairs = {}
    for name, position in zip(names, result.gene_positions(names), strict=True):
        if position not in cohort.genes:
            raise InputError(f"'{name}' was not fitted in this cell type. Leave it out of genes=.")
        pairs[name] = cells, np.full(len(cells), np.searchsorted(cohort.genes, position))
    return pairs


def _read_pairs(
    result: DEResult,
    cohort: Cohort,
    pairs: dict[str, tuple[Ints, Ints]],
    data: CellSource,
    metadata: pd.DataFrame | PathLike | None,
) -> dict[str, Observations]:
    """The counts of all panels, in one pass. The panels have the same cells."""
    cells, genes = np.stack(list(pairs.values()), axis=2)
    with open_analysed(result, data, metadata) as counts:
        values = counts_at(counts, cohort.cells[cells.ravel()], cohort.genes[genes.ravel()])
    by_panel = values.reshape(cells.shape).T
    return {title: Observations(*pairs[title], own) for title, own in zip(pairs, by_panel, strict=True)}
