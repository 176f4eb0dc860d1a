"""The report of `programs`, which also serves an autoencoder: an explorer of scores, genes and stability."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.figures.frame import Store, write_page
from genewinnow.programs.charts.numbers import Shown, Source, shown
from genewinnow.programs.findings import CALL_FDR, ProgramFindings
from genewinnow.programs.page.methods import describe_methods

_NUMBERS = ("weight", "frequency", "score_weight", "encoder_frequency", "share", "sign_consistency")
_MOST_SETS = 5


def write_report(result: Source, path: str | Path) -> None:
    """Write the programs as one HTML file that works offline."""
    result = result.in_order()
    found, store = shown(result), Store()
    data = _page_data(found, store)
    text: dict[str, Any] = {
        "names": found.names,
        "notes": result.notes,
        "view": found.view,
        "genes": found.view_genes,
    }
    text["methods"], text["references"] = describe_methods(result)
    if isinstance(result, ProgramFindings):
        text |= _list_text(result)
        data["donors"] = _donor_scores(result)
    else:
        tops = found.genes.groupby("program").head(8).groupby("program")["gene"].agg(", ".join)
        rows = [{"program": name, "top_genes": tops.get(name, "")} for name in found.names]
        headline = f"An autoencoder that explains {result.quality.explained:.1%} of the variance."
        text |= {"headline": f"{headline} Its genes have no error rate.", "rows": rows, "is_listed": False}
        text |= {"annotations": result.annotations or {}, "activity": [], "sets": [], "halves": ""}
    write_page(Path(path), [Path(__file__).parent], ("map.js", "main.js"), text, data, store)


def _list_text(result: ProgramFindings) -> dict[str, Any]:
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
        "sets": sets.to_dict("records"),
    }


def _donor_scores(result: ProgramFindings) -> dict[str, Any] | None:
    if not len(result.donor_scores):
        return None
    rows = result.donor_scores[result.donor_scores["used"]]
    codes, levels = pd.factorize(rows["condition"], sort=True)
    means = rows[result.names].to_numpy().T.round(4).tolist()
    return {
        "names": rows["donor"].tolist(),
        "condition": codes.tolist(),
        "levels": list(levels),
        "means": means,
    }


def _page_data(found: Shown, store: Store) -> dict[str, Any]:
    programs = []
    for name, scores in zip(found.names, found.scores.T, strict=True):
        genes = found.genes[found.genes["program"] == name]
        numbers = {column: genes[column].to_numpy() for column in _NUMBERS if column in genes}
        if "padj" in genes:
            numbers["padj"] = -np.log10(np.maximum(genes["padj"].to_numpy(), 1e-300))
        programs.append({"name": name, "genes": genes["gene"].tolist(), "numbers": store.add(**numbers)})
        programs[-1] |= _shades(scores, store)
    labels = []
    for _, values in found.view.labels.items():
        if pd.api.types.is_numeric_dtype(values):
            labels.append(_shades(values.to_numpy(), store))
        else:
            codes, levels = pd.factorize(values, sort=True)
            labels.append({"levels": list(levels), "values": store.add(level=codes)})
    return {
        "programs": programs,
        "labels": labels,
        "genes": [_shades(values.astype(float), store) for values in found.view.expression.T],
        "geneNames": found.view_genes,
        "maps": [store.add(x=points[:, 0], y=points[:, 1]) for points in found.view.maps.values()],
    }


def _shades(values: np.ndarray, store: Store) -> dict[str, Any]:
    """Numbers as one byte each, between two outer quantiles."""
    known = values[np.isfinite(values)]
    low, high = map(float, np.quantile(known, [0.002, 0.998])) if len(known) else (0.0, 0.0)
    level = np.clip(np.nan_to_num((values - low) / (high - low or 1)), 0, 1)
    return {"low": low, "high": high, "values": store.add(level=np.round(255 * level))}
