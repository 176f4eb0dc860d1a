"""The report of `deconvolve`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.bulk.charts import mixture as charts
from genewinnow.bulk.expression import page as expression
from genewinnow.bulk.mixture.page.methods import describe_methods
from genewinnow.bulk.mixture.page.views import groups_chart, one_sample_chart, parted_by_group
from genewinnow.bulk.mixture.result import FITTED, Deconvolution
from genewinnow.bulk.panel import page as panel
from genewinnow.errors import plural
from genewinnow.figures.chart import Bars, minus_log10
from genewinnow.figures.frame import joined, write_page
from genewinnow.figures.frame.packing import Rounded

MOST_GENE_VALUES = 300_000  # beyond it, only the worst-fitting samples have their genes in the page
_N_LABELS = 6
_SCRIPTS = ("fractions.js", "fit.js", "expression.js", "panel.js")


def write_report(result: Deconvolution, path: str | Path) -> None:
    """Write the result as one HTML file that works offline."""
    result = result.in_order()
    data = _fractions(result) | _fit(result) | {"panel": panel.panel_data(result.panel)}
    text = panel.panel_text(result) | {"facts": _facts(result)}
    text["result"] = result
    text["expression"] = data["expression"] = expression.expression_data(result)
    text["n_flagged"] = int((result.samples["flag"] != "").sum())
    text["has_trends"] = bool(data["trends"])
    text["methods"], text["references"] = describe_methods(result)
    write_page(Path(path), [Path(__file__).parent, panel.HOME, expression.HOME], _SCRIPTS, text, data)


def _facts(result: Deconvolution) -> dict[str, str]:
    """What the top of the page adds to the answer."""
    samples, estimates, tests = result.samples, result.estimates, result.comparisons
    facts = {}
    groups = samples["group"][samples["group"] != ""] if "group" in samples else pd.Series([])
    if sizes := [f"{plural(size, 'sample')} in '{name}'" for name, size in Counter(groups.dropna()).items()]:
        facts["Groups"] = f"{joined(sizes)}."
    n_flagged = int((samples["flag"] != "").sum())
    facts["Fit"] = f"{plural(n_flagged, 'sample') if n_flagged else 'No sample'} raised a flag."
    if pd.notna(width := 100 * (estimates["ci_high"] - estimates["ci_low"]).median()):
        facts["Precision"] = f"A typical fraction's 95% interval is {width:.3g} percentage points wide."
    if len(rest := tests[tests["padj"] > 0.05].dropna(subset=["mean_case", "ci_low"])):
        reach = rest[["ci_low", "ci_high"]].abs().max(axis=1).median()
        facts["What could be missed"] = (
            "A type that is not called may still differ between the groups. For a typical one, the 95% "
            f"interval allows up to {100 * reach:.2g} percentage points."
        )
    return facts


def _fractions(result: Deconvolution) -> dict[str, Any]:
    """What fractions.js reads."""
    tests = result.comparisons
    by_sample = charts.FractionCharts(result)
    # Unseen bars let the pointer find out why a sample leaves a gap.
    unfitted = result.samples[result.samples["status"] != FITTED]
    places = by_sample.place[result.estimates["sample"].isin(unfitted["sample"])]
    names = unfitted["sample"] + ": " + unfitted["status"]
    gaps = Bars(pd.unique(places), 1, opacity=0, names=names)
    return {
        "estimates": result.estimates,
        "comparisons": tests.assign(padj=minus_log10(tests["padj"])),
        "composition": parted_by_group(by_sample, by_sample.composition().with_marks(gaps)),
        "oneSample": one_sample_chart(by_sample),
        "byGroup": groups_chart(by_sample),
        "intervals": [
            parted_by_group(by_sample, by_sample.intervals(name)) for name in result.fractions.columns[1:]
        ],
        "trends": [by_sample.trend(name) for name in result.fractions.columns[1:] if by_sample.has_trend],
    }


def _fit(result: Deconvolution) -> dict[str, Any]:
    """What fit.js reads. The genes of the `kept` samples follow one another."""
    kept = charts.worst_first(result)[: max(MOST_GENE_VALUES // len(result.observed), 1)]
    observed, fitted = result.observed[:, kept], result.fitted[:, kept]
    logs = np.log1p([observed.T, fitted.T])
    steps = 2**16 - 2  # two bytes each
    return {
        "samples": result.samples,
        "bulkGenes": result.genes,
        "tradeOffs": charts.trade_offs_chart(result),
        "agreement": charts.sample_chart(result, kept[0], _N_LABELS),
        "fits": {
            "kept": charts.fitted_rows(result)[kept],
            "logObserved": Rounded(logs[0], 0, logs.max(), steps),
            "logFitted": Rounded(logs[1], 0, logs.max(), steps),
            "furthest": charts.furthest_genes(observed, fitted, _N_LABELS).T,
        },
    }
