"""The section on the types' expression in the report of `deconvolve`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.bulk.charts.expression import change_chart, gene_charts, resolution_chart
from genewinnow.bulk.expression.declared import FDR, UNTOLD
from genewinnow.bulk.mixture.result import Deconvolution
from genewinnow.figures.chart import minus_log10
from genewinnow.figures.frame import Citations

HOME = Path(__file__).parent
MOST_LISTED = 2000
_MOST_DRAWN = 20
_MOST_VALUES = 10_000  # genes × samples that are drawn


def expression_data(result: Deconvolution) -> dict[str, Any] | None:
    """What expression.js reads, if the result kept its bulk."""
    if result.shared is None:
        return None
    data: dict[str, Any] = {"resolution": resolution_chart(result), "changes": None}
    tests = result.type_genes
    if tests["padj"].notna().any():
        called = tests[tests["padj"] <= FDR].sort_values(["padj", "pvalue"], kind="stable")
        untold = tests[tests["status"] == UNTOLD].sort_values("gene_padj", kind="stable")
        untold = untold.drop_duplicates(["gene_index", "contrast"])
        untold = untold.assign(cell_type="", log2fc=np.nan, share=np.nan, padj=untold["gene_padj"])
        listed = pd.concat([called.head(MOST_LISTED), untold.head(MOST_LISTED)], ignore_index=True)
        drawn = called.head(min(_MOST_DRAWN, _MOST_VALUES // len(result.samples)))
        columns = ["symbol", "cell_type", "contrast", "log2fc", "share"]
        data["changes"] = change_chart(result)
        data["listed"] = listed[columns].assign(padj=minus_log10(listed["padj"]))
        data["drawn"] = [
            gene_charts(result, gene, [cell_type])[0]
            for gene, cell_type in zip(drawn["gene_index"], drawn["cell_type"], strict=True)
        ]
    return data


def expression_methods(result: Deconvolution, cite: Citations) -> Iterator[str]:
    """How `type_genes` was made, if it was."""
    if result.type_genes["padj"].notna().any():
        yield (
            "For changes within types, each gene's log level was regressed on each type's share of it times "
            "the contrast, beside the types' means and the other terms of the design, with moderated "
            "variances. A change was placed in a type by an empirical Bayes mixture of changes in one type, "
            "in all alike and in several. A call had to meet the false discovery rate both for the gene "
            f"{cite('Benjamini and Hochberg 1995')} and for its type."
        )
