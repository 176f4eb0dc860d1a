"""One gene, donor by donor."""

from __future__ import annotations

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from genewinnow.de.charts.numbers import comparison, donor_lines, donor_rows
from genewinnow.de.findings import Findings
from genewinnow.figures import palette
from genewinnow.figures.canvas import describe, label_points, name_ticks, panels


def gene(
    result: Findings,
    name: str,
    *,
    cell_type: str | None = None,
    contrast: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A gene's counts per million in each donor, not adjusted for covariates.

    Lines join a donor's conditions. A donor on whom the call depends is named.
    """
    result = result.in_order()
    test = comparison(result, cell_type, contrast)
    (index,) = result.gene_positions([name])
    rows, levels = donor_rows(result, test.cell_type), result.census.columns.levels
    x, values = rows["x"].to_numpy(), result.census.counts[rows.index, index] * rows["per_million"].to_numpy()
    figure, (ax,) = panels(ax, size=(max(4.8, 0.9 * len(levels)), 4.2))
    colours = [palette.GROUPS[level % len(palette.GROUPS)] for level in rows["level"]]
    ax.scatter(x, values, c=colours, s=34, edgecolors="white", linewidths=0.5, zorder=3, clip_on=False)
    if lines := [[(x[visit[0]], values[visit].mean()) for visit in line] for line in donor_lines(rows)]:
        ax.add_collection(LineCollection(lines, colors=palette.QUIET, linewidths=0.9))
    if levels:
        name_ticks(ax.xaxis, range(len(levels)), levels)
        ax.set_xlim(-0.6, len(levels) - 0.4)
    ax.set_ylim(0, 1.1 * values.max() or 1)

    found = test.genes[test.genes["gene_index"] == index]
    verdict = "not tested"
    for row in found.itertuples():
        verdict = f"adjusted p {row.padj:.2g}" + ("" if test.is_joint else f", log2FC {row.log2fc:.3g}")
        culprit = (rows["donor"] == row.depends_on_donor).to_numpy()
        label_points(ax, x[culprit], values[culprit], rows["label"][culprit])
    describe(ax, f"{name}, {test.title}\n{verdict}", result.question.condition, "counts per million")
    return figure
