"""The report of `de`. It must not import Matplotlib, which would cost more than writing the page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genewinnow.de.charts import ShownContrast, comparison, donor_rows
from genewinnow.de.charts.checks import FAR_SDS, agreement
from genewinnow.de.page.across_types import together_parts
from genewinnow.de.page.data import DISPERSION_GENES, Panel, page_data
from genewinnow.de.page.methods import describe_methods
from genewinnow.de.page.overview import overview
from genewinnow.de.result import DEResult
from genewinnow.de.summary import findings
from genewinnow.de.wording import leading_tests, screen_overview
from genewinnow.figures.frame import write_page
from genewinnow.proportions import page as shares
from genewinnow.status import TESTED, USED, not_of_kind, of_kind

_SCRIPTS = (shares.SCRIPT, "pathways.js", "genes.js", "across_types.js", "main.js")
_LEADING = 6
_SCREEN_ROWS = 200_000  # genes × the tests of a screen that the page shows in full
_SCREEN_TESTS = (10, 25)


def write_report(result: DEResult, path: str | Path) -> None:
    """Write the result as one HTML file that works offline."""
    result = result.in_order()
    panels = _panels(result)
    data = page_data(result, panels)
    text = page_text(result, panels)
    contrasts = [test.contrast for panel in panels for test in panel.tests]
    text["together"], data["together"] = together_parts(result, contrasts)
    text["methods"], text["references"] = describe_methods(result)
    text["proportions"] = None
    if result.proportions is not None:
        text["proportions"], data["proportions"] = shares.section(result.proportions)
        if text["proportions"]["contrasts"]:
            text["methods"] += " " + text["proportions"]["methods"]
            text["references"] = sorted({*text["references"], *text["proportions"]["references"]})
    write_page(Path(path), [Path(__file__).parent, shares.HOME], _SCRIPTS, text, data)


def _panels(result: DEResult) -> list[Panel]:
    """All tests; or of a screen, as many as fit of those with the most calls."""
    is_screen = result.census.columns.is_screen
    tested = result.summary[result.summary["status"] == TESTED]
    if is_screen:
        tested = leading_tests(tested, int(np.clip(_SCREEN_ROWS // len(result.census.genes), *_SCREEN_TESTS)))
    tests = [comparison(result, row.cell_type, row.contrast) for row in tested.itertuples()]
    if is_screen:
        return [Panel([test], donor_rows(result, test.cell_type, test.contrast)) for test in tests]
    by_type = groupby(tests, lambda test: test.cell_type)
    return [Panel(list(own), donor_rows(result, name)) for name, own in by_type]


def page_text(result: DEResult, panels: Sequence[Panel]) -> dict[str, Any]:
    """The templates' context. `tests` and `cell_types` are numbered as in the page's data."""
    summary = result.summary
    settings = result.settings
    is_screen = result.census.columns.is_screen
    if is_screen:
        summary = summary.sort_values("n_called", ascending=False, kind="stable")
    tests = [test for panel in panels for test in panel.tests]
    numbers = {(test.cell_type, test.contrast): number for number, test in enumerate(tests)}
    answers: list[dict[str, Any]] = [
        {"row": row, "text": text, "test": numbers.get((row.cell_type, row.contrast))}
        for row, text in zip(summary.itertuples(), findings(result, summary), strict=True)
    ]
    shown = answers[: len(tests)] if is_screen else answers
    top = overview(result, summary.iloc[: len(shown)])
    rows = [entry["row"] for entry in answers if entry["test"] is not None]
    return {
        "question": result.question,
        "settings": settings,
        "design": " ".join(of_kind(result.notes, "design")),
        "notes": not_of_kind(result.notes, "design", "warning"),
        "warnings": of_kind(result.notes, "warning"),
        "top": top,
        "numbers": numbers,
        "answers": [entry | more for entry, more in zip(shown, top["rows"], strict=True)],
        "other_answers": answers[len(shown) :],
        "screen": screen_overview(summary, settings.fdr) if is_screen else "",
        "n_contrasts": summary["contrast"].nunique(),
        "n_cell_types": len(result.cell_types),
        "n_input_genes": len(result.census.genes),
        "n_input_cells": len(result.census.group),
        "unit": result.unit,
        "has_cells": result.has_cells,
        "far_sds": FAR_SDS,
        "dispersion_genes": DISPERSION_GENES,
        "dropped": _dropped(result),
        "gene_sets": list(result.gene_sets),
        "tests": [_test(result, test, row) for test, row in zip(tests, rows, strict=True)],
        "cell_types": [_cell_type(result, panel.tests[0], panel.donors) for panel in panels],
    }


def _dropped(result: DEResult) -> list[dict[str, Any]]:
    """For each tested cell type, what took part and what did not."""
    summary = result.summary
    firsts = summary[summary["status"] == TESTED].drop_duplicates("cell_type")
    found = []
    for row in firsts.itertuples():
        statuses = Counter(result.all_genes(row.cell_type, row.contrast)["status"])
        del statuses[TESTED]
        donors = result.donors[result.donors["cell_type"] == row.cell_type]
        left_out = donors[donors["status"] != USED]
        used = donors[donors["status"] == USED]  # a screen's summary counts only the levels compared
        size = {"n_donors": used["donor"].nunique(), "n_samples": len(used), "n_cells": used["n_cells"].sum()}
        found.append(
            {"row": row._asdict() | size, "genes": statuses.most_common(), "n_samples": len(left_out)}
            | {"n_cells": int(left_out["n_cells"].sum())}
        )
    return found


def _test(result: DEResult, test: ShownContrast, row: Any) -> dict[str, Any]:
    calls = test.genes[test.called]
    power = test.rows_of(result.power)
    checked = result.settings.checks
    culprits = Counter(filter(None, calls["depends_on_donor"])).most_common()
    typical = None
    if len(power):  # the expression level that holds the median gene
        typical = power.iloc[np.searchsorted(power["n_genes"].cumsum(), power["n_genes"].sum() / 2)].to_dict()
    return {
        "row": row,
        "is_joint": test.is_joint,
        "leading": calls["symbol"].iloc[:_LEADING].to_list(),
        # More calls by chance than the FDR allows among the real ones.
        "shuffles_call": checked
        and row.n_shuffles > 0
        and row.calls_per_shuffle > max(test.fdr * len(calls), 1),
        "culprits": culprits,
        "leans_on_one": bool(culprits) and culprits[0][1] > len(calls) / 4,
        "sources": Counter(filter(None, calls["ambient_source"])).most_common(),
        "typical": typical,
        "small_pvalues": float((test.genes["pvalue"] < 0.05).mean()),
    }


def _cell_type(result: DEResult, test: ShownContrast, rows: pd.DataFrame) -> dict[str, Any]:
    embedding = result.cell_type(test.cell_type).embedding
    fit = None
    if embedding is not None:
        pairs = agreement(embedding, result.settings.posterior.cap)
        fit = {
            "rank": embedding.factors.rank,
            "n_cells": embedding.n_fitted_cells,
            "converged": embedding.convergence.converged,
            "iterations": len(embedding.convergence.objective) - 1,
            "n_pairs": len(pairs.observed),
            "far_share": float(pairs.is_far.mean()),
            "statuses": Counter(test.genes["dispersion_status"]).most_common(),
        }
    return {
        "outliers": rows["label"][rows["is_outlier"].fillna(False)].to_list(),
        "mismatched": rows["label"][rows["sex_mismatch"].fillna(False)].to_list(),
        "sex_is_read": bool((rows["expressed_sex"] != "").any()),
        "fit": fit,
    }
