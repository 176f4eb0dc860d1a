"""The columns of `de`'s tables, which are the same whatever the method and whatever could be tested."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

_TEXT, _NUMBER, _COUNT, _FLAG = "str", "float64", "Int64", "boolean"
_KEYS = {"cell_type": _TEXT, "contrast": _TEXT}


def _all(kind: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), kind)


COLUMNS = {
    "genes": {
        "gene": _TEXT,
        **_KEYS,
        **_all(_NUMBER, "mean_count log2fc log2fc_se ci_low ci_high statistic pvalue padj"),
        "status": _TEXT,
        **_all(_NUMBER, "padj_all df log2fc_shrunk pvalue_weighted"),
        "robust": _FLAG,
        "worst_pvalue": _NUMBER,
        **_all(_TEXT, "depends_on_donor ambient_source dispersion_status"),
        **_all(_NUMBER, "relative_rate zero_share"),
        "gene_index": "int64",
    },
    "summary": {
        **_KEYS,
        "status": _TEXT,
        **_all(_COUNT, "n_donors n_samples n_cells n_tested n_called n_up n_down n_fragile n_ambient"),
        **_all(_COUNT, "n_shuffles shuffles_with_calls"),
        "calls_per_shuffle": _NUMBER,
        **_all(_COUNT, "rank shared_axes"),
        "shift_removed": _NUMBER,
        "baseline": _TEXT,
        **_all(_NUMBER, "baseline_low baseline_high"),
    },
    "donors": {
        **_all(_TEXT, "id cell_type donor condition sample status"),
        "n_cells": _COUNT,
        **_all(_NUMBER, "total_count effective_count map_x map_y outlier_score"),
        "is_outlier": _FLAG,
        "expressed_sex": _TEXT,
        "sex_mismatch": _FLAG,
    },
    "shuffles": {**_KEYS, **_all("int64", "shuffle n_called")},
    "power": {**_KEYS, "mean_count": _NUMBER, "n_genes": "int64", "detectable_log2fc": _NUMBER},
    "enrichment": {
        **_KEYS,
        "gene_set": _TEXT,
        **_all("int64", "n_tested n_called"),
        **_all(_NUMBER, "n_expected pvalue padj"),
        "direction": _TEXT,
        **_all(_NUMBER, "direction_pvalue direction_padj"),
        "status": _TEXT,
    },
}


def conform(name: str, parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stack parts of a table, giving each all its columns. Text that does not apply is empty."""
    return stack([_with_columns(part, COLUMNS[name]) for part in parts or [pd.DataFrame()]])


def stack(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables that have their columns already."""
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _with_columns(part: pd.DataFrame, kinds: dict[str, str]) -> pd.DataFrame:
    columns = {}
    for name, kind in kinds.items():
        values = part[name].to_numpy() if name in part else np.full(len(part), np.nan)
        if kind == _TEXT:
            columns[name] = pd.Series(np.where(pd.isna(values), "", values.astype(object)), dtype=_TEXT)
        else:
            columns[name] = pd.array(values, kind) if kind in (_COUNT, _FLAG) else values.astype(kind)
    return pd.DataFrame(columns, copy=False)
