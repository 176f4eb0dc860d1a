"""Figures of the low-rank fit: dispersion, fitted against observed counts, and convergence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from genewinnow.de import prepare
from genewinnow.de.charts.numbers import FAR_SDS, Agreement, agreement, comparison, remaining_fall
from genewinnow.de.cohort import Cohort
from genewinnow.de.embedding import Embedding, Observations
from genewinnow.de.findings import Findings
from genewinnow.errors import InputError, not_found, plural
from genewinnow.figures import palette
from genewinnow.figures.canvas import GUIDE, describe, dots, label_points, legend, panels
from genewinnow.io.cells import CellSource, open_counts
from genewinnow.io.sources import PathLike

_AGAINST = {
    "mean_count": "mean count",
    "significance": "−log10 p-value",
    "sparsity": "share of cells with no count",
}


def dispersion(
    result: Findings,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    against: str | None = None,
    n_labels: int = 5,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Each gene's Gamma rate, relative to its median library, with the cap. Higher is closer to Poisson.

    `against` is 'mean_count', 'significance' or 'sparsity'; by default each gets a panel.
    """
    _fit_of(result, cell_type)
    if against is not None and against not in _AGAINST:
        raise not_found(against, "something to plot dispersion against", _AGAINST)
    test, cap = comparison(result, cell_type, contrast), result.settings.posterior.cap
    kinds, genes = [against] if against else list(_AGAINST), test.genes
    figure, axes = panels(ax, len(kinds), (4.6, 4.4))
    places = {
        "mean_count": genes["mean_count"],
        "significance": test.heights,
        "sparsity": genes["zero_share"],
    }
    rate, leading = genes["relative_rate"].to_numpy(), slice(max(n_labels, 0))
    for kind, panel in zip(kinds, axes, strict=True):
        x = np.asarray(places[kind])
        for status, colour in palette.DISPERSION.items():
            chosen = (genes["dispersion_status"] == status).to_numpy()
            dots(panel, x[chosen], rate[chosen], f"{status} ({chosen.sum():,})", color=colour, alpha=0.5)
        if np.isfinite(cap):
            panel.axhline(cap, label=f"cap ({cap:g})", **GUIDE)
        panel.set(xscale="log" if kind == "mean_count" else "linear", yscale="log")
        panel.margins(y=0.15)
        describe(panel, test.title, _AGAINST[kind], "rate / median library")
        panel.plot(x[leading], rate[leading], "o", color=palette.INK, markersize=4, fillstyle="none")
        label_points(panel, x[leading], rate[leading], genes["gene"].iloc[leading])
        legend(panel)
    return figure


