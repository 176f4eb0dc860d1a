"""Each donor's shares by group, and the changes with their intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genewinnow.errors import InputError, as_text, not_found, option
from genewinnow.figures import palette
from genewinnow.figures.chart import (
    Axis,
    Chart,
    Guide,
    Intervals,
    Line,
    Mark,
    Points,
    documenter,
    draw,
    joining_path,
    named_axis,
)
from genewinnow.options import as_tuple
from genewinnow.proportions.result import REFERENCE, SHARE, Proportions
from genewinnow.results.base import Result
from genewinnow.status import TESTED, USED

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 12
_SPREAD = 0.4  # of a group's points, side by side

_documented = documenter(
    result="""result : Proportions or DEResult
    The result of `differential_abundance`, or of `differential_expression` with `cell_type`.""",
    example=""">>> cells = gw.simulate.demo_cohort()
>>> result = gw.differential_abundance(
...     cells, donor="donor", condition="condition", control="control", cell_type="cell_type"
... )""",
)


@_documented
def type_shares(
    result: Result,
    cell_types: str | Sequence[str] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw each sample's share of a cell type by group, with a panel for each type.

    A stroke marks each group's mean, and lines join a donor's samples.

    Parameters
    ----------
    cell_types : str or list of str, optional
        The types to draw. By default they are the 12 with the smallest p-values.
    {options}

    {returns}

    {raises}
        If the result has no such cell type, or tested none.

    {examples}
    {example}
    >>> figure = gw.plot.type_shares(result)
    """
    result = _proportions_in(result, "type_shares")
    if not (result.types["status"] == TESTED).any():
        raise InputError(f"No type was tested: {result.types['status'].iloc[0]}. See the table `samples`.")
    known = by_evidence(result)
    names = [as_text(name) for name in as_tuple(cell_types)] or known[:_MOST_PANELS]
    for name in names:
        if name not in known:
            raise not_found(name, "a cell type of this result", known)
    return draw([shares_chart(result, name) for name in names], ax)


@_documented
def type_changes(result: Result, contrast: str | None = None, ax: Axes | None = None) -> Figure:
    """Draw each cell type's change with its 95% interval. Called types are coloured.

    Parameters
    ----------
    contrast : str, optional
        The contrast. By default it is the first that has effects, which a joint test has not.
    {options}

    {returns}

    {raises}
        If there is no such contrast.

    {examples}
    {example}
    >>> figure = gw.plot.type_changes(result)
    """
    result = _proportions_in(result, "type_changes")
    known = with_effects(result)
    if not known:
        raise InputError("No contrast of this result has effects to draw. See `status` in its table `types`.")
    if contrast is not None and contrast not in known:
        raise not_found(contrast, "a contrast with effects", known)
    return draw([changes_chart(result, contrast or known[0])], ax)


def by_evidence(result: Proportions) -> list[str]:
    """The cell types, with the smallest p-value of any contrast first."""
    return list(result.types.sort_values("pvalue", kind="stable")["cell_type"].unique())


def with_effects(result: Proportions) -> list[str]:
    """The contrasts that were tested, and not jointly."""
    return list(result.types.dropna(subset="log2fc")["contrast"].unique())


def shares_chart(result: Proportions, name: str) -> Chart:
    """One type's share in each sample that was used."""
    rows = result.samples[(result.samples["cell_type"] == name) & (result.samples["status"] == USED)]
    share = rows["share"].to_numpy()
    names = (rows["donor"] + " " + rows["sample"]).str.strip().to_numpy()
    notes = np.array([f"{count:,} of its cells" for count in rows["n_cells"]], dtype=object)
    marks: list[Mark] = []
    if result.levels:
        axis = named_axis(result.levels)
        place = pd.Index(result.levels).get_indexer(rows["condition"])
        # A donor has the same offset in every group, so that its line meets its points.
        x = place + _SPREAD * ((pd.factorize(rows["donor"])[0] * 0.618 + 0.5) % 1 - 0.5)
        colour = np.array([palette.group_colour(at) for at in range(len(result.levels))], dtype=object)[place]
        means = result.types[result.types["cell_type"] == name].iloc[0]
        at = np.array([means[f"{SHARE}_{level}"] for level in result.levels], dtype=float)
        middle = np.arange(len(at))
        marks.append(Intervals(at, middle - 0.3, middle + 0.3, across=True, colour=palette.INK))
    else:
        axis = Axis(result.question.condition)
        x = place = rows["condition"].to_numpy(dtype=float)
        colour = np.full(len(rows), palette.DOWN, dtype=object)
    if len(path := joining_path(rows["donor"], place)):
        line = Line(np.append(x, np.nan)[path], np.append(share, np.nan)[path], colour=palette.QUIET)
        marks.insert(0, line)
    radius = 2.5 if len(rows) <= 60 else 1.5
    marks.append(Points(x, share, radius, colour=colour, opacity=0.8, names=names, notes=notes))
    return Chart(name, axis, Axis("Share of cells", zero=True, numbers="percent"), marks, inches=(3.2, 2.8))


def changes_chart(result: Proportions, contrast: str) -> Chart:
    """The tested types and the reference, from the greatest rise to the greatest fall."""
    rows = result.types[result.types["contrast"] == contrast]
    is_reference = rows["status"] == REFERENCE
    reference = rows["relative_to"][rows["status"] == TESTED].iloc[0]
    per_unit = " per unit" if _is_slope(result, contrast) else ""
    rows = rows.assign(log2fc=rows["log2fc"].mask(is_reference, 0)).dropna(subset="log2fc")
    rows = rows.sort_values("log2fc", ascending=False, kind="stable")
    effect = rows["log2fc"].to_numpy()
    at = np.arange(len(rows))
    names = rows["cell_type"].to_numpy()
    is_called = (rows["padj"] <= result.settings.fdr).to_numpy()
    kinds = {
        "Not called": (~is_called, palette.CALLED),
        "More common": (is_called & (effect > 0), palette.UP),
        "Less common": (is_called & (effect < 0), palette.DOWN),
    }
    ends = rows["ci_low"].fillna(0).to_numpy(), rows["ci_high"].fillna(0).to_numpy()
    marks: list[Mark] = [Guide("x")]
    for label, (chosen, colour) in kinds.items():
        if chosen.any():
            marks.append(Intervals(at, *ends, across=True, rows=chosen, colour=colour))
            marks.append(Points(effect, at, 3, rows=chosen, colour=colour, label=label, names=names))
    return Chart(
        contrast,
        Axis(f"log2 change{per_unit}, relative to {reference}", zero=True),
        named_axis(names, reverse=True),
        marks,
        inches=(7, 1.6 + 0.22 * len(rows)),
        remarks=[REFERENCE if np.isnan(padj) else f"padj {padj:.2g}" for padj in rows["padj"]],
    )


def _is_slope(result: Proportions, contrast: str) -> bool:
    """A number is the one kind of term whose column has the term's own name."""
    columns = result.layout.columns if result.layout else None
    return columns is not None and (contrast, contrast) in zip(columns.names, columns.terms, strict=True)


def _proportions_in(result: Result, plot: str) -> Proportions:
    """The result itself, or the one that a result of `de` holds."""
    found = getattr(result, "proportions", result)
    if found is None:
        raise InputError(f"This result has no proportions. Run `de` again with {option('cell_type')}.")
    if not isinstance(found, Proportions):
        raise InputError(
            f"plot.{plot} cannot draw this {type(result).__name__}. "
            "Give it the result of `differential_abundance` or `differential_expression`."
        )
    return found.in_order()
