"""What a page shows of a panel, in its own report or in that of a deconvolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from genewinnow.bulk.charts.numbers import funnel_steps, panel_of, relative_signature
from genewinnow.bulk.mixture.findings import MixtureFindings
from genewinnow.bulk.panel.choose import FEWEST_DISTINCT
from genewinnow.bulk.panel.findings import PanelFindings
from genewinnow.figures.frame import Store
from genewinnow.figures.scales import minus_log10
from genewinnow.status import USED

_GENE_COLUMNS = "gene order tier reason highest_in mean_count effect_size padj"


def panel_text(result: PanelFindings | MixtureFindings) -> dict[str, Any]:
    """The templates' context."""
    panel = panel_of(result)
    return {
        "panel": panel,
        "sentences": result.sentences(),
        "notes": result.notes,
        "steps": funnel_steps(result),
        "left_out": panel.cell_types[panel.cell_types["status"] != USED].to_dict("records"),
        "fewest_distinct": FEWEST_DISTINCT,
    }


def panel_data(panel: PanelFindings, store: Store) -> dict[str, Any]:
    """What panel.js reads. Genes are in the input's order."""
    genes, shades = relative_signature(panel)
    table = panel.genes[_GENE_COLUMNS.split()].assign(padj=minus_log10(panel.genes["padj"]))
    order, effect = (table[name].to_numpy(dtype=float, na_value=np.nan) for name in ("order", "effect_size"))
    pairs = panel.pairs.sort_values("n_distinct", kind="stable")
    return {
        "types": panel.reference.types,
        "isSorted": panel.is_sorted,
        "genes": store.add_table(table),
        "listed": store.add(rows=np.lexsort((-effect, order))),
        "signature": store.add(gene=genes, percent=np.round(100 * shades)),
        "cellTypes": store.add_table(panel.cell_types),
        "pairs": store.add_table(pairs.assign(alike=pairs["n_distinct"] < FEWEST_DISTINCT)),
        "selection": store.add_table(panel.selection_effect.sort_values("cell_type", kind="stable")),
    }
