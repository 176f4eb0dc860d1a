"""The tables and charts that the page's scripts show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from genewinnow.de.charts import ShownContrast, checks, fold_change_label
from genewinnow.de.charts.genes import COUNTS, LOG_COUNTS, WIDE_RANGE, gene_chart, volcano_chart
from genewinnow.de.page.pathways import pathway_data
from genewinnow.de.result import DEResult
from genewinnow.de.schema import log10pvalues
from genewinnow.figures import palette
from genewinnow.figures.chart import Chart, Labels, Points, joining_path, minus_log10
from genewinnow.status import TESTED

MOST_DONOR_VALUES = 1_500_000  # in the whole page; beyond it, only leading genes have theirs
DISPERSION_GENES = 2000
_FEWEST_LEADING = 50
_N_LABELS = 10


class Panel(NamedTuple):
    """Tests that are drawn on the same `donor_rows`: those of a cell type, or one of a screen."""

    tests: Sequence[ShownContrast]
    donors: pd.DataFrame


def page_data(result: DEResult, panels: Sequence[Panel]) -> dict[str, Any]:
    """What the scripts read. Each test and cell type has `charts`, under the ids of their places."""
    n_leading = _leading_genes(panels)
    has_several_types = len({panel.tests[0].cell_type for panel in panels}) > 1
    sets = list(result.gene_sets.values())
    names = result.census.names
    pathways = iter(pathway_data(result, panels))
    return {
        "genes": np.array(names.shown, dtype=object),
        "geneIds": np.array(names.names, dtype=object) if names.hide_symbols else None,
        "foldChange": fold_change_label(result),
        "counts": {"linear": COUNTS, "log": LOG_COUNTS, "wideRange": WIDE_RANGE},
        "fdr": result.settings.fdr,
        "hasCells": result.has_cells,
        "setNames": list(result.gene_sets),
        "sets": {"members": np.concatenate([[], *sets]), "starts": np.cumsum([0, *map(len, sets)])},
        "cellTypes": [_cell_type(result, *panel, n_leading) for panel in panels],
        "tests": [
            _test(result, test, has_several_types) | {"type": number, "pathways": next(pathways)}
            for number, panel in enumerate(panels)
            for test in panel.tests
        ],
    }


def _leading_genes(panels: Sequence[Panel]) -> int:
    """How many genes of each test have their donors' values in the page."""
    if sum(len(rows) * len(tests[0].genes) for tests, rows in panels) <= MOST_DONOR_VALUES:
        return max(len(tests[0].genes) for tests, _ in panels)
    return max(MOST_DONOR_VALUES // sum(len(rows) * len(tests) for tests, rows in panels), _FEWEST_LEADING)


def _test(result: DEResult, test: ShownContrast, has_several_types: bool) -> dict[str, Any]:
    genes = test.genes
    status = result.all_genes(test.cell_type, test.contrast)["status"]
    untested = np.flatnonzero(status != TESTED)
    n_called = int(test.called.sum())
    columns = {
        "gene": np.concatenate([genes["gene_index"], untested]),
        "mean": genes["mean_count"],
        "p": log10pvalues(genes),
        "padj": minus_log10(genes["padj"]),
        "reason": status.iloc[untested],
        # Calls lead the table, and only they have these marks.
        "donor": genes["depends_on_donor"].iloc[:n_called],
        "ambient": genes["ambient_source"].iloc[:n_called],
    }
    if not test.is_joint:
        columns |= {"log2fc": genes["log2fc"], "low": genes["ci_low"], "high": genes["ci_high"]}
    if has_several_types:
        columns["padjAll"] = minus_log10(genes["padj_all"])
        # A result of 0.2.0 lent no evidence.
        columns["shared"] = minus_log10(genes.get("padj_shared", genes["padj"] * np.nan))
    charts: dict[str, Chart | None] = {"histogram": checks.pvalue_chart(test, checks.null_of(result, test))}
    if result.settings.checks:
        charts["shuffles"] = checks.shuffles_chart(result, test)
        charts["power"] = None if test.is_joint else checks.power_chart(result, test)
    return {
        "title": test.title if has_several_types else test.contrast,
        "cellType": test.cell_type,
        "joint": test.is_joint,
        "nTested": len(genes),
        "nCalled": n_called,
        "genes": columns,
        "volcano": _volcano(result, test),
        "charts": charts,
    }


def _volcano(result: DEResult, test: ShownContrast) -> Chart:
    """With marks whose rows the script chooses: the marked set, and the picked gene."""
    chart = volcano_chart(result, test, {}, _N_LABELS)
    cloud = chart.marks[0]
    assert isinstance(cloud, Points)
    *marks, leading = chart.marks
    marks += [
        Points(cloud.x, cloud.y, 2.7, "ring", colour=palette.MARKS[0], id="marked"),
        Points(cloud.x, cloud.y, 5, "ring", colour=palette.INK, id="picked"),
        Labels(cloud.x, cloud.y, id="picked"),
    ]
    return replace(chart, marks=[*marks, leading])


def _cell_type(
    result: DEResult, tests: Sequence[ShownContrast], donors: pd.DataFrame, n_leading: int
) -> dict[str, Any]:
    first = tests[0]
    kept = np.unique(np.concatenate([test.genes["gene_index"].iloc[:n_leading] for test in tests]))
    charts = {}
    if result.settings.checks:
        charts["donor-map"] = checks.donor_map_chart(result, first.cell_type, donors)
    if (embedding := result.cell_type(first.cell_type).embedding) is not None:
        charts["convergence"] = checks.convergence_chart(first.cell_type, embedding)
        charts["agreement"] = checks.agreement(embedding, result.settings.posterior.cap).chart()
        charts["dispersion"] = checks.dispersion_chart(result, first, "mean_count", 0, DISPERSION_GENES)
    return {
        "nLeading": n_leading,
        "donors": {name: donors[name] for name in ("unit", "visit", "per_million", "n_cells")},
        "oneCount": donors["per_million"].median(),
        "path": joining_path(donors["donor"], donors["x"]),
        "counts": {"gene": kept, "values": result.census.counts[np.ix_(donors.index, kept)].T},
        "gene": gene_chart(result, first, donors, "", kept[0]),
        "charts": charts,
    }
