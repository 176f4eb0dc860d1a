"""The report of `programs`, which also serves an autoencoder: an explorer of scores, genes and stability."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.arrays import Floats
from genewinnow.figures.chart import minus_log10
from genewinnow.figures.frame import write_page
from genewinnow.figures.frame.packing import Rounded
from genewinnow.programs import charts
from genewinnow.programs.charts import Shown, Source, shown
from genewinnow.programs.enrichment import CALL_FDR
from genewinnow.programs.page.methods import describe_methods
from genewinnow.programs.result import Programs
from genewinnow.results.rows import stack

_GENE_COLUMNS = ("symbol", "gene", "layer", "weight", "frequency", "score_weight", "share")
_MOST_SETS = 5


def write_report(result: Source, path: str | Path) -> None:
    """Write the programs as one HTML file that works offline."""
    result = result.in_order()
    found = shown(result)
    if isinstance(result, Programs):
        found = replace(found, genes=_with_unlisted_scorers(found.genes, result.scoring))
    data = _page_data(found) if found.names else {"programs": []}
    text: dict[str, Any] = {
        "names": found.names,
        "notes": result.notes,
        "view": found.view,
        "genes": found.view_genes,
    }
    text["methods"], text["references"] = describe_methods(result)
    if isinstance(result, Programs):
        text |= _list_text(result)
        if len(result.activity):
            data["donors"] = charts.donor_charts(result, found.titles)
            data["differences"] = charts.difference_charts(result)
    else:
        tops = found.genes.groupby("program").head(8).groupby("program")["symbol"].agg(", ".join)
        rows = [{"program": name, "label": "", "top_genes": tops.get(name, "")} for name in found.names]
        headline = f"An autoencoder that explains {result.quality.explained:.1%} of the variance."
        text |= {"headline": f"{headline} Its genes have no error rate.", "rows": rows, "is_listed": False}
        text |= {"annotations": result.annotations or {}, "activity": [], "sets": [], "halves": ""}
    write_page(Path(path), [Path(__file__).parent], ["main.js"], text, data)


def _with_unlisted_scorers(listed: pd.DataFrame, scoring: pd.DataFrame) -> pd.DataFrame:
    """A gene can help to compute a score and yet miss the list. It then has no weight and no p-value."""
    scorers = scoring.rename(columns={"weight": "score_weight"}).assign(layer=-1)
    return stack([listed, scorers]).drop_duplicates(["program", "gene_index"], ignore_index=True)


def _list_text(result: Programs) -> dict[str, Any]:
    sets = result.enrichment
    if len(sets):
        sets = sets[sets["padj"] <= CALL_FDR].groupby("program").head(_MOST_SETS)
    return {
        "headline": result.headline(),
        "rows": result.summary.to_dict("records"),
        "is_listed": True,
        "halves": result.halves,
        "annotations": {},
        "activity": result.activity.to_dict("records"),
        "by_type": bool(result.columns.cell_type),
        "n_called": int((result.activity["padj"] <= CALL_FDR).sum()) if len(result.activity) else 0,
        "changes": {name: _change_in_words(result.activity, name) for name in result.names},
        "call_fdr": CALL_FDR,
        "sets": sets.to_dict("records"),
    }


def _change_in_words(activity: pd.DataFrame, name: str) -> str:
    """Such as 'up in 3, down in 1 of 6 tests'."""
    if not len(activity):
        return ""
    tests = activity[activity["program"] == name].dropna(subset="padj")
    ways = (
        np.sign(tests["difference"][tests["padj"] <= CALL_FDR]).map({1: "up", -1: "down"}).fillna("differs")
    )
    if ways.empty or len(tests) == 1:
        return "".join(ways)
    return (
        ", ".join(f"{way} in {count}" for way, count in ways.value_counts().items())
        + f" of {len(tests)} tests"
    )


def _page_data(found: Shown) -> dict[str, Any]:
    """A layer colours the map: it has either shades to swap into `maps`, or `maps` of its own."""
    view = found.view
    programs = []
    for at, scores in enumerate(found.scores.T):
        genes = found.genes_of(at)
        columns = {name: genes[name] for name in _GENE_COLUMNS if name in genes}
        if "padj" in genes:
            columns["padj"] = minus_log10(np.maximum(genes["padj"], 1e-300))
        stability = charts.stability_chart(genes.dropna(subset="weight")) if "frequency" in genes else None
        programs.append(
            {"name": found.titles[at], "genes": columns, "stability": stability} | _shaded("score", scores)
        )
    labels = []
    for name, values in view.labels.items():
        if pd.api.types.is_numeric_dtype(values):
            labels.append(_shaded(name, values.to_numpy()))
        else:
            maps = [charts.map_chart(view, basis, name, values) for basis in view.maps]
            labels.append({"maps": maps, "boxes": charts.box_charts(found, values, outliers=False)})
    blank = np.zeros(0)  # the script swaps in a layer's shades
    return {
        "programs": programs,
        "labels": labels,
        "genes": [_shaded("expression", values.astype(float)) for values in view.expression.T],
        "maps": [charts.map_chart(view, basis, "", blank) for basis in view.maps],
    }


def _shaded(unit: str, values: Floats) -> dict[str, Any]:
    ramp = charts.map_ramp(unit, values)
    return {"cells": {"ramp": ramp, "shades": Rounded(values, ramp.low, ramp.high)}}
