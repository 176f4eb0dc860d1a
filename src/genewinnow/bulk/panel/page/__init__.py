"""The report of `panel`, and the parts of it that the report of a deconvolution has too."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from genewinnow.bulk.charts.panel import (
    front_chart,
    funnel_steps,
    panel_of,
    signature_chart,
    signature_genes,
    size_chart,
)
from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.bulk.panel.choose import FEWEST_DISTINCT
from genewinnow.bulk.panel.page.methods import describe_methods
from genewinnow.bulk.panel.result import Panel
from genewinnow.figures import palette
from genewinnow.figures.chart import Chart, Ramp, Tiles, minus_log10, named_axis
from genewinnow.figures.frame import write_page
from genewinnow.figures.frame.packing import Rounded
from genewinnow.status import USED

HOME = Path(__file__).parent
_ORDER_COLUMNS = "symbol cell_type cpm fold backup_symbol second_backup_symbol"
_GENE_COLUMNS = "gene order tier reason highest_in mean_count effect_size padj"
_N_LEADING = 8


def write_report(result: Panel, path: str | Path) -> None:
    """Write the result as one HTML file that works offline."""
    result = result.in_order()
    text = panel_text(result)
    text["methods"], text["references"] = describe_methods(result)
    text["has_scores"] = any(map(len, (result.criteria, result.sizes, result.front, result.gene_sets)))
    charts = {}
    if len(result.sizes):
        charts["sizes"] = size_chart(result, "rmse")
    if len(result.front):
        charts["front"] = front_chart(result)
    data = {
        "panel": panel_data(result),
        "scores": charts,
        "order": result.order.filter(_ORDER_COLUMNS.split()),
        "stable": result.stable_genes,
    }
    write_page(Path(path), [HOME], ["order.js", "panel.js"], text, data)


def panel_text(result: Panel | Deconvolution) -> dict[str, Any]:
    """The templates' context."""
    panel = panel_of(result)
    return {
        "panel": panel,
        "sentences": result.sentences(),
        "notes": result.notes,
        "steps": funnel_steps(result),
        "left_out": panel.cell_types[panel.cell_types["status"] != USED].to_dict("records"),
        "fewest_distinct": FEWEST_DISTINCT,
        "leading_markers": _leading_markers(panel),
    }


def _leading_markers(panel: Panel) -> dict[str, str]:
    """For each type, the first genes chosen that are highest in it."""
    highest = panel.reference.profile[panel.chosen].argmax(axis=1)
    names = np.asarray(panel.names.shown_at(panel.chosen))
    found = {}
    for number, name in enumerate(panel.reference.types):
        own = names[highest == number]
        more = f" and {len(own) - _N_LEADING:,} more" if len(own) > _N_LEADING else ""
        found[name] = ", ".join(own[:_N_LEADING]) + more or "No gene of the panel is highest here."
    return found


def panel_data(panel: Panel) -> dict[str, Any]:
    """What panel.js reads. Genes are in the input's order."""
    table = panel.genes[_GENE_COLUMNS.split()].assign(padj=minus_log10(panel.genes["padj"]))
    order, effect = (table[name].to_numpy(dtype=float, na_value=np.nan) for name in ("order", "effect_size"))
    pairs = panel.pairs.sort_values("n_distinct", kind="stable")
    return {
        "isSorted": panel.is_sorted,
        "genes": table.assign(gene=panel.names.shown),
        "ids": np.array(panel.names.names, dtype=object) if panel.names.hide_symbols else None,
        "listed": np.lexsort((-effect, order)),
        "signature": _signature(panel) if len(panel.chosen) else None,
        "markers": _markers(panel),
        "hasDonors": bool(panel.columns.donor),
        "signatureGenes": signature_genes(panel),
        "cellTypes": panel.cell_types,
        "pairs": pairs.assign(alike=pairs["n_distinct"] < FEWEST_DISTINCT),
        "selection": panel.selection_effect.sort_values("cell_type", kind="stable"),
    }


def _markers(panel: Panel) -> Chart:
    """The signature on its side, where genes have room for their names. The script chooses the genes."""
    tiles = Tiles(np.zeros(0), Ramp("relative to highest type", 0, 1, palette.AMOUNTS), id="levels")
    return Chart("", named_axis(panel.reference.types), named_axis((), reverse=True), [tiles])


def _signature(panel: Panel) -> Chart:
    """In whole percent, which take one byte each."""
    chart = signature_chart(panel)
    (tiles,) = chart.marks
    assert isinstance(tiles, Tiles)
    return replace(chart, marks=[replace(tiles, shades=Rounded(tiles.shades, 0, 1, 100))])
