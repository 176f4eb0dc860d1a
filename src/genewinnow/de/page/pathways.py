"""What `pathways.js` shows of the gene sets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from genewinnow.de.charts import ShownContrast
from genewinnow.de.charts.pathways import effects_chart, leading_sets, scores_chart
from genewinnow.de.pathway_scores import sample_scores
from genewinnow.de.pathways import TABLE
from genewinnow.de.result import DEResult
from genewinnow.figures.chart import minus_log10

_N_EFFECTS = 15
_MOST_SCORED = 50  # sets of one test that have their donors in the page
_MOST_CHARTS = 1000  # in the whole page


def pathway_data(
    result: DEResult, panels: Sequence[tuple[Sequence[ShownContrast], pd.DataFrame]]
) -> list[dict[str, Any] | None]:
    """For each test: its sets by p-value, the chart of their effects, and the leading ones' donors."""
    tests = [test for own, _ in panels for test in own]
    if not result.gene_sets:
        return [None] * len(tests)
    n_scored = max(min(_MOST_SCORED, _MOST_CHARTS // len(tests)), 1)
    table = TABLE.conform([result.enrichment])  # a result of 0.2.0 has no effects
    by_contrast = dict(list(table.groupby("contrast")))
    wanted: dict[str, dict[str, list[str]]] = {test.cell_type: {} for test in tests}
    for test in tests:
        if names := leading_sets(test.rows_of(by_contrast[test.contrast]), n_scored):
            wanted[test.cell_type][test.contrast] = names
    scores = {name: sample_scores(result, name, sets) for name, sets in wanted.items()}

    def describe(test: ShownContrast, donors: pd.DataFrame) -> dict[str, Any]:
        in_all_types = by_contrast[test.contrast]
        rows = test.rows_of(in_all_types).sort_values("pvalue", kind="stable")
        scored = scores[test.cell_type].get(test.contrast, pd.DataFrame())
        columns = {
            "set": pd.Index(list(result.gene_sets)).get_indexer(rows["gene_set"]),
            "tested": rows["n_tested"],
            "called": rows["n_called"],
            "expected": rows["n_expected"],
            "effect": rows["effect"],
            "low": rows["ci_low"],
            "high": rows["ci_high"],
            "p": minus_log10(rows["pvalue"]),
            "padj": minus_log10(rows["padj"]),
            "directionPadj": minus_log10(rows["direction_padj"]),
            "leading": rows["leading_genes"].iloc[:n_scored],
        }
        return {
            "sets": columns,
            "effects": effects_chart(result, in_all_types, leading_sets(rows, _N_EFFECTS)),
            "donors": [scores_chart(result, test, donors, name, scored[name]) for name in scored],
        }

    return [describe(test, donors) for own, donors in panels for test in own]
