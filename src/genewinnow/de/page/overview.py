"""The top of the page: the answer in plain words, and a row for each comparison."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from genewinnow.de.across_types import SHARED, SPECIFIC
from genewinnow.de.charts import fold_change_label
from genewinnow.de.outcome import TWO_READINGS
from genewinnow.de.plan import plan_study
from genewinnow.de.result import DEResult
from genewinnow.errors import plural
from genewinnow.figures.frame import joined
from genewinnow.stats.forecast import detectable_size, list_cutoff
from genewinnow.status import TESTED, USED

_MOST_LEVELS = 4  # whose donors are counted apart
_MOST_NAMED = 5
_KEYS = ["cell_type", "contrast"]


def overview(result: DEResult, summary: pd.DataFrame) -> dict[str, Any]:
    """What answer.html says of these rows of `summary`."""
    used = result.donors[result.donors["status"] == USED]
    levels = list(result.census.columns.levels)
    levels = levels if len(levels) <= _MOST_LEVELS else []
    sizes = used.groupby(["cell_type", "condition"])["donor"].nunique()
    genes = result.genes[[*_KEYS, "log2fc_se", "df"]]
    errors = genes[genes["contrast"].isin(summary["contrast"])].groupby(_KEYS)
    needed, at_best = (_needed_changes(result, summary, errors, quantile) for quantile in (0.5, 0.1))
    per_unit = fold_change_label(result).removeprefix("log2 fold change")
    return {
        "levels": levels,
        "groups": _group_sizes(result, used, levels),
        "rows": [
            {
                "sizes": [sizes.get((row.cell_type, level), 0) for level in levels],
                "needed": needed.get((row.cell_type, row.contrast), np.nan),
                "doubts": _doubts(result, row),
            }
            for row in summary.itertuples()
        ],
        "needed": _folds(list(needed.values()), per_unit),
        "per_unit": per_unit,
        "needed_at_best": _folds(list(at_best.values()), per_unit),
        "patterns": _patterns(result),
        "sets": _gene_sets(result, summary),
        "plan": _larger_study(result, summary[pd.MultiIndex.from_frame(summary[_KEYS]).isin(list(needed))]),
    }


def _group_sizes(result: DEResult, used: pd.DataFrame, levels: list[str]) -> str:
    def size(rows: pd.DataFrame) -> str:
        cells = f" with {plural(int(rows['n_cells'].sum()), 'cell')}" if result.has_cells else ""
        return plural(rows["donor"].nunique(), "donor") + cells

    parts = [f"{size(used[used['condition'] == level])} in '{level}'" for level in levels]
    return f"The tests used {joined(parts or [size(used)])}."


def _needed_changes(
    result: DEResult, summary: pd.DataFrame, errors: Any, quantile: float
) -> dict[Any, float]:
    """For each test, the change that a gene at this quantile of error needs for 80% power."""
    settings = result.settings
    if settings.as_published:
        return {}
    typical = pd.concat([errors["log2fc_se"].quantile(quantile), errors["df"].median()], axis=1)
    typical = typical.dropna()  # a joint test has no error
    needed = {}
    for row in summary.join(typical, on=_KEYS, how="inner").to_dict("records"):
        cutoff = list_cutoff(settings.fdr, row["n_called"], row["n_tested"])
        size = detectable_size(row["log2fc_se"], row["df"], cutoff, settings.min_log2fc)
        needed[row["cell_type"], row["contrast"]] = float(size)
    return needed


def _folds(changes: list[float], per_unit: str) -> str:
    """Such as 'a log2 fold change of 1 to 2 (2- to 4-fold)'."""
    if not changes:
        return ""
    ends = {f"{end:.2g}": _two_digits(2 ** min(end, 20)) for end in (min(changes), max(changes))}
    folds = f" ({'- to '.join(ends.values())}-fold)" if min(changes) >= 0.2 and max(changes) < 20 else ""
    return f"a log2 fold change of {' to '.join(ends)}{per_unit or folds}"


def _two_digits(value: float) -> str:
    return f"{value:.2g}" if value < 10 else f"{value:,.0f}"


def _doubts(result: DEResult, row: Any) -> list[str]:
    if row.status != TESTED:
        return []
    counts = {f"resting on one {result.unit}": row.n_fragile, "perhaps ambient RNA": row.n_ambient}
    doubts = [f"{count:,} {kind}" for kind, count in counts.items() if pd.notna(count) and count]
    if row.baseline == TWO_READINGS:
        doubts.append("many more genes may differ")
    if pd.notna(row.calls_per_shuffle) and row.calls_per_shuffle > max(result.settings.fdr * row.n_called, 1):
        doubts.append("shuffled labels give calls")
    return doubts


def _patterns(result: DEResult) -> dict[str, dict[str, list[dict[str, Any]]]]:
    """For each contrast, the leading genes that the types share, and those that spare some type."""
    table = result.across_types
    called = table[(table["padj"] <= result.settings.fdr) & table["pattern"].isin([SHARED, SPECIFIC])]
    leading = called.sort_values("pvalue", kind="stable").groupby(["contrast", "pattern"]).head(_MOST_NAMED)
    found: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for row in leading.to_dict("records"):
        found.setdefault(row["contrast"], {SHARED: [], SPECIFIC: []})[row["pattern"]].append(
            {"symbol": row["symbol"], "index": row["gene_index"]}
        )
    return found


def _gene_sets(result: DEResult, summary: pd.DataFrame) -> dict[str, Any] | None:
    """How many sets were called anywhere, and those with the smallest p-values."""
    if not result.gene_sets:
        return None
    table = result.enrichment.merge(summary[_KEYS])
    called = table[table["padj"] <= result.settings.fdr].sort_values("pvalue", kind="stable")
    numbers = {name: number for number, name in enumerate(result.gene_sets)}
    leading = []
    for name in called["gene_set"].unique()[:_MOST_NAMED]:
        rows = called[called["gene_set"] == name]
        where = (
            rows["cell_type"] if summary["contrast"].nunique() == 1 else rows[_KEYS].agg(": ".join, axis=1)
        )
        is_directed = rows["direction_pvalue"] <= result.settings.fdr
        ways = rows["direction"].where(is_directed, "changed")
        places = [
            way
            if len(summary) == 1
            else f"{way} in {joined(own) if len(own) <= 3 else _several(own, summary)}"
            for way, own in where.groupby(ways, sort=False)
        ]
        best = tuple(rows[_KEYS].iloc[0])
        leading.append({"name": name, "number": numbers[name], "where": "; ".join(places), "best": best})
    return {
        "n_tested": table.dropna(subset="pvalue")["gene_set"].nunique(),
        "n_called": called["gene_set"].nunique(),
        "leading": leading,
    }


def _several(tests: pd.Series, summary: pd.DataFrame) -> str:
    return plural(len(tests), "cell type" if summary["contrast"].nunique() == 1 else "comparison")


def _larger_study(result: DEResult, tests: pd.DataFrame) -> dict[str, Any] | None:
    """Twice and four times the donors, for the test with the most calls or else cells. Each plan refits."""
    if tests.empty or result.census.columns.is_screen:
        return None
    best = tests.sort_values(["n_called", "n_cells"], ascending=False, kind="stable").iloc[0]
    used = result.donors[
        (result.donors["status"] == USED) & (result.donors["cell_type"] == best["cell_type"])
    ]
    has_arms = bool(result.census.columns.levels)
    now = used.groupby("condition")["donor"].nunique().max() if has_arms else used["donor"].nunique()
    rows = plan_study(result, [2 * now, 4 * now], only=(best["cell_type"], best["contrast"]))
    if (rows["status"] != TESTED).any() or rows["expected_calls"].isna().any():
        return None
    return {"test": best.to_dict(), "has_arms": has_arms, "rows": rows.to_dict("records")}