def fitted_against_observed(
    result: Findings,
    *,
    cell_type: str | None = None,
    genes: str | Sequence[str] | None = None,
    data: CellSource | None = None,
    metadata: pd.DataFrame | PathLike | None = None,
    bars: bool = False,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Fitted means against single counts, marking those more than 3 standard deviations apart.

    By default these are random pairs of cell and gene, kept in the result. With `genes` and the
    analysed `data`, each gene gets a panel of all its cells; add the `metadata` if that chose
    the cells among its barcodes. `bars` adds ±3 SD to each fitted mean.
    """
    name, cohort, embedding = _fit_of(result, cell_type)
    cap = result.settings.posterior.cap
    if genes is None:
        shown = {f"{name}: random counts": agreement(embedding, cap)}
    else:
        names = [genes] if isinstance(genes, str) else list(dict.fromkeys(genes))
        observed = _read_genes(result, cohort, names, data, metadata)
        shown = {f"{name}: {gene}": agreement(embedding, cap, at) for gene, at in observed.items()}
    figure, axes = panels(ax, len(shown), (4.6, 4.8))
    for (title, pairs), panel in zip(shown.items(), axes, strict=True):
        _draw_agreement(panel, title, pairs, bars)
    return figure


def convergence(result: Findings, *, cell_type: str | None = None, ax: Axes | None = None) -> Figure:
    """How far the fit's objective, per cell and gene, was above its final value at each iteration."""
    name, _, embedding = _fit_of(result, cell_type)
    objective = embedding.convergence.objective
    figure, (ax,) = panels(ax)
    ax.semilogy(*remaining_fall(embedding), ".-", color=palette.DOWN)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ending = "converged" if embedding.convergence.converged else "stopped short of its tolerance"
    title = f"{name}: {ending} after {plural(len(objective) - 1, 'iteration')}"
    describe(ax, title, "iteration", "objective above its final value")
    return figure


def _fit_of(result: Findings, cell_type: str | None) -> tuple[str, Cohort, Embedding]:
    if result.question.summed:
        raise InputError(
            "This plot shows the fit to single cells, and summed rows have none. Give the cells."
        )
    if result.settings.method == "pseudobulk":
        raise InputError(
            "This plot shows the fit to single cells, and the method 'pseudobulk' makes none. "
            "Run again with method='esvd'."
        )
    entry = result.cell_type(cell_type)
    assert entry.cohort is not None and entry.embedding is not None
    return entry.name, entry.cohort, entry.embedding


def _read_genes(
    result: Findings,
    cohort: Cohort,
    names: list[str],
    data: CellSource | None,
    metadata: pd.DataFrame | PathLike | None,
) -> dict[str, Observations]:
    """Each gene's counts in all of the cohort's cells."""
    if not names:
        raise InputError("genes= is empty. Name a gene, or leave it out to see random counts.")
    if data is None:
        raise InputError("A result does not keep every cell's counts. Pass those analysed with data=.")
    positions = result.gene_positions(names)
    for name, position in zip(names, positions, strict=True):
        if position not in cohort.genes:
            raise InputError(f"'{name}' was not fitted in this cell type. Leave it out of genes=.")
    keys = result.question.units
    with open_counts(data, layer=result.census.matrix_name, metadata=metadata, metadata_keys=keys) as counts:
        prepare.require_same_counts(counts, result.census)
        values = np.vstack(list(counts.map_blocks(lambda b: b.counts[:, positions].toarray(), cohort.cells)))
    cells = np.arange(len(cohort.cells))
    return {
        name: Observations(cells, np.full(len(cells), np.searchsorted(cohort.genes, position)), column)
        for name, position, column in zip(names, positions, values.T, strict=True)
    }


def _draw_agreement(ax: Axes, title: str, pairs: Agreement, bars: bool) -> None:
    far, reach = pairs.is_far, FAR_SDS * pairs.sd
    kinds = ((~far, "within", palette.DOWN, 0.35), (far, "beyond", palette.UP, 0.9))
    for chosen, word, colour, alpha in kinds:
        x, y = pairs.observed[chosen], pairs.fitted[chosen]
        if bars:
            low, high = np.maximum(y - reach[chosen], 0), y + reach[chosen]
            ax.vlines(x, low, high, color=colour, alpha=alpha / 3, linewidth=0.6, rasterized=True)
        dots(ax, x, y, f"{word} {FAR_SDS} SD ({chosen.mean():.1%})", color=colour, alpha=alpha)
    top = 1.2 * max(pairs.observed.max(), (pairs.fitted + reach * bars).max(), 1)
    ax.plot([0, top], [0, top], **GUIDE)
    # log(1 + count) keeps the zeros, and spreads the small counts that most pairs have.
    scale = (lambda count: np.log1p(np.maximum(count, -0.5)), np.expm1)
    ticks = [0, *(step * 10**power for power in range(9) for step in (1, 3) if step * 10**power <= top)]
    ax.set_xscale("function", functions=scale)
    ax.set_yscale("function", functions=scale)
    ax.set(xticks=ticks, yticks=ticks, xlim=(-0.1, top), ylim=(-0.1, top))
    describe(ax, title, "observed count", "fitted mean")
    legend(ax)
