"""Charts of the cell types together: one gene in all of them, their calls by pattern, and a heat map."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats, Ints, Mask
from genewinnow.cached import cached_property
from genewinnow.de.across_types import (
    NOT_CALLED,
    OPPOSITE,
    SHARED,
    SPECIFIC,
    UNEVEN,
    UNRESOLVED,
)
from genewinnow.de.charts import documented, fold_change_label, gene_labels, named_rows
from genewinnow.de.result import DEResult
from genewinnow.errors import InputError, not_found, option
from genewinnow.figures import palette
from genewinnow.figures.chart import (
    Axis,
    Bars,
    Chart,
    Guide,
    Intervals,
    Mark,
    Points,
    Ramp,
    Tiles,
    draw,
    named_axis,
)
from genewinnow.status import TESTED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_N_LEADING = 30
_COLOURS = {
    SHARED: palette.DOWN,
    UNEVEN: palette.BARS,
    SPECIFIC: palette.UP,
    OPPOSITE: palette.MARKS[1],
    UNRESOLVED: palette.QUIET,
}
_CLOUDS = {NOT_CALLED: palette.QUIET, UNRESOLVED: palette.CALLED}  # these lie under the rest
_CLOUDS |= {name: colour for name, colour in _COLOURS.items() if name not in _CLOUDS}
_STRICTER = (1e-3, 1e-6)
_DOT_RADII = (1.7, 3.1, 4.3, 5.5)


@dataclass(frozen=True)
class ShownTogether:
    """One contrast in its tested `types`. `table` is its part of `across_types`, in the input's order.

    `rows` (types × input genes) are positions in `genes`.
    """

    contrast: str
    types: list[str]
    table: pd.DataFrame
    genes: pd.DataFrame
    rows: Ints
    fdr: float
    label: str

    def in_types(self, column: str, genes: Ints | slice) -> Floats:
        """A column of `genes`, as types × these genes."""
        return self.genes[column].to_numpy()[self.rows[:, genes]]

    def called(self, genes: Ints | slice) -> Mask:
        return self.in_types("padj_shared", genes) <= self.fdr

    @cached_property
    def ranked(self) -> Ints:
        """The tested genes: first those that are called anywhere, and then by p-value."""
        table = self.table
        order = np.lexsort((table["pvalue"], table["pattern"] == NOT_CALLED))
        return order[table["status"].to_numpy()[order] == TESTED]


def each_together(result: DEResult, table: pd.DataFrame) -> Iterator[ShownTogether]:
    """The contrasts of `across_types` with fold changes in several cell types. The result is in order."""
    n_genes = len(result.census.genes)
    tested = result.summary[result.summary["status"] == TESTED]
    for contrast, part in table.groupby("contrast", sort=False):
        tests = tested[tested["contrast"] == contrast]
        if len(tests) < 2 or part["log2fc"].isna().all():
            continue
        yield ShownTogether(
            contrast=contrast,
            types=tests["cell_type"].to_list(),
            table=part.set_index("gene_index").reindex(range(n_genes)),
            genes=result.genes,
            rows=tests.index.to_numpy()[:, None] * n_genes + np.arange(n_genes),
            fdr=result.settings.fdr,
            label=fold_change_label(result),
        )


def gene_chart(shown: ShownTogether, index: int) -> Chart:
    """The gene at `index` in the input, with a row for each type and a last one for their mean."""
    gene = shown.table.iloc[index]
    genes = np.array([index])
    x, low, high = (
        np.append(shown.in_types(name, genes), gene[name]) for name in ("log2fc", "ci_low", "ci_high")
    )
    places = np.arange(len(x))
    is_type = places < len(shown.types)
    called = np.append(shown.called(genes), False)
    uncalled = is_type & ~called & np.isfinite(x)
    marks: list[Mark] = [
        Guide("x", 0),
        Intervals(places, low, high, across=True, rows=np.isfinite(x), colour=palette.CALLED, id="intervals"),
        Points(x, places, 3.2, rows=called, label="called", id="called"),
        Points(x, places, 2.9, "hollow", rows=uncalled, label="not called", id="uncalled"),
        Points(x, places, 3.8, "triangle", rows=~is_type, colour=palette.INK, id="mean"),
    ]
    verdict = f"{gene['pattern']}; adjusted p {gene['padj']:.2g}"
    if np.isfinite(gene["heterogeneity_padj"]):
        verdict += f", and {gene['heterogeneity_padj']:.2g} that types differ"
    return Chart(
        f"{gene['symbol']}, {shown.contrast}\n{verdict}",
        Axis(f"{shown.label}, with 95% interval", zero=True),
        named_axis([*shown.types, "mean of types"], reverse=True),
        marks,
        (6.4, 2 + 0.25 * len(x)),
        remarks=["" if np.isfinite(value) else "not tested" for value in x] if np.isnan(x).any() else (),
    )


def calls_chart(shown: ShownTogether) -> Chart:
    called = shown.called(slice(None))
    places = np.arange(len(shown.types))
    names = np.array(shown.types, dtype=object)
    base = np.zeros(len(places))
    marks: list[Mark] = []
    for pattern, colour in _COLOURS.items():
        if (counts := called[:, shown.table["pattern"] == pattern].sum(axis=1)).any():
            notes = np.array([f"{count:,} {pattern}" for count in counts], dtype=object)
            marks.append(
                Bars(
                    places, counts, base, across=True, label=pattern, colour=colour, names=names, notes=notes
                )
            )
            base = base + counts
    alone = (shown.in_types("padj", slice(None)) <= shown.fdr).sum(axis=1)
    marks.append(Points(alone, places, 2.8, label="calls on its own", colour=palette.INK))
    across = Axis("calls with lent evidence", low=0, high=1.05 * max(*base, *alone, 1), numbers="whole")
    up = named_axis(shown.types, reverse=True)
    return Chart(shown.contrast, across, up, marks, (6.6, 2 + 0.28 * len(places)))


def _by_pattern(shown: ShownTogether, genes: Ints) -> Ints:
    table = shown.table.iloc[genes]
    pattern = pd.Index([*_COLOURS, NOT_CALLED]).get_indexer(table["pattern"])
    return genes[np.lexsort((table["log2fc"], pattern))]


def _change_ramp(title: str, changes: Floats) -> Ramp:
    limit = float(f"{np.nanquantile(np.abs(changes), 0.95):.2g}")  # so that a few do not bleach the rest
    return Ramp(title, -limit, limit, palette.SIGNED)


def heatmap_chart(shown: ShownTogether, genes: Ints) -> Chart:
    """Genes × types. Genes of one pattern stand together, and a dot marks each call."""
    genes = _by_pattern(shown, genes)
    table = shown.table.iloc[genes]
    changes = shown.in_types("log2fc", genes).T
    dots = np.where(shown.called(genes).T, "•", "").astype(object)
    tiles = Tiles(changes, _change_ramp(f"{shown.label} (• called)", changes), dots)
    inches = (4.5 + 0.35 * len(shown.types), 2.6 + 0.19 * len(genes))
    up = named_axis(table["symbol"], reverse=True, italic=True)
    return Chart(shown.contrast, named_axis(shown.types), up, [tiles], inches, remarks=list(table["pattern"]))


def _pick(result: DEResult, contrast: str | None) -> ShownTogether:
    if len(result.cell_types) == 1:
        raise InputError(f"This plot compares cell types. Run the analysis with {option('cell_type')}.")
    if contrast is not None and contrast not in set(result.summary["contrast"]):
        raise not_found(contrast, "a contrast of this result", result.summary["contrast"].unique())
    result = result.in_order()
    for shown in each_together(result, result.across_types):
        if contrast in (None, shown.contrast):
            return shown
    raise InputError(
        "This plot needs a contrast with fold changes in two or more cell types. A joint test, the published "
        f"test and a result saved by 0.2.0 have none. Try `retest` with {option('contrast')}."
    )


def _tested(result: DEResult, shown: ShownTogether, names: Sequence[str]) -> Ints:
    genes = result.gene_positions(list(names))
    for name, status in zip(names, shown.table["status"].iloc[genes], strict=True):
        if status != TESTED:
            raise InputError(f"'{name}' was tested in no cell type. Choose another gene.")
    return genes


@documented
def gene_in_types(
    result: DEResult, name: str, *, contrast: str | None = None, ax: Axes | None = None
) -> Figure:
    """Plot one gene's fold change and its 95% interval in each cell type, and their mean. Calls are filled.

    Parameters
    ----------
    name : str
        The gene's name, symbol or Ensembl id.
    {options}

    {returns}

    {raises}
        If the gene was not tested, or the contrast has no fold changes in several cell types.

    {examples}
    {analyse_types}
    >>> figure = gw.plot.gene_in_types(result, "GENE0003")
    """
    shown = _pick(result, contrast)
    return draw([gene_chart(shown, _tested(result, shown, [name])[0])], ax)


@documented
def calls_by_type(result: DEResult, *, contrast: str | None = None, ax: Axes | None = None) -> Figure:
    """Plot each cell type's calls by `padj_shared`, split by their genes' pattern, beside its own calls.

    Parameters
    ----------
    {options}

    {returns}

    {raises}
        If the contrast has no fold changes in several cell types.

    {examples}
    {analyse_types}
    >>> figure = gw.plot.calls_by_type(result)
    """
    return draw([calls_chart(_pick(result, contrast))], ax)


@documented
def type_heatmap(
    result: DEResult,
    *,
    genes: int | str | Sequence[str] = _N_LEADING,
    contrast: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot some genes' fold changes in each cell type. A dot marks a call, and grey an untested gene.

    Parameters
    ----------
    genes : int, str or list of str
        How many of the leading genes to show, or the genes' names.
    {options}

    {returns}

    {raises}
        If a gene was not tested, or the contrast has no fold changes in several cell types.

    {examples}
    {analyse_types}
    >>> figure = gw.plot.type_heatmap(result, genes=10)
    """
    shown = _pick(result, contrast)
    return draw([heatmap_chart(shown, _chosen(result, shown, genes))], ax)


