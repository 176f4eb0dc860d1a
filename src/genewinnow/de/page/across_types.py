"""What `across_types.js` shows of the cell types together. Each type's own changes are in its test."""

from __future__ import annotations

from typing import Any

import pandas as pd

from genewinnow.de.across_types import answers_across
from genewinnow.de.charts.across_types import (
    ShownTogether,
    calls_chart,
    each_together,
    gene_chart,
    heatmap_chart,
)
from genewinnow.de.result import DEResult
from genewinnow.figures.chart import minus_log10

_N_LEADING = 30


def together_parts(result: DEResult, contrasts: list[str]) -> tuple[dict[str, str], dict[str, Any] | None]:
    """Each contrast's answer, and the script's data. `contrasts` are those of the page's tests."""
    table = result.across_types[result.across_types["contrast"].isin(contrasts)]
    texts = answers_across(table, result.genes, result.settings.fdr)
    shown = {each.contrast: each for each in each_together(result, table)}
    data = {
        "ofTest": [int(number) for number in pd.Index(list(texts), dtype=object).get_indexer(contrasts)],
        "contrasts": [_contrast(shown[name]) if name in shown else None for name in texts],
    }
    return texts, data if texts else None


def _contrast(shown: ShownTogether) -> dict[str, Any]:
    table = shown.table.iloc[shown.ranked]
    return {
        "contrast": shown.contrast,
        "types": shown.types,
        "genes": {
            "gene": shown.ranked,
            "log2fc": table["log2fc"],
            "low": table["ci_low"],
            "high": table["ci_high"],
            "padj": minus_log10(table["padj"]),
            "uneven": minus_log10(table["heterogeneity_padj"]),
            "pattern": table["pattern"],
            "nCalled": table["n_types_called"],
        },
        "gene": gene_chart(shown, shown.ranked[0]),
        "calls": calls_chart(shown),
        "heatmap": heatmap_chart(shown, shown.ranked[:_N_LEADING]),
    }