def _chosen(result: DEResult, shown: ShownTogether, genes: int | str | Sequence[str]) -> Ints:
    if isinstance(genes, int | np.integer):
        chosen = shown.ranked[: max(genes, 0)]
    else:
        chosen = pd.unique(_tested(result, shown, [genes] if isinstance(genes, str) else list(genes)))
    if not len(chosen):
        raise InputError("genes= must be a number above 0, or at least one name.")
    return chosen


@documented
def type_dotplot(
    result: DEResult,
    *,
    genes: int | str | Sequence[str] = _N_LEADING,
    contrast: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot a dot for some genes in each cell type: its colour is the fold change, and its size `padj_shared`.

    A gene has no dot where it was not tested.

    Parameters
    ----------
    genes : int, str or list of str
        How many of the leading genes to show, or the genes' names, which keep their order.
    {options}

    {returns}

    {raises}
        If a gene was not tested, or the contrast has no fold changes in several cell types.

    {examples}
    {analyse_types}
    >>> figure = gw.plot.type_dotplot(result, genes=10)
    """
    shown = _pick(result, contrast)
    chosen = _chosen(result, shown, genes)
    if isinstance(genes, int | np.integer):
        chosen = _by_pattern(shown, chosen)
    changes = shown.in_types("log2fc", chosen).ravel()
    x, y = np.divmod(np.arange(len(changes)), len(chosen))
    levels = [shown.fdr, *(level for level in _STRICTER if level < shown.fdr)]
    n_passed = (shown.in_types("padj_shared", chosen).reshape(-1, 1) <= levels).sum(axis=1)
    ramp = _change_ramp(shown.label, changes)
    marks: list[Mark] = []
    for step, label in enumerate(["not called", *(f"adjusted p ≤ {level:g}" for level in levels)]):
        rows = np.isfinite(changes) & (n_passed == step)
        radius = _DOT_RADII[step]
        marks += [
            Points(x, y, radius, rows=rows, shades=changes, ramp=ramp),
            Points(x, y, radius, "ring", rows=rows, label=label, colour=palette.CALLED),
        ]
    up = named_axis(shown.table["symbol"].iloc[chosen], reverse=True, italic=True)
    inches = (3.6 + 0.3 * len(shown.types), 3 + 0.19 * len(chosen))
    return draw([Chart(shown.contrast, named_axis(shown.types), up, marks, inches)], ax)


@documented
def shared_and_specific(
    result: DEResult,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    labels: str | Sequence[str] | None = None,
    n_labels: int | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot which changes the cell types share, and which are one type's own. Colours are the genes' patterns.

    Each gene's mean change is drawn against the evidence that types differ. With a `cell_type`, that type's
    change is drawn against the mean of the others, so that shared changes lie on the diagonal. A gene needs
    tests in two types to be drawn.

    Parameters
    ----------
    cell_type : str, optional
        The cell type to set against the others.
    n_labels : int, optional
        How many genes to name: the leading ones of each pattern, in turn. By default these are ten, or none
        beside `labels`.
    {options}

    {returns}

    {raises}
        If the type or a gene was not tested, or the contrast has no fold changes in several cell types.

    {examples}
    {analyse_types}
    >>> figure = gw.plot.shared_and_specific(result, cell_type="B")
    """
    shown = _pick(result, contrast)
    table = shown.table
    if cell_type is None:
        x = table["log2fc"].to_numpy()
        y = -np.log10(table["heterogeneity_pvalue"].clip(lower=np.finfo(float).tiny).to_numpy())
        axes = Axis(f"mean {shown.label} of the types"), Axis("−log10 p-value that types differ", zero=True)
        marks: list[Mark] = [Guide("x", 0, colour=palette.CALLED)]
    elif cell_type in shown.types:
        changes = pd.DataFrame(shown.in_types("log2fc", slice(None)), shown.types)
        x, y = changes.drop(cell_type).mean().to_numpy(), changes.loc[cell_type].to_numpy()
        axes = Axis(f"mean {shown.label} in the other types"), Axis(f"{shown.label} in {cell_type}")
        marks = [Guide("x", 0, colour=palette.QUIET), Guide("y", 0, colour=palette.QUIET)]
    else:
        raise not_found(cell_type, "a tested cell type", shown.types)
    genes = shown.ranked[np.isfinite(x + y)[shown.ranked]]
    x, y, pattern = x[genes], y[genes], table["pattern"].iloc[genes].reset_index(drop=True)
    for name, colour in _CLOUDS.items():
        rows = pattern == name
        radius = 1.2 if name in (NOT_CALLED, UNRESOLVED) else 1.9
        marks.append(Points(x, y, radius, rows=rows, label=f"{name} ({rows.sum():,})", colour=colour))
    if cell_type is not None:
        marks.append(Guide("diagonal"))
    if n_labels is None:
        n_labels = 10 if labels is None else 0
    settled = pattern[~pattern.isin([NOT_CALLED, UNRESOLVED])]
    leading = settled.groupby(settled).cumcount().sort_values(kind="stable").index[: max(n_labels, 0)]
    where = "two cell types" if cell_type is None else f"'{cell_type}' and another cell type"
    marks += gene_labels(x, y, table["symbol"].iloc[genes], named_rows(result, genes, labels, where), leading)
    return draw([Chart(shown.contrast, *axes, marks, (6, 5.4))], ax)
